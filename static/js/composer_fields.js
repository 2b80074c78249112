import { parseHtml, queryAll, queryOne } from "./dom.js";
import { findEdit, TrackedText } from "./tracked_text.js";

/** @typedef {{text: string, chips: string}} Contents `chips` is HTML from the server. */

/** @type {Contents} */
export const EMPTY_CONTENTS = { text: "", chips: "" };

/** @type {(first: Contents, second: Contents) => boolean} */
export const isEqual = (first, second) =>
  first.text === second.text && first.chips === second.chips;

/**
 * Return the JSON of each chip in `html`.
 * @param {string} html
 */
export const getChipValues = (html) =>
  queryAll('input[name="chip"]', parseHtml(html)).map((input) => input.getAttribute("value") ?? "");

/** Reads and writes the composer's text and chips. */
export class ComposerFields {
  /** Whether an IME composition is open. */
  isComposing = false;
  /** Whether the current `input` event comes from `replaceText`, not from the user. */
  isReplacing = false;
  /** @type {Set<TrackedText>} */
  #activeTrackers = new Set();
  #previousText;
  #editStart = 0;

  /** @param {HTMLFormElement} form */
  constructor(form) {
    this.form = form;
    this.chipList = queryOne("#chips", form);
    const textarea = /** @type {HTMLTextAreaElement} */ (queryOne("[data-composer]", form));
    this.textarea = textarea;
    this.#previousText = textarea.value;
    textarea.addEventListener("compositionstart", () => void (this.isComposing = true));
    textarea.addEventListener("compositionend", () => void (this.isComposing = false));
    textarea.addEventListener(
      "beforeinput",
      () => void (this.#editStart = textarea.selectionStart),
    );
    textarea.addEventListener(
      "input",
      (event) => this.#recordInput(/** @type {InputEvent} */ (event)),
    );
  }

  /** Wait until the text can change: a change during a composition commits its unconverted input. */
  async waitForCompositionEnd() {
    while (this.isComposing) {
      await new Promise((resolve) =>
        this.textarea.addEventListener("compositionend", () => setTimeout(resolve), { once: true })
      );
    }
  }

  trackText() {
    return new TrackedText(this.textarea.value, this.#activeTrackers);
  }

  /** @returns {Contents} */
  getContents() {
    return { text: this.textarea.value, chips: this.chipList.innerHTML };
  }

  /**
   * Replace the text and chips, and stop all trackers. A change of text clears the undo history.
   * @param {Contents} contents
   */
  setContents({ text, chips }) {
    const { textarea, chipList } = this;
    this.#activeTrackers.clear();
    if (text !== textarea.value) {
      const { value, selectionEnd } = textarea;
      const isPrefixUnchanged = selectionEnd && text.startsWith(value.slice(0, selectionEnd));
      const caret = isPrefixUnchanged ? selectionEnd : text.length - (value.length - selectionEnd);
      textarea.value = this.#previousText = text;
      textarea.setSelectionRange(Math.max(0, caret), Math.max(0, caret));
    }
    if (chips !== chipList.innerHTML) chipList.innerHTML = chips;
  }

  /**
   * Replace `start` to `end` with `text`, preserving the undo history, the selection and the focus.
   * @type {(start: number, end: number, text: string) => void}
   */
  replaceText(start, end, text) {
    const mapOffset = (/** @type {number} */ offset) =>
      offset >= end ? offset + text.length - (end - start) : Math.min(offset, start);
    const { textarea } = this, { selectionStart, selectionEnd } = textarea;
    const { activeElement } = document;
    textarea.focus({ preventScroll: true });
    textarea.setSelectionRange(start, end);
    for (const tracker of this.#activeTrackers) {
      tracker.recordEdit({ start, end, length: text.length }, true);
    }
    this.isReplacing = true;
    document.execCommand(text ? "insertText" : "delete", false, text);
    this.isReplacing = false;
    textarea.setSelectionRange(mapOffset(selectionStart), mapOffset(selectionEnd));
    if (activeElement instanceof HTMLElement && activeElement.isConnected) {
      activeElement.focus({ preventScroll: true });
    }
  }

  /** @param {InputEvent} event */
  #recordInput({ inputType = "" }) {
    const { value, selectionEnd } = this.textarea;
    if (!this.isReplacing && this.#activeTrackers.size) {
      const isAppended = selectionEnd === value.length && value.startsWith(this.#previousText);
      // After undo or redo, the selection does not show where the text changed.
      const [maxStart, minEnd] = isAppended || inputType.startsWith("history")
        ? [Infinity, 0]
        : [Math.min(this.#editStart, selectionEnd), selectionEnd];
      const edit = findEdit(this.#previousText, value, maxStart, minEnd);
      for (const tracker of this.#activeTrackers) tracker.recordEdit(edit);
    }
    this.#previousText = value;
  }
}
