import { EMPTY_CONTENTS, getChipValues } from "./composer_fields.js";
import { isImeEvent, queryOne, showToast } from "./dom.js";
import { DraftBackupStore } from "./draft_backup.js";
import { getErrorMessage, postForm } from "./http.js";

/** @import { ComposerFields, Contents } from "./composer_fields.js" */
/** @import { DraftSync } from "./draft.js" */

/**
 * Compare chips by value, because their HTML changes with a snapshot's status.
 * @type {(first: Contents, second: Contents) => boolean}
 */
const hasSameMessage = (first, second) =>
  first.text === second.text &&
  `${getChipValues(first.chips)}` === `${getChipValues(second.chips)}`;

/** @param {Contents} contents */
const isEmpty = ({ text, chips }) => !text.trim() && !getChipValues(chips).length;

/** @param {HTMLTextAreaElement} textarea */
function hasOneVisualLine(textarea) {
  const { lineHeight, paddingTop, paddingBottom } = getComputedStyle(textarea);
  const textHeight = textarea.scrollHeight - parseFloat(paddingTop) - parseFloat(paddingBottom);
  return !textarea.value.includes("\n") && textHeight < 2 * parseFloat(lineHeight) - 1;
}

/**
 * Recalls earlier prompts with the Up and Down keys. The draft that a recall replaces is stashed,
 * and returns on Down or after a send. If the page closes first, it is restored from a backup.
 */
export class PromptHistory {
  #fields;
  #draft;
  #sessionUrl;
  #hint;
  /** @type {DraftBackupStore | undefined} */
  #stashBackup;
  #stash = EMPTY_CONTENTS;
  /**
   * The prompts recalled so far, newest first. The last one is shown, unless it was edited.
   * @type {(Contents & {id: string})[]}
   */
  #recalledPrompts = [];
  #pendingKeyCount = 0;

  /**
   * @param {ComposerFields} fields
   * @param {DraftSync} draft
   * @param {string} sessionUrl
   */
  constructor(fields, draft, sessionUrl) {
    this.#fields = fields;
    this.#draft = draft;
    this.#sessionUrl = sessionUrl;
    this.#hint = queryOne("#history-hint", fields.form);
  }

  /** Call this before `DraftSync.start`, whose `pagehide` listener must see the restored draft. */
  start() {
    // On the form, so that an open menu handles the key first.
    this.#fields.form.addEventListener("keydown", (event) => this.#handleKey(event));
    addEventListener("pagehide", () => this.#isShowingPrompt() && this.#restoreStash());
  }

  /** Return the stashed draft to the composer, before any text that was typed during the send. */
  handleSent() {
    this.#recalledPrompts = [];
    if (isEmpty(this.#stash)) return;
    const { text, chips } = this.#fields.getContents();
    this.#stash = {
      text: [this.#stash.text, text].filter(Boolean).join("\n\n"),
      chips: this.#stash.chips + chips,
    };
    this.#restoreStash();
  }

  #isShowingPrompt() {
    const prompt = this.#recalledPrompts.at(-1);
    return prompt !== undefined && hasSameMessage(prompt, this.#fields.getContents());
  }

  /** Return whether the composer's contents can be replaced or stashed without losing an edit. */
  #canNavigate() {
    return isEmpty(this.#stash) || this.#isShowingPrompt() || isEmpty(this.#fields.getContents());
  }

  /** @param {KeyboardEvent} event */
  #handleKey(event) {
    const { textarea, form } = this.#fields, { key } = event;
    if (key !== "ArrowUp" && key !== "ArrowDown" || event.target !== textarea) return;
    const hasModifier = event.shiftKey || event.altKey || event.ctrlKey || event.metaKey;
    if (event.defaultPrevented || hasModifier || isImeEvent(event)) return;
    const { selectionStart, selectionEnd, value } = textarea, isUp = key === "ArrowUp";
    const isAtEnd = selectionStart === value.length, isShowingPrompt = this.#isShowingPrompt();
    const isAtEdge = hasOneVisualLine(textarea) ||
      (isUp ? !selectionEnd || isShowingPrompt && isAtEnd : isAtEnd);
    if (!isAtEdge || form.hasAttribute("aria-busy") || !this.#canNavigate()) return;
    const hasNewer = isShowingPrompt || this.#pendingKeyCount || !isEmpty(this.#stash);
    if (!isUp && !hasNewer) return;
    event.preventDefault();
    if (event.repeat && this.#pendingKeyCount) return;
    this.#pendingKeyCount++;
    this.#draft.enqueueRequest(async () => {
      try {
        if (this.#canNavigate()) await (isUp ? this.#showOlderPrompt() : this.#showNewerPrompt());
      } finally {
        this.#pendingKeyCount--;
      }
    });
  }

  async #showOlderPrompt() {
    const contents = this.#fields.getContents(), isShowingPrompt = this.#isShowingPrompt();
    const before = isShowingPrompt && this.#recalledPrompts.at(-1)?.id || "";
    const response = await postForm(`${this.#sessionUrl}recall/`, new URLSearchParams({ before }))
      .catch(() => null);
    if (!response?.ok) return showToast(await getErrorMessage(response));
    const prompt = await response.json();
    // The user may have typed, or pressed Enter, during the request.
    const isUnchanged = hasSameMessage(contents, this.#fields.getContents()) &&
      !this.#fields.isComposing && !this.#fields.form.hasAttribute("aria-busy");
    if (!prompt.id || !isUnchanged) return;
    if (!isShowingPrompt) {
      this.#recalledPrompts = [];
      if (!isEmpty(contents)) this.#setStash(contents);
    }
    this.#showContents(prompt);
    // The textarea normalizes line breaks, so the text is read back from it.
    this.#recalledPrompts.push({ id: prompt.id, ...this.#fields.getContents() });
  }

  #showNewerPrompt() {
    if (this.#isShowingPrompt()) this.#recalledPrompts.pop();
    else if (isEmpty(this.#fields.getContents())) this.#recalledPrompts = [];
    else return;
    const prompt = this.#recalledPrompts.at(-1);
    if (prompt) this.#showContents(prompt);
    else this.#restoreStash();
  }

  /**
   * Show `contents` with the caret at the end. It is not saved as the draft until it is edited.
   * @param {Contents} contents
   */
  #showContents(contents) {
    const { textarea } = this.#fields;
    this.#fields.setContents(contents);
    textarea.setSelectionRange(textarea.value.length, textarea.value.length);
  }

  #restoreStash() {
    this.#showContents(this.#stash);
    this.#draft.scheduleSave();
    this.#setStash(EMPTY_CONTENTS);
  }

  /** @param {Contents} contents */
  #setStash(contents) {
    this.#stash = contents;
    this.#hint.hidden = isEmpty(contents);
    this.#stashBackup ??= new DraftBackupStore(this.#sessionUrl);
    this.#stashBackup.writeBackup(isEmpty(contents) ? null : { contents, revision: "", bases: [] });
  }
}
