// Alt+Enter focuses the control that the page is waiting for. It never activates that control.
import { findClosest, queryAll, queryOne } from "./dom.js";

const REQUEST_SELECTOR = "[data-approval]";
const PANE_SELECTORS = ["#apply-form .primary", "desk-pane button.primary"];
/** In order of priority. The first visible match is the pending action. */
const ACTION_SELECTORS = [
  REQUEST_SELECTOR,
  ...PANE_SELECTORS,
  "[data-staged] [value=apply]",
  "[data-queued] [name=now]",
];

/** @type {(selector: string, root?: ParentNode) => HTMLElement | undefined} */
const findVisible = (selector, root) =>
  queryAll(selector, root).find((element) => element.checkVisibility());

/**
 * Focus the first option or the primary button of `request`, or `request` while that is disabled.
 * @param {HTMLElement} request
 */
export function focusRequest(request) {
  (findVisible("fieldset input, .primary:enabled", request) ?? request).focus();
}

/** @param {KeyboardEvent} event */
function handleKeydown(event) {
  const { key, target, altKey, ctrlKey } = event;
  if (key !== "Enter" || !altKey || ctrlKey || findClosest(target, "dialog")) return;
  const selectors = [
    ...findClosest(target, "desk-pane") ? PANE_SELECTORS : [],
    ...ACTION_SELECTORS,
  ];
  const action = selectors.values().map((selector) => findVisible(selector)).find(Boolean);
  // Also without `action`: the composer would otherwise send its draft.
  event.preventDefault();
  event.stopPropagation();
  if (action?.matches(REQUEST_SELECTOR)) focusRequest(action);
  else action?.focus();
}

/**
 * Call `mutate`. If it removes the element that has the keyboard focus, focus the composer, because
 * letters that are typed on the body run shortcuts.
 * @param {() => void} mutate
 */
export function runWithFocusFallback(mutate) {
  const focusedElement = queryOne(":focus-visible");
  mutate();
  if (focusedElement?.isConnected === false && document.activeElement === document.body) {
    queryOne("[data-composer]").focus();
  }
}

export function bindPendingActionKey() {
  document.addEventListener("keydown", handleKeydown, { capture: true });
}
