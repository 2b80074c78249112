import { getChipValues } from "./composer_fields.js";
import { delegateEvent, parseHtml, queryAll, queryOne, showToast } from "./dom.js";
import { SAVE_DELAY_MS } from "./draft.js";
import { getErrorMessage, postForm, readFragment } from "./http.js";
import { UPDATE_EVENT, watchSnapshots } from "./snapshot_status.js";

/** @import { ComposerFields } from "./composer_fields.js" */
/** @import { DraftSync } from "./draft.js" */

const MARKER_PATTERN = /⟦[^⟦⟧\n]+⟧/g, TOKEN_PREFIX = "⟦代码引用#";

/**
 * Converts pasted code and file mentions to chips. A marker holds each chip's position in the text,
 * and is atomic: the caret skips it, and a deletion removes all of it.
 */
export class CodeChips {
  #fields;
  #draft;
  #sessionUrl;
  /**
   * Every code chip that this page has shown, so that undo can restore one.
   * @type {Map<string, HTMLElement>}
   */
  #chipsByMarker = new Map();
  /**
   * The chips that followed each chip before the last edit, so that undo restores its position.
   * @type {WeakMap<HTMLElement, HTMLElement[]>}
   */
  #successorsByChip = new WeakMap();
  #pasteStart = 0;
  #pastedText = "";
  #previousCaret = 0;
  /** The result of the last conversion, if it replaced the entire text. */
  #fullTextReplacement = "";

