// DOM helpers: queries, events, toasts and popover positioning.

const TOAST_BASE_MS = 2500, TOAST_MS_PER_CHAR = 50;
const POPOVER_GAP_PX = 6;
const IME_KEY_CODE = 229;

/**
 * @template {Element} [T=HTMLElement]
 * @param {string} selector
 * @param {ParentNode} root
 * @returns {T}
 */
export const queryOne = (
  selector,
  root = document,
) => /** @type {T} */ (root.querySelector(selector));

/**
 * @template {Element} [T=HTMLElement]
 * @param {string} selector
 * @param {ParentNode} root
 * @returns {T[]}
 */
export const queryAll = (selector, root = document) => Array.from(root.querySelectorAll(selector));

/** @type {(node: EventTarget | null, selector: string) => HTMLElement | null} */
export function findClosest(node, selector) {
  const element = node instanceof Element ? node : node instanceof Node ? node.parentElement : null;
  return element?.closest(selector) ?? null;
}

/**
 * Return whether a non-empty selection starts inside `element`.
 * @param {Element} element
 */
export function hasSelection(element) {
  const selection = getSelection();
  return !!selection && !selection.isCollapsed && element.contains(selection.anchorNode);
}

/**
 * Call `handler` for each event of `type` that reaches `root` from inside a match of `selector`.
 * @param {EventTarget} root
 * @param {string} type
 * @param {string} selector
 * @param {(match: HTMLElement, event: any) => unknown} handler
 */
export function delegateEvent(root, type, selector, handler) {
  root.addEventListener(type, (event) => {
    const match = findClosest(event.target, selector);
    if (match) handler(match, event);
  });
}

/**
 * Call `handler` with the `detail` of each custom event of `type` that reaches `root`.
 * @type {(type: string, handler: (detail: any) => unknown, root?: EventTarget) => void}
 */
export function subscribeToEvent(type, handler, root = document.body) {
  root.addEventListener(type, (event) => handler(/** @type {CustomEvent} */ (event).detail));
}

/** @type {(type: string, detail?: unknown) => void} */
export function publishEvent(type, detail) {
  document.body.dispatchEvent(new CustomEvent(type, { detail }));
}

/**
 * @type {{
 *   ajax(method: string, url: string, context: object): Promise<void>,
 *   process(element: Element): void,
 *   swap(target: Element, html: string, swapSpec: object): void,
 * }}
 */
export const htmx = /** @type {any} */ (globalThis).htmx;

/**
 * Parse `html`, which is not sanitized and so must come from Desk's server.
 * @param {string} html
 */
export function parseHtml(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content;
}

/** @param {string | undefined} text */
export function showToast(text = "") {
  const container = queryOne("#toasts");
  if (container.lastChild?.textContent === text) return;
  const toast = Object.assign(document.createElement("div"), { textContent: text });
  container.append(toast);
  setTimeout(() => toast.remove(), TOAST_BASE_MS + text.length * TOAST_MS_PER_CHAR);
}

/**
 * Show `message` below the row that contains `control`, until `clearInlineErrors` removes it.
 * @param {Element} control a button, or the form if the request had no submitter
 * @param {string | undefined} message
 */
export function showInlineError(control, message = "") {
  clearInlineErrors(document);
  const notice = Object.assign(document.createElement("p"), {
    className: "notice error",
    role: "alert",
    textContent: message,
  });
  notice.dataset.inlineError = "";
  const row = control.closest(".row, .line-item, .notice") ?? control;
  row.after(notice);
  notice.scrollIntoView({ block: "nearest" });
}

/** @param {ParentNode} root */
export function clearInlineErrors(root) {
  for (const notice of queryAll("[data-inline-error]", root)) notice.remove();
}

/** Close a dialog on a click on its backdrop, in browsers without the `closedby` attribute. */
export function bindDialogDismissal() {
  if ("closedBy" in HTMLDialogElement.prototype) return;
  /** @param {MouseEvent} event */
  const isOnBackdrop = ({ target, clientX, clientY }) => {
    if (!(target instanceof HTMLDialogElement)) return false;
    const { left, right, top, bottom } = target.getBoundingClientRect();
    return clientX < left || clientX > right || clientY < top || clientY > bottom;
  };
  // A text selection that is dragged out of the dialog also ends in a click on the backdrop.
  let hasStartedOnBackdrop = false;
  document.addEventListener("pointerdown", (event) => hasStartedOnBackdrop = isOnBackdrop(event));
  delegateEvent(document, "click", "dialog[closedby=any]", (dialog, event) => {
    if (hasStartedOnBackdrop && isOnBackdrop(event)) {
      /** @type {HTMLDialogElement} */ (dialog).close();
    }
  });
}

/**
 * Return whether `event` belongs to an IME composition. Safari clears `isComposing` before the
 * Enter that confirms a composition, so `keyCode` is checked too.
 * @param {KeyboardEvent} event
 */
export const isImeEvent = (event) => event.isComposing || event.keyCode === IME_KEY_CODE;

/**
 * Return the option that an arrow `key` selects after `currentIndex` (-1 if none), wrapping around.
 * @type {(options: HTMLElement[], currentIndex: number, key: string) => HTMLElement | undefined}
 */
export const getAdjacentOption = (options, currentIndex, key) =>
  options.at(
    key === "ArrowDown" ? (currentIndex + 1) % options.length : Math.max(currentIndex, 0) - 1,
  );

/**
 * Show `popover` above `anchorRect`, or below it if `prefersBelow`. Flip it if it does not fit.
 * @type {(popover: HTMLElement, anchorRect: DOMRect, prefersBelow?: boolean) => void}
 */
export function showPopoverAt(popover, anchorRect, prefersBelow = false) {
  popover.togglePopover(true);
  popover.style.left = "0";
  const { offsetWidth: width, offsetHeight: height } = popover;
  const topIfBelow = anchorRect.bottom + POPOVER_GAP_PX;
  const topIfAbove = anchorRect.top - height - POPOVER_GAP_PX;
  const isBelow = prefersBelow ? topIfBelow + height < innerHeight : topIfAbove < 0;
  const left = Math.min(anchorRect.left, innerWidth - width - POPOVER_GAP_PX);
  popover.style.top = `${Math.max(POPOVER_GAP_PX, isBelow ? topIfBelow : topIfAbove)}px`;
  popover.style.left = `${Math.max(POPOVER_GAP_PX, left)}px`;
}
