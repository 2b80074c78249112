import { findClosest, hasSelection, isImeEvent, queryAll, queryOne } from "./dom.js";

/** A message, a collapsed row or a group's heading. */
const ENTRY_SELECTOR = ".message, .step-row, .group-row, .ending";
/** Keys typed inside these elements are not shortcuts of the transcript. */
const IGNORED_TARGET_SELECTOR = "input, textarea, select, dialog, [role=menu], .row-editor";

/** Moves a selection with `j` and `k`, and runs the selected entry's actions by `data-row-key`. */
export class RowSelection {
  #transcript;
  /** @type {HTMLElement | null} */
  #entry = null;

  /** @param {import("./transcript.js").TranscriptElement} transcript */
  constructor(transcript) {
    this.#transcript = transcript;
    document.addEventListener("keydown", (event) => {
      const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
      if (event.defaultPrevented || hasModifier || isImeEvent(event)) return;
      if (findClosest(event.target, IGNORED_TARGET_SELECTOR)) return;
      if (this.#handleKey(event)) event.preventDefault();
    });
    document.addEventListener("pointerdown", () => this.#setEntry(null));
  }

  /**
   * Move the selection, if it was in `oldRow`, to `newRow`.
   * @type {(oldRow: HTMLElement, newRow: HTMLElement) => void}
   */
  transferSelection(oldRow, newRow) {
    if (!this.#entry || !oldRow.contains(this.#entry)) return;
    const isGroup = this.#entry.matches(".group-row");
    this.#setEntry(
      queryOne(isGroup ? ".group-row" : `:is(${ENTRY_SELECTOR}):not(.group-row)`, newRow),
    );
    if (document.activeElement === document.body) this.#focusEntry();
  }

  /**
   * Return whether the key of `event` was handled.
   * @param {KeyboardEvent} event
   */
  #handleKey({ key, target }) {
    if (/^[jk]$/i.test(key)) {
      const direction = key.toLowerCase() === "j" ? 1 : -1;
      if (key === key.toLowerCase()) this.#moveSelection(direction);
      else {
        this.#setEntry(null);
        this.#transcript.scrollByTurn(direction);
      }
      return true;
    }
    const entry = this.#entry;
    if (!entry?.checkVisibility() || findClosest(target, "desk-pane")) return false;
    if (key === "Escape") {
      this.#setEntry(null);
      this.#transcript.focus({ preventScroll: true });
      return true;
    }
    if (key === "q") {
      // The page's own shortcut then quotes the text selection.
      const source = queryOne("[data-quotable]", entry);
      if (source && !hasSelection(document.body)) getSelection()?.selectAllChildren(source);
      return false;
    }
    const selector = key === "o" ? "summary, .group-toggle" : `[data-row-key="${CSS.escape(key)}"]`;
    const control = queryOne(selector, entry);
    control?.click();
    return !!control;
  }

  /** @param {number} direction 1 for the next entry, -1 for the previous one. */
  #moveSelection(direction) {
    const { top, bottom } = this.#transcript.getBoundingClientRect();
    const entries = queryAll(`#rows :is(${ENTRY_SELECTOR})`).filter((e) => e.checkVisibility());
    const entriesInView = entries.filter((entry) => {
      const rect = entry.getBoundingClientRect();
      return rect.bottom > top && rect.top < bottom;
    });
    const nextEntry = this.#entry && entriesInView.includes(this.#entry)
      ? entries[entries.indexOf(this.#entry) + direction]
      : entriesInView.at(direction > 0 ? 0 : -1) ?? entries.at(-1);
    if (!nextEntry) return;
    this.#setEntry(nextEntry);
    this.#focusEntry();
    nextEntry.scrollIntoView({ block: "nearest" });
  }

  /** @param {HTMLElement | null} entry */
  #setEntry(entry) {
    this.#entry?.removeAttribute("aria-current");
    entry?.setAttribute("aria-current", "true");
    this.#entry = entry;
  }

  #focusEntry() {
    const entry = this.#entry;
    if (!entry) return;
    const toggle = entry.matches(".message") ? null : queryOne("summary, .group-toggle", entry);
    if (!toggle) entry.tabIndex = -1;
    (toggle ?? entry).focus({ preventScroll: true });
  }
}
