import { delegateEvent, findClosest, queryOne, subscribeToEvent } from "./dom.js";

/** @typedef {{text: string, base: string}} Draft `base` identifies the text that was opened. */

/** sessionStorage isolates tabs from each other; localStorage persists after a tab closes. */
const STORAGE_NAMES = /** @type {const} */ (["sessionStorage", "localStorage"]);

/** @param {HTMLElement} form */
const getKey = (form) => `desk-editor ${document.body.dataset.user} ${form.dataset.editor}`;

/** @type {(form: HTMLElement) => HTMLTextAreaElement} */
const getTextarea = (form) => queryOne("textarea", form);

/** @type {(form: HTMLElement) => HTMLInputElement} */
const getBaseInput = (form) => queryOne("[name=base]", form);

/** @type {(storageName: typeof STORAGE_NAMES[number], key: string) => Draft | null} */
function readDraft(storageName, key) {
  try {
    return JSON.parse(globalThis[storageName].getItem(key) ?? "null");
  } catch {
    return null;
  }
}

/**
 * Stores the text of a row's editor until it is submitted or discarded.
 * Each item has one draft, shared by the three edit modes.
 */
export class EditorDrafts {
  #root;
  /**
   * Drafts that exceeded the storage quota.
   * @type {Map<string, Draft>}
   */
  #unstoredDrafts = new Map();

  /** @param {HTMLElement} root */
  constructor(root) {
    this.#root = root;
    delegateEvent(root, "input", "[data-editor]", (form) => this.#storeEditorText(form));
    // This event fires before the response replaces the editor or navigates.
    subscribeToEvent("htmx:beforeOnLoad", (detail) => this.#handleResponse(detail), root);
    addEventListener("beforeunload", (event) => {
      if (this.#unstoredDrafts.size) event.preventDefault();
    });
  }

  /** Fill the editor, if one is open, with the stored draft of its item. */
  restoreDraft() {
    const form = queryOne("[data-editor]", this.#root);
    const draft = form && this.#loadDraft(getKey(form));
    if (!draft) return;
    getTextarea(form).value = draft.text;
    if (!("bound" in form.dataset)) getBaseInput(form).value = draft.base;
    this.#storeEditorText(form);
  }

  /** @param {{elt: HTMLElement, xhr: XMLHttpRequest, requestConfig: any}} detail */
  #handleResponse({ elt: sourceElement, xhr, requestConfig }) {
    const form = findClosest(sourceElement, "[data-editor]");
    const button = requestConfig.triggeringEvent?.submitter ?? sourceElement;
    if (!form || xhr.status !== 200) return;
    // A fork may first ask a question in the pane, and the text is not used until it is answered.
    const isSubmitted = !!(xhr.getResponseHeader("HX-Redirect") ??
      xhr.getResponseHeader("HX-Trigger")?.includes("desk:editor-submitted"));
    if (button.matches("[data-discards-text]")) {
      this.#deleteDraft(getKey(form), getTextarea(form).value);
    } else if (button.matches("[data-uses-text]") && isSubmitted) {
      this.#deleteDraft(getKey(form), requestConfig.formData.get("text"));
    }
  }

  /** @param {HTMLElement} form */
  #storeEditorText(form) {
    const key = getKey(form), { value, defaultValue } = getTextarea(form);
    // In a bound form, `defaultValue` is the text that the server rejected, not the item's text.
    const isModified = value !== defaultValue || "bound" in form.dataset;
    if (isModified) this.#saveDraft(key, { text: value, base: getBaseInput(form).value });
    else this.#deleteDraft(key, this.#loadDraft(key)?.text);
    queryOne("[data-unsaved]", form).hidden = !isModified;
  }

  /** @param {string} key */
  #loadDraft(key) {
    return this.#unstoredDrafts.get(key) ?? readDraft("sessionStorage", key) ??
      readDraft("localStorage", key);
  }

  /** @type {(key: string, draft: Draft) => void} */
  #saveDraft(key, draft) {
    this.#unstoredDrafts.delete(key);
    try {
      for (const name of STORAGE_NAMES) globalThis[name].setItem(key, JSON.stringify(draft));
    } catch {
      this.#unstoredDrafts.set(key, draft);
    }
  }

  /**
   * Delete the drafts at `key` that equal `text`. A different one belongs to another tab.
   * @type {(key: string, text?: string) => void}
   */
  #deleteDraft(key, text) {
    if (this.#unstoredDrafts.get(key)?.text === text) this.#unstoredDrafts.delete(key);
    for (const name of STORAGE_NAMES) {
      const draft = readDraft(name, key);
      if (draft && draft.text === text) globalThis[name].removeItem(key);
    }
  }
}
