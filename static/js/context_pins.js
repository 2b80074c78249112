// The pins above the composer, their dialog, and the pin buttons of the transcript's rows.
import {
  clearInlineErrors,
  delegateEvent,
  findClosest,
  isImeEvent,
  publishEvent,
  queryAll,
  queryOne,
  subscribeToEvent,
} from "./dom.js";
import { postForm, readFragment, TaskQueue } from "./http.js";

/** @param {string} itemId */
const findItemPin = (itemId) => queryOne(`[data-pinned-item="${CSS.escape(itemId)}"]`)?.dataset.pin;

/** @param {ParentNode} root */
const getTextarea = (root) => /** @type {HTMLTextAreaElement} */ (queryOne("textarea", root));

export class ContextPins {
  #sessionUrl;
  /** @type {HTMLDialogElement} */
  #dialog = queryOne("#pins-dialog");
  #queue = new TaskQueue();
  #isRefreshQueued = false;

  /** @param {string} sessionUrl */
  constructor(sessionUrl) {
    this.#sessionUrl = sessionUrl;
  }

  start() {
    delegateEvent(document, "click", "[data-pin-item]", ({ dataset: { pinItem: item = "" } }) => {
      const pin = findItemPin(item);
      this.#updatePins(pin ? { action: "remove", pin } : { action: "item", item });
    });
    delegateEvent(document, "click", "[data-unpin]", ({ dataset }) => {
      queryOne("[data-composer]").focus(); // the button is about to be removed
      this.#updatePins({ action: "remove", pin: dataset.unpin ?? "" });
    });
    delegateEvent(document, "click", "[data-open-pins]", ({ dataset }) => {
      this.#openDialog(dataset.openPins ?? "");
    });
    delegateEvent(document, "click", "[data-hand-off]", (button) => {
      const form = /** @type {HTMLFormElement} */ (button.closest("form"));
      const fields = [...new FormData(form)].filter(([name]) => ["rows", "groups"].includes(name));
      const query = new URLSearchParams(fields.map(([name, value]) => [name, `${value}`]));
      location.assign(`${button.dataset.handOff}?${query}`);
    });
    subscribeToEvent("desk:pin-selection", (passage) => {
      this.#updatePins({ ...passage, action: "selection" });
    });
    subscribeToEvent("desk:pins-changed", () => this.#scheduleRefresh());
    subscribeToEvent("desk:log-changed", (changeCount) => {
      if (changeCount !== Number(queryOne("#context-pins").dataset.extent)) this.#scheduleRefresh();
    });
    this.#bindDialog();
    new MutationObserver(() => this.#markRows())
      .observe(queryOne("#rows"), { childList: true, subtree: true });
    this.#markRows();
  }

  #bindDialog() {
    const dialog = this.#dialog;
    delegateEvent(dialog, "submit", "form:not([method])", (form, event) => {
      event.preventDefault();
      const { submitter } = event, textarea = getTextarea(form), text = textarea.value;
      const params = { action: submitter.value, pin: form.dataset.pin ?? "", text };
      this.#updatePins(params, submitter, () => {
        if (form.id === "pin-note" && textarea.value === text) textarea.value = "";
        else if (form.id !== "pin-note") textarea.defaultValue = textarea.value;
        getTextarea(queryOne("#pin-note", dialog)).focus();
      });
    });
    delegateEvent(dialog, "input", ".pin-entry", (form) => {
      queryOne("[value=change]", form).hidden = false;
    });
    delegateEvent(dialog, "keydown", "form:has(textarea)", (form, event) => {
      if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey) || isImeEvent(event)) return;
      queryOne("[value=note], [value=change]", form)?.click();
    });
    delegateEvent(dialog, "click", "a", () => dialog.close());
  }

  /**
   * Post `params`, and show a failure beside `control`, or in a toast if there is none.
   * @param {Record<string, string>} params
   * @param {HTMLElement} [control]
   * @param {() => void} [onSuccess]
   */
  #updatePins(params, control, onSuccess) {
    const { body } = document;
    if (body.hasAttribute("data-pinning")) return; // a double-click
    body.toggleAttribute("data-pinning", true);
    clearInlineErrors(this.#dialog);
    this.#queue.enqueue(async () => {
      try {
        const request = postForm(`${this.#sessionUrl}pins/update/`, new URLSearchParams(params));
        if (!await readFragment(request, control)) return;
        onSuccess?.();
        await this.#refreshPins();
        publishEvent("desk:edited", {}); // loads new pin messages
      } finally {
        body.removeAttribute("data-pinning");
      }
    });
  }

  #scheduleRefresh() {
    if (this.#isRefreshQueued) return;
    this.#isRefreshQueued = true;
    this.#queue.enqueue(() => {
      this.#isRefreshQueued = false;
      return this.#refreshPins();
    });
  }

  async #refreshPins() {
    const fragment = await readFragment(fetch(`${this.#sessionUrl}pins/`));
    if (!fragment) return;
    const oldBar = queryOne("#context-pins"), newBar = queryOne("#context-pins", fragment);
    // An unchanged bar is kept, with its focus and scroll position.
    if (oldBar.innerHTML === newBar.innerHTML) oldBar.dataset.extent = newBar.dataset.extent;
    else {
      oldBar.replaceWith(newBar);
      this.#markRows();
    }
    if (this.#dialog.open && !oldBar.isConnected) await this.#loadDialog();
  }

  /** Render the dialog. An unsent note and unsaved changes of pins are kept. */
  async #loadDialog() {
    const dialog = this.#dialog;
    const fragment = await readFragment(fetch(`${this.#sessionUrl}pins/?dialog`));
    if (!fragment) return false;
    for (const form of queryAll(".pin-entry", dialog)) {
      const { value, defaultValue } = getTextarea(form);
      if (value === defaultValue.replaceAll("\r\n", "\n")) continue;
      queryOne(`[data-pin="${CSS.escape(form.dataset.pin ?? "")}"]`, fragment)?.replaceWith(form);
    }
    const entries = queryOne("#pin-entries", dialog);
    if (entries) entries.replaceWith(queryOne("#pin-entries", fragment));
    else dialog.append(fragment);
    return true;
  }

  /** @param {string} pinId The pin to focus, or "" for the field of a new note. */
  async #openDialog(pinId) {
    if (!await this.#loadDialog()) return;
    this.#dialog.showModal();
    queryOne(`[data-pin="${CSS.escape(pinId)}"] textarea`, this.#dialog)?.focus();
  }

  #markRows() {
    const isReadOnly = queryOne("#context-pins").hasAttribute("data-read-only");
    document.body.toggleAttribute("data-pins-read-only", isReadOnly);
    const itemIds = new Set(queryAll("[data-pinned-item]").map((pin) => pin.dataset.pinnedItem));
    const selector = itemIds.size ? "[data-pin-item]" : "[data-pin-item][aria-pressed=true]";
    for (const button of queryAll(selector)) {
      const isPinned = itemIds.has(button.dataset.pinItem);
      if (button.ariaPressed === `${isPinned}`) continue;
      button.ariaPressed = `${isPinned}`;
      findClosest(button, "[data-row]")?.toggleAttribute("data-context-pinned", isPinned);
    }
  }
}
