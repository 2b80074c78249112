// Server events, and what every page does with them: notifications and session list refreshes.
import { publishEvent, queryAll, queryOne, subscribeToEvent } from "./dom.js";

const RECONNECT_DELAY_MS = 2000;
const LIST_DELAY_MS = 200, LIST_THROTTLE_MS = 800;
const FOCUS_POLL_MS = 1000, FOCUS_TIMEOUT_MS = 1500;
const NOTIFICATIONS_KEY = "desk-notify", LAST_FOCUS_KEY = "desk-watched";

/** @typedef {{type: string, session?: number, status?: string, title?: string}} ServerEvent */

/**
 * Publishes server events as `desk:event`. All tabs share one connection: the tab that holds the
 * Web Lock reads it, and broadcasts each event to the others.
 */
export class EventStream {
  #url = document.body.dataset.events ?? "";
  #channelName = `desk ${this.#url} ${document.body.dataset.user}`;
  #channel = new BroadcastChannel(this.#channelName);
  #signedOutAlert = queryOne("#signed-out");
  /** @type {Map<number | undefined, string>} */
  #statusBySession = new Map();

  start() {
    this.#channel.onmessage = (/** @type {MessageEvent} */ { data }) => this.#handleEvent(data);
    // The promise never settles, so this tab holds the lock until it closes.
    navigator.locks.request(this.#channelName, () => new Promise(() => this.#connect()));
  }

  #connect() {
    const source = new EventSource(this.#url);
    source.onmessage = ({ data }) => {
      const event = JSON.parse(data);
      this.#broadcastEvent(event);
      this.#notifyStatusChange(event);
    };
    source.onerror = async () => {
      if (source.readyState !== EventSource.CLOSED) return;
      if (await this.#isSignedOut()) this.#broadcastEvent({ type: "signed-out" });
      setTimeout(() => this.#connect(), RECONNECT_DELAY_MS);
    };
  }

  /** Check for a 401 with fetch, since EventSource does not expose the status code. */
  async #isSignedOut() {
    if (!this.#signedOutAlert.hidden) return true;
    const response = await fetch(this.#url).catch(() => null);
    response?.body?.cancel();
    return response?.status === 401;
  }

  /** @param {ServerEvent} event */
  #broadcastEvent(event) {
    this.#channel.postMessage(event);
    this.#handleEvent(event);
  }

  /** @param {ServerEvent} event */
  #handleEvent(event) {
    this.#signedOutAlert.hidden = event.type !== "signed-out";
    // A restart of the agent process ends every stream, so its error is out of date after this.
    if (event.type === "connected") queryOne("[data-agent-unavailable]")?.remove();
    if (event.type === "signed-out") queryOne("#activity [role=status]")?.remove();
    else publishEvent("desk:event", event);
  }

  /**
   * Show a desktop notification if `status` became "waiting" or "idle" while no tab had focus.
   * @param {ServerEvent} event
   */
  #notifyStatusChange({ session, status, title = "" }) {
    if (!status || this.#statusBySession.get(session) === status) return;
    this.#statusBySession.set(session, status);
    const { waiting, finished } = document.body.dataset;
    const body = { waiting, idle: finished }[status];
    const hasFocus = Date.now() - Number(localStorage.getItem(LAST_FOCUS_KEY)) < FOCUS_TIMEOUT_MS;
    if (!body || hasFocus || !localStorage.getItem(NOTIFICATIONS_KEY)) return;
    const notification = new Notification(title, { body, tag: `${this.#channelName} ${session}` });
    notification.onclick = () => focus();
  }
}

/** Bind the notification checkbox. If notifications are on, record when this tab last had focus. */
export function bindNotificationSettings() {
  const isEnabled = Boolean(localStorage.getItem(NOTIFICATIONS_KEY));
  if (isEnabled) {
    setInterval(() => {
      if (document.hasFocus()) localStorage.setItem(LAST_FOCUS_KEY, `${Date.now()}`);
    }, FOCUS_POLL_MS);
  }
  for (const checkbox of /** @type {HTMLInputElement[]} */ (queryAll("[data-notifications]"))) {
    checkbox.checked = isEnabled;
    checkbox.onchange = async () => {
      checkbox.checked &&= await Notification.requestPermission() === "granted";
      localStorage.setItem(NOTIFICATIONS_KEY, checkbox.checked ? "1" : "");
    };
  }
}

/** Publish `desk:refresh-list` after server events, throttled, and only while the tab is visible. */
export function refreshListOnEvents() {
  let isStale = false, lastRefreshTime = 0;

  function refreshList() {
    if (!isStale || document.hidden) return;
    isStale = false;
    lastRefreshTime = Date.now();
    publishEvent("desk:refresh-list");
  }

  subscribeToEvent("desk:event", (/** @type {ServerEvent} */ { type }) => {
    if (type === "text" || type === "output" || isStale) return;
    isStale = true;
    const throttleMs = lastRefreshTime + LIST_THROTTLE_MS - Date.now();
    setTimeout(refreshList, Math.max(LIST_DELAY_MS, throttleMs));
  });
  document.addEventListener("visibilitychange", refreshList);
}
