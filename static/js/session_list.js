// The session list and the sidebar: expanding rows, polling, and revealing the open session.
import {
  delegateEvent,
  findClosest,
  getAdjacentOption,
  publishEvent,
  queryAll,
  queryOne,
  subscribeToEvent,
} from "./dom.js";

const LIST_SELECTOR = "#session-list, #recent-sessions";
const STORAGE_KEY = "desk-expanded";
const MAX_EXPANDED_COUNT = 100;
const EXTERNAL_RUN_POLL_MS = 5000;

/** Return the pks of the expanded sessions: from the URL on the list page, else from this tab. */
function readExpandedPks() {
  const value = queryOne("#session-list")
    ? new URLSearchParams(location.search).get("expand")
    : sessionStorage.getItem(STORAGE_KEY);
  return value ? value.split(",") : [];
}

/** @param {string[]} pks */
function writeExpandedPks(pks) {
  if (!queryOne("#session-list")) return sessionStorage.setItem(STORAGE_KEY, pks.join());
  const url = new URL(location.href);
  if (pks.length) url.searchParams.set("expand", pks.join());
  else url.searchParams.delete("expand");
  history.replaceState(null, "", url);
}

/** @type {(pk: string, isExpanded: boolean) => void} */
function setExpanded(pk, isExpanded) {
  const otherPks = readExpandedPks().filter((otherPk) => otherPk !== pk);
  writeExpandedPks(isExpanded ? [...otherPks, pk].slice(-MAX_EXPANDED_COUNT) : otherPks);
  publishEvent("desk:refresh-list");
}

/** Scroll the sidebar to the open session once, as soon as both are rendered. */
function revealCurrentSession() {
  const list = queryOne("#recent-sessions");
  if (!list) return;
  const observer = new ResizeObserver(() => {
    const link = queryOne("[aria-current]", list);
    if (!link?.offsetHeight) return;
    link.parentElement?.scrollIntoView({ block: "nearest" });
    observer.disconnect();
  });
  observer.observe(list);
}

/** @param {Element | null} row */
const getDepth = (row) => Number(row?.className.match(/depth-(\d+)/)?.[1] ?? 0);

/**
 * Expand the ancestors of `row`. A collapsed parent lists a fork only while that fork is open.
 * @param {Element | null} row
 */
function expandAncestors(row) {
  for (let depth = getDepth(row); row && depth > 0; row = row.previousElementSibling) {
    if (getDepth(row) >= depth) continue;
    depth = getDepth(row);
    const pk = queryOne(".session-toggle", row)?.getAttribute("value");
    if (pk) setExpanded(pk, true);
  }
}

/** @param {string} arrowKey the direction from the open session in the list */
export function openAdjacentSession(arrowKey) {
  const links = queryAll("[data-session]");
  const currentIndex = links.findIndex((link) => link.matches("[aria-current]"));
  expandAncestors(findClosest(links[currentIndex], ".session-row"));
  getAdjacentOption(links, currentIndex, arrowKey)?.click();
}

export function bindSessionList() {
  subscribeToEvent("htmx:configRequest", ({ elt, parameters }) => {
    if (elt.id === "session-list") {
      Object.assign(parameters, Object.fromEntries(new URLSearchParams(location.search)));
    }
    const pks = findClosest(elt, LIST_SELECTOR) ? readExpandedPks() : [];
    if (pks.length) parameters.expand = pks.join();
  });
  delegateEvent(document, "click", ".session-toggle", (toggle) => {
    const pk = toggle.getAttribute("value") ?? "";
    setExpanded(pk, !readExpandedPks().includes(pk));
  });
  delegateEvent(document, "keydown", ".session-row", (row, event) => {
    const pk = queryOne(".session-toggle", row)?.getAttribute("value");
    const hasModifier = event.altKey || event.ctrlKey || event.metaKey || event.shiftKey;
    if (!pk || hasModifier || !["ArrowRight", "ArrowLeft"].includes(event.key)) return;
    event.preventDefault();
    setExpanded(pk, event.key === "ArrowRight");
  });
  // No server event reports that another DSH was killed during a turn.
  setInterval(() => {
    if (!document.hidden && queryOne("[data-external-run]")) publishEvent("desk:refresh-list");
  }, EXTERNAL_RUN_POLL_MS);
  revealCurrentSession();
}
