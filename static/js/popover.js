import { delegateEvent, findClosest, hasSelection, parseHtml, showPopoverAt } from "./dom.js";

const ANCHOR_SELECTOR = "[data-chip], [data-cite]";
const HOVER_SELECTOR = `${ANCHOR_SELECTOR}, desk-popover`;
const SHOW_DELAY_MS = 150, HIDE_DELAY_MS = 200;

/**
 * Return the fragment at the `data-source` URL of `anchor`, or else a copy of its template.
 * @param {HTMLElement} anchor
 */
async function loadContent(anchor) {
  const { source: url } = anchor.dataset;
  if (!url) return anchor.querySelector("template")?.content.cloneNode(true);
  const response = await fetch(url).catch(() => null);
  return response?.ok ? parseHtml(await response.text()) : null;
}

/** `<desk-popover>`: previews a hovered or focused chip or source marker, without taking focus. */
export class PopoverElement extends HTMLElement {
  /** @type {HTMLElement | null} */
  #anchor = null;
  #timer = 0;
  // A removed element fires neither `pointerout` nor, in every browser, `focusout`.
  #anchorObserver = new MutationObserver(() => {
    if (!this.#anchor?.isConnected) this.hide();
  });
  // A badge that loads later can wrap the chips, and move the anchor under the popover.
  #resizeObserver = new ResizeObserver(() => {
    if (this.#anchor && this.matches(":popover-open")) {
      showPopoverAt(this, this.#anchor.getBoundingClientRect());
    }
  });

  connectedCallback() {
    delegateEvent(document, "pointerover", ANCHOR_SELECTOR, (anchor) => {
      this.#scheduleShow(anchor, SHOW_DELAY_MS);
    });
    delegateEvent(document, "focusin", ANCHOR_SELECTOR, (anchor) => this.#scheduleShow(anchor, 0));
    delegateEvent(document, "pointerover", "desk-popover", () => clearTimeout(this.#timer));
    delegateEvent(document, "pointerout", HOVER_SELECTOR, (element, event) => {
      if (!element.contains(event.relatedTarget)) this.#scheduleHide(event);
    });
    delegateEvent(document, "focusout", ANCHOR_SELECTOR, () => {
      if (!this.matches(":hover")) this.hide();
    });
    document.addEventListener("pointerdown", ({ target }) => {
      if (!findClosest(target, HOVER_SELECTOR)) this.hide();
    });
    document.addEventListener("keydown", ({ key }) => {
      if (key === "Escape") this.hide();
    });
  }

  hide() {
    clearTimeout(this.#timer);
    this.#anchorObserver.disconnect();
    this.#resizeObserver.disconnect();
    this.#anchor = null;
    this.togglePopover(false);
    this.replaceChildren();
  }

  /** @type {(anchor: HTMLElement, delayMs: number) => void} */
  #scheduleShow(anchor, delayMs) {
    clearTimeout(this.#timer);
    if (this.#anchor === anchor && this.matches(":popover-open")) return;
    this.#anchor = anchor;
    this.#anchorObserver.observe(document.body, { childList: true, subtree: true });
    const contentPromise = loadContent(anchor); // loads during the delay
    this.#timer = setTimeout(async () => {
      const content = await contentPromise;
      if (this.#anchor !== anchor || !anchor.isConnected) return;
      if (!content) return this.hide();
      this.replaceChildren(content);
      showPopoverAt(this, anchor.getBoundingClientRect());
      this.#resizeObserver.observe(anchor.parentElement ?? anchor);
    }, delayMs);
  }

  /** @param {PointerEvent} event */
  #scheduleHide({ buttons, pointerType }) {
    if (buttons || hasSelection(this) || pointerType === "touch") return;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.hide(), HIDE_DELAY_MS);
  }
}
