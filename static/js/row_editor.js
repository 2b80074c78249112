import {
  delegateEvent,
  findClosest,
  htmx,
  isImeEvent,
  parseHtml,
  queryOne,
  showToast,
  subscribeToEvent,
} from "./dom.js";
import { EditorDrafts } from "./editor_drafts.js";

/** The editor that replaces a message in its row. One is open at a time, and the URL names it. */
export class RowEditor {
  #rowList;
  #sessionUrl;
  #drafts;
  #handleClose;
  #latestRequestNumber = 0;

  /**
   * @param {HTMLElement} rowList
   * @param {string} sessionUrl
   * @param {(row: HTMLElement) => void} handleClose called with the row whose editor has closed
   */
  constructor(rowList, sessionUrl, handleClose) {
    this.#rowList = rowList;
    this.#sessionUrl = sessionUrl;
    this.#handleClose = handleClose;
    this.#drafts = new EditorDrafts(rowList);
    delegateEvent(rowList, "click", "[data-close-editor]", () => this.close());
    // The response's other events are dispatched on the form, so it must stay connected for them.
    subscribeToEvent("desk:editor-submitted", () => queueMicrotask(() => this.close()), rowList);
    delegateEvent(rowList, "htmx:afterSwap", ".row-editor", (editor, { target }) => {
      if (target === editor) this.#initializeEditor(editor);
    });
    delegateEvent(rowList, "keydown", ".row-editor", (editor, event) => {
      if (isImeEvent(event)) return;
      if (event.key === "Escape") this.close();
      else if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
        queryOne(".primary", editor).click();
      } else return;
      event.preventDefault();
    });
  }

  /** The row that has the editor, or null. */
  get row() {
    return findClosest(queryOne(".row-editor", this.#rowList), "[data-row]");
  }

  /**
   * Open the editor of `itemId`. `findRow` is called after the request: an update may replace the row.
   * @type {(itemId: string, mode: string, findRow: () => HTMLElement | null) => Promise<void>}
   */
  async open(itemId, mode, findRow) {
    const requestNumber = ++this.#latestRequestNumber;
    const query = new URLSearchParams({ item: itemId, mode });
    const response = await fetch(`${this.#sessionUrl}editor/?${query}`).catch(() => null);
    const { failed, unreachable } = document.body.dataset;
    if (!response?.ok) return showToast(response ? failed : unreachable);
    const editor = queryOne(".row-editor", parseHtml(await response.text()));
    if (requestNumber !== this.#latestRequestNumber || !editor) return;
    this.close();
    findRow()?.querySelector(".message, .step-row")?.after(editor);
    if (!editor.isConnected) return;
    htmx.process(editor);
    this.#initializeEditor(editor);
    editor.scrollIntoView({ block: "nearest" });
  }

  /** Close the editor. Its draft stays stored. */
  close() {
    const { row } = this;
    if (!row) return;
    queryOne(".row-editor", row).remove();
    const url = new URL(location.href);
    for (const name of ["item", "mode"]) url.searchParams.delete(name);
    history.replaceState(null, "", url);
    this.#handleClose(row);
  }

  /** @param {HTMLElement} editor */
  #initializeEditor(editor) {
    this.#drafts.restoreDraft();
    const fields = new FormData(/** @type {HTMLFormElement} */ (queryOne("form", editor)));
    const url = new URL(location.href);
    for (const name of ["turn", "range", "q", "match"]) url.searchParams.delete(name);
    for (const name of ["item", "mode"]) url.searchParams.set(name, `${fields.get(name)}`);
    history.replaceState(null, "", url);
    queryOne("textarea", editor).focus({ preventScroll: true });
  }
}
