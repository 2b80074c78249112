// Shows on each code chip whether its file has changed. One request serves all chips of the page.
import { findClosest, parseHtml, queryAll, subscribeToEvent } from "./dom.js";
import { TaskQueue } from "./http.js";

/** Bubbles from a chip whose "Update to current" was pressed. Its `detail` is the snapshot id. */
export const UPDATE_EVENT = "desk:update-snapshot";
const TAG_NAME = "desk-snapshot-status";
const MAX_IDS_PER_REQUEST = 200;

/** @type {Map<string, HTMLTemplateElement>} */
const templatesById = new Map();
/** @type {Set<string>} */
const pendingIds = new Set();
const requests = new TaskQueue();
let statusUrl = "";

/**
 * `<desk-snapshot-status>`: renders into its shadow root, because drafts are compared and stored
 * as the HTML of their chips, and a bubble's text must not include the badge.
 */
class SnapshotStatusElement extends HTMLElement {
  #shadowRoot = this.attachShadow({ mode: "open" });
  #renderedHtml = "";

  get snapshotId() {
    return this.dataset.id ?? "";
  }

  connectedCallback() {
    this.renderStatus();
    scheduleRefresh([this]);
  }

  renderStatus() {
    const template = templatesById.get(this.snapshotId);
    if (!template || template.innerHTML === this.#renderedHtml) return;
    this.#renderedHtml = template.innerHTML;
    this.#shadowRoot.replaceChildren(
      .../** @type {DocumentFragment} */ (
        template.content.cloneNode(true)
      ).children,
    );
    const button = this.#shadowRoot.querySelector("button");
    if (!findClosest(this, "#chips")) return button?.remove();
    button?.addEventListener("click", () => {
      this.dispatchEvent(new CustomEvent(UPDATE_EVENT, { bubbles: true, detail: this.snapshotId }));
    });
  }
}

/** @returns {SnapshotStatusElement[]} */
const getElements = () => queryAll(TAG_NAME);

function scheduleRefresh(elements = getElements()) {
  for (const { snapshotId } of elements) pendingIds.add(snapshotId);
  requests.enqueue(fetchStatuses);
}

async function fetchStatuses() {
  const ids = [...pendingIds].slice(0, MAX_IDS_PER_REQUEST);
  if (!ids.length) return;
  for (const id of ids) pendingIds.delete(id);
  if (pendingIds.size) requests.enqueue(fetchStatuses);
  const response = await fetch(`${statusUrl}?${new URLSearchParams(ids.map((id) => ["id", id]))}`);
  if (!response.ok) return;
  /** @type {HTMLTemplateElement[]} */
  const templates = queryAll("template[data-id]", parseHtml(await response.text()));
  for (const template of templates) templatesById.set(template.dataset.id ?? "", template);
  for (const element of getElements()) element.renderStatus();
}

/**
 * Fetch the statuses now, when a chip is added, after a turn, and when the window gets focus.
 * @param {string} sessionUrl
 */
export function watchSnapshots(sessionUrl) {
  if (customElements.get(TAG_NAME)) return;
  statusUrl = `${sessionUrl}snapshot/status/`;
  customElements.define(TAG_NAME, SnapshotStatusElement);
  addEventListener("focus", () => scheduleRefresh());
  // The status is published after each change of the log, so this also covers a turn in DSH itself.
  subscribeToEvent("desk:status", (status) => {
    if (status !== "running") scheduleRefresh();
  });
}