  /**
   * @param {ComposerFields} fields
   * @param {DraftSync} draft
   * @param {string} sessionUrl
   */
  constructor(fields, draft, sessionUrl) {
    this.#fields = fields;
    this.#draft = draft;
    this.#sessionUrl = sessionUrl;
    const { textarea, chipList } = fields;
    this.#registerChips();
    new MutationObserver(() => this.#registerChips()).observe(chipList, { childList: true });
    textarea.addEventListener("copy", (event) => this.#copySelection(event));
    textarea.addEventListener("cut", (event) => this.#copySelection(event));
    textarea.addEventListener("paste", () => void (this.#pasteStart = textarea.selectionStart));
    textarea.addEventListener("beforeinput", (event) => this.#deleteMarkerAtCaret(event));
    textarea.addEventListener(
      "input",
      (event) => this.#handleInput(/** @type {InputEvent} */ (event)),
    );
    document.addEventListener("selectionchange", () => this.#snapSelectionToMarkers());
    delegateEvent(chipList, UPDATE_EVENT, "[data-chip]", (chip, { detail: id }) => {
      draft.enqueueRequest(() => this.#updateChip(chip, id));
    });
    watchSnapshots(sessionUrl);
  }

  /**
   * Return whether the text from `start` to `end` is inside the last paste.
   * @type {(start: number, end: number) => boolean}
   */
  isPastedRange(start, end) {
    return start >= this.#pasteStart && end <= this.#pasteStart + this.#pastedText.length &&
      this.#fields.textarea.value.startsWith(this.#pastedText, this.#pasteStart);
  }

  /**
   * Post `params` to `paste/`, and replace `rawText` at offset `start` with the returned markers.
   * @type {(start: number, rawText: string, params: Record<string, string>) => void}
   */
  scheduleConversion(start, rawText, params) {
    this.#draft.enqueueRequest(() => this.#convertText(start, rawText, params));
  }

  /** @type {(start: number, rawText: string, params: Record<string, string>) => Promise<void>} */
  async #convertText(start, rawText, params) {
    const { form, textarea } = this.#fields;
    const body = new URLSearchParams({ ...params, markers: this.#getUsedMarkers() });
    for (const chip of this.#chipsByMarker.values()) {
      body.append("chip", getChipValues(chip.outerHTML)[0]);
    }
    const response = await postForm(`${this.#sessionUrl}paste/`, body).catch(() => null);
    if (!response && params.optional) return;
    if (!response?.ok) {
      const isClientError = response && response.status < 500;
      return showToast(isClientError ? await getErrorMessage(response) : form.dataset.unfolded);
    }
    const fragment = parseHtml(await response.text());
    const replacement = queryOne("[data-replacement]", fragment)?.dataset.replacement;
    if (!replacement) return;
    await this.#fields.waitForCompositionEnd();
    // Typing may have moved `rawText` during the request. If it was edited, it is not replaced.
    const { value } = textarea;
    const offset = value.startsWith(rawText, start) ? start : value.indexOf(rawText);
    if (offset < 0 || (offset !== start && offset !== value.lastIndexOf(rawText))) return;
    for (const chip of queryAll("[data-marker]", fragment)) {
      const marker = chip.dataset.marker ?? "";
      if (!this.#chipsByMarker.has(marker)) this.#chipsByMarker.set(marker, chip);
    }
    if (rawText === value) this.#fullTextReplacement = replacement;
    this.#fields.replaceText(offset, offset + rawText.length, replacement);
  }

  /**
   * Replace `chip` with a new snapshot of the current code. The new chip has another marker, so
   * the browser's undo restores the old one.
   * @type {(chip: HTMLElement, id: string) => Promise<void>}
   */
  async #updateChip(chip, id) {
    if (!chip.isConnected) return;
    const body = new URLSearchParams({ id, markers: this.#getUsedMarkers() });
    const fragment = await readFragment(postForm(`${this.#sessionUrl}snapshot/update/`, body));
    await this.#fields.waitForCompositionEnd();
    if (!fragment || !chip.isConnected) return;
    const { textarea } = this.#fields, { marker } = chip.dataset;
    const replacement = queryOne("[data-replacement]", fragment).dataset.replacement ?? "";
    const newChips = queryAll("[data-marker]", fragment);
    this.#recordOrder();
    chip.replaceWith(...newChips);
    this.#registerChips();
    const oldText = textarea.value, end = oldText.length;
    // One edit for all occurrences, so that one undo reverts the update.
    const [start, stop] = marker && oldText.includes(marker)
      ? [oldText.indexOf(marker), oldText.lastIndexOf(marker) + marker.length]
      : [end, end];
    const newText = marker && start < stop
      ? oldText.slice(start, stop).replaceAll(marker, () => replacement)
      : replacement;
    if (stop - start === end) this.#fullTextReplacement = newText;
    this.#fields.replaceText(start, stop, newText);
    textarea.focus();
  }

  #getUsedMarkers() {
    const typedMarkers = this.#fields.textarea.value.match(MARKER_PATTERN) ?? [];
    return [...this.#chipsByMarker.keys(), ...typedMarkers].join("");
  }

  #registerChips() {
    for (const chip of queryAll("[data-marker]", this.#fields.chipList)) {
      this.#chipsByMarker.set(chip.dataset.marker ?? "", chip);
    }
  }

  #recordOrder() {
    const chips = queryAll("[data-chip]", this.#fields.chipList);
    chips.forEach((chip, index) => this.#successorsByChip.set(chip, chips.slice(index + 1)));
  }

  /** Show exactly the chips whose markers are in the text. */
  #syncChips() {
    const { textarea, chipList } = this.#fields;
    this.#recordOrder();
    for (const [marker, chip] of this.#chipsByMarker) {
      if (!marker) continue;
      if (!textarea.value.includes(marker)) chip.remove();
      else if (!chip.isConnected) {
        const successor = this.#successorsByChip.get(chip)?.find((other) => other.isConnected);
        chipList.insertBefore(chip, successor ?? null);
      }
    }
    this.#draft.scheduleSave(SAVE_DELAY_MS);
  }

  #findMarkerRanges() {
    const { textarea } = this.#fields, ranges = [];
    for (const marker of this.#chipsByMarker.keys()) {
      let offset = -1;
      while (marker && (offset = textarea.value.indexOf(marker, offset + 1)) >= 0) {
        ranges.push([offset, offset + marker.length]);
      }
    }
    return ranges;
  }

  /**
   * Replace each marker in `text` with its token, which identifies the snapshot in any session.
   * @param {string} text
   */
  #expandMarkers(text) {
    return text.replace(MARKER_PATTERN, (marker) => {
      const chip = this.#chipsByMarker.get(marker);
      if (!chip) return marker;
      const { id, header } = JSON.parse(getChipValues(chip.outerHTML)[0]);
      return `@${TOKEN_PREFIX}${id}⟧${header}`;
    });
  }

  /** @param {ClipboardEvent} event */
  #copySelection(event) {
    const { value, selectionStart, selectionEnd } = this.#fields.textarea;
    const selectedText = value.slice(selectionStart, selectionEnd);
    const expandedText = this.#expandMarkers(selectedText);
    if (expandedText === selectedText) return;
    event.preventDefault();
    event.clipboardData?.setData("text/plain", expandedText);
    if (event.type === "cut") this.#fields.replaceText(selectionStart, selectionEnd, "");
  }

  /** @param {InputEvent} event */
  #handleInput({ inputType = "" }) {
    const { textarea } = this.#fields, { selectionEnd } = textarea;
    const replacement = this.#fullTextReplacement;
    this.#syncChips();
    // Undo leaves the pasted text selected, and the next key would delete it.
    if (inputType === "historyUndo") textarea.setSelectionRange(selectionEnd, selectionEnd);
    // Chromium's redo of an edit that replaced the entire text deletes it, but inserts nothing.
    if (inputType === "historyRedo" && !textarea.value && replacement) {
      setTimeout(() => this.#fields.replaceText(0, 0, replacement));
    }
    if (!inputType.startsWith("history") && textarea.value !== replacement) {
      this.#fullTextReplacement = "";
    }
    if (this.#fields.isReplacing || inputType !== "insertFromPaste") return;
    const pastedText = this.#pastedText = textarea.value.slice(this.#pasteStart, selectionEnd);
    if (pastedText.trim().includes("\n") || pastedText.includes(TOKEN_PREFIX)) {
      this.scheduleConversion(this.#pasteStart, pastedText, { pasted: pastedText });
    }
  }

  /** @param {InputEvent} event */
  #deleteMarkerAtCaret(event) {
    const { selectionStart: caret, selectionEnd } = this.#fields.textarea;
    if (!event.inputType.startsWith("delete") || caret !== selectionEnd) return;
    if (this.#fields.isComposing) return;
    const isBackward = event.inputType.endsWith("Backward");
    const range = this.#findMarkerRanges().find(([start, end]) =>
      isBackward ? start < caret && caret <= end : start <= caret && caret < end
    );
    if (!range) return;
    event.preventDefault();
    this.#fields.replaceText(range[0], range[1], "");
  }

  #snapSelectionToMarkers() {
    const { textarea, isComposing } = this.#fields;
    if (document.activeElement !== textarea || isComposing) return;
    let { selectionStart, selectionEnd } = textarea;
    for (const [start, end] of this.#findMarkerRanges()) {
      const isInside = (/** @type {number} */ offset) => start < offset && offset < end;
      if (selectionStart === selectionEnd && isInside(selectionStart)) {
        selectionStart = selectionEnd = selectionStart > this.#previousCaret ? end : start;
      }
      if (isInside(selectionStart)) selectionStart = start;
      if (isInside(selectionEnd)) selectionEnd = end;
    }
    if (selectionStart !== textarea.selectionStart || selectionEnd !== textarea.selectionEnd) {
      textarea.setSelectionRange(selectionStart, selectionEnd, textarea.selectionDirection);
    }
    this.#previousCaret = selectionStart;
  }
}
