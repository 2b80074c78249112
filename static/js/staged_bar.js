import {
  delegateEvent,
  htmx,
  parseHtml,
  publishEvent,
  queryAll,
  queryOne,
  showToast,
  subscribeToEvent,
} from "./dom.js";
import { getErrorMessage, postForm, TaskQueue } from "./http.js";
import { runWithFocusFallback } from "./pending_action.js";

/**
 * `<desk-staged>`: the bar of unapplied changes, and the question that precedes a send.
 * Refreshes on `desk:staged`, and then publishes `desk:staged-key`.
 */
export class StagedBarElement extends HTMLElement {
  #requests = new TaskQueue();
  #isRefreshQueued = false;
  #isRunning = false;
  /** @type {HTMLDialogElement} */
  #dialog;
  /** @type {(choice: string) => void} */
  #resolveChoice = () => {};

  connectedCallback() {
    this.#dialog = queryOne("dialog", this);
    // `close` fires a frame later, by which time the user may have pressed Enter again.
    delegateEvent(
      this,
      "submit",
      "form",
      (_form, { submitter }) => this.#resolveChoice(submitter.value),
    );
    this.#dialog.addEventListener("cancel", () => this.#resolveChoice("cancel"));
    this.#dialog.addEventListener(
      "close",
      () => this.#dialog.open || this.#resolveChoice("cancel"),
    );
    const sessionPk = Number(queryOne("desk-transcript").dataset.keyOf);
    subscribeToEvent("desk:event", ({ type, session }) => {
      if (type === "staged" && session === sessionPk) publishEvent("desk:staged");
      else if (type === "connected") this.#scheduleRefresh();
    });
    subscribeToEvent("desk:staged", () => this.#scheduleRefresh());
    subscribeToEvent("desk:log-changed", () => this.hasChanges && this.#scheduleRefresh());
    subscribeToEvent("desk:status", (status) => this.#isRunning = status !== "idle");
    delegateEvent(this, "click", "[data-staged] [value=review]", () => {
      publishEvent("desk:open-context");
    });
    delegateEvent(this, "click", "[data-staged] [value=apply]", () => {
      if (!this.hasAttribute("aria-busy")) this.#applyChanges(this.#getState().dataset.digest);
    });
  }

  get hasChanges() {
    return queryOne("[data-staged]", this) !== null;
  }

  /** Ask what to do with the staged changes, and do it. Return whether to send the message. */
  async confirmSend() {
    const dialog = this.#dialog, applyButton = queryOne("[value=apply]", dialog);
    const canApply = queryOne("[data-staged] [value=apply]", this) !== null;
    const reason = !canApply ? "unavailable" : this.#isRunning ? "running" : "";
    for (const notice of queryAll("[data-reason]", dialog)) {
      notice.hidden = notice.dataset.reason !== reason;
    }
    queryOne("[data-staged-text]", dialog).textContent =
      queryOne("[data-staged] p", this).textContent;
    // The digest is that of the changes that the question names, even if they change meanwhile.
    const { digest } = this.#getState().dataset;
    applyButton.hidden = Boolean(reason);
    dialog.showModal();
    // Not a choice, so that a repeated Enter neither applies nor sends.
    dialog.focus();
    /** @type {string} */
    const choice = await new Promise((resolve) => this.#resolveChoice = resolve);
    if (choice !== "apply") return choice === "send";
    // Otherwise a rewind would add its prompt to the draft, which cancels the send.
    return await this.#applyChanges(digest, { keep_draft: "1" });
  }

  #getState() {
    return queryOne("[data-staged-key]", this);
  }

  /**
   * Apply the changes that `digest` names. Return whether they are applied.
   * @param {Record<string, string>} params the request's other fields
   */
  async #applyChanges(digest = "", params = {}) {
    const hasRemovals = this.#getState().hasAttribute("data-has-removals");
    this.setAttribute("aria-busy", "true");
    const body = new URLSearchParams({ revision: digest, ...params });
    const response = await postForm(this.dataset.applyUrl ?? "", body).catch(() => null);
    const html = await response?.clone().text().catch(() => "") ?? "";
    this.removeAttribute("aria-busy");
    const isApplied = Boolean(response?.ok), isPane = !!queryOne("desk-context", parseHtml(html));
    // The pane shows an error beside its alternatives, and where a removed text remains.
    if (isPane && (!isApplied || hasRemovals || queryOne("desk-context"))) {
      htmx.swap(queryOne("desk-pane"), html, { swapStyle: "innerHTML" });
    } else showToast(isApplied ? this.dataset.applied : await getErrorMessage(response));
    if (isApplied) {
      runWithFocusFallback(() => queryOne("[data-staged]", this)?.remove());
      publishEvent("desk:edited", {});
    }
    publishEvent("desk:staged");
    return isApplied;
  }

  #scheduleRefresh() {
    if (this.#isRefreshQueued) return;
    this.#isRefreshQueued = true;
    this.#requests.enqueue(async () => {
      this.#isRefreshQueued = false;
      const response = await fetch(`${this.dataset.url}?fragment=staged`);
      const newState = queryOne("[data-staged-key]", parseHtml(await response.text()));
      if (!response.ok || !newState) return;
      const state = this.#getState();
      // Equal content is kept, and with it the focus.
      if (newState.innerHTML === state.innerHTML) Object.assign(state.dataset, newState.dataset);
      else runWithFocusFallback(() => state.replaceWith(newState));
      publishEvent("desk:staged-key", newState.dataset.stagedKey);
    });
  }
}
