// Maps a selection in a message or a tool result to a range of its source, and offers to quote it.
import {
  delegateEvent,
  findClosest,
  publishEvent,
  queryAll,
  queryOne,
  showPopoverAt,
  showToast,
} from "./dom.js";
import { LISTING_SELECTOR, readListingSelection } from "./listing_selection.js";

/** @typedef {Record<string, string>} Passage The parameters of `quote/`. */

const TOOLBAR_DEBOUNCE_MS = 120;
const MAX_PHRASE_CHARS = 200;
const CONTROLS_SELECTOR = "#selection-menu, #selection-toolbar";
const SOURCE_SELECTOR = `[data-quotable], ${LISTING_SELECTOR}`;

/** @type {(span: HTMLElement, node: Node, offset: number) => number} */
function countCodePointsBefore(span, node, offset) {
  const prefix = new Range();
  prefix.setStart(span, 0);
  prefix.setEnd(node, offset);
  return [...prefix.toString()].length;
}

/**
 * Return the start and end, in code points of the source, of what `range` covers in `span`.
 * @type {(span: HTMLElement, range: Range) => number[]}
 */
function getSourceOffsets(span, range) {
  const spanOffset = Number(span.dataset.at);
  const start = span.contains(range.startContainer)
    ? countCodePointsBefore(span, range.startContainer, range.startOffset)
    : 0;
  const end = span.contains(range.endContainer)
    ? countCodePointsBefore(span, range.endContainer, range.endOffset)
    : [...span.textContent ?? ""].length;
  if (start >= end) return [];
  if (span.dataset.end) return [spanOffset, Number(span.dataset.end)];
  return [spanOffset + start, spanOffset + end];
}

/**
 * Return null unless the selection is inside one match of `SOURCE_SELECTOR`.
 * @returns {Passage | null}
 */
function getSelectedPassage() {
  const selection = getSelection();
  if (!selection?.rangeCount || !selection.toString().trim()) return null;
  const range = selection.getRangeAt(0);
  const source = findClosest(range.startContainer, "[data-quotable]") ??
    findClosest(range.startContainer, LISTING_SELECTOR);
  if (!source || source.contains(findClosest(range.startContainer, "[data-chrome]"))) return null;
  // A triple click extends the range to the start of the next element, without selecting its text.
  const trailingRange = range.cloneRange();
  trailingRange.setStartAfter(source);
  // After the last message, that element is in the composer, beyond its hidden bars and dialogs.
  const transcript = source.closest("desk-transcript");
  if (transcript && !transcript.contains(range.endContainer)) {
    trailingRange.setEnd(transcript, transcript.childNodes.length);
  }
  const trailingContent = trailingRange.cloneContents();
  for (const control of queryAll("[data-chrome]", trailingContent)) control.remove();
  if (trailingContent.textContent?.trim()) return null;
  if (!source.dataset.quotable) return readListingSelection(source, range);
  const offsets = queryAll("[data-at]", source)
    .filter((span) => range.intersectsNode(span))
    .flatMap((span) => getSourceOffsets(span, range));
  if (!offsets.length) return null;
  const { quotable: item = "", version = "" } = source.dataset;
  return { item, version, start: `${offsets[0]}`, end: `${offsets.at(-1)}` };
}

/**
 * Focus `menuItem` and keep the selection, which WebKit clears when the focus moves outside it.
 * @param {HTMLElement | undefined} menuItem
 */
function focusMenuItem(menuItem) {
  const selection = getSelection();
  const range = selection?.rangeCount ? selection.getRangeAt(0).cloneRange() : null;
  menuItem?.focus({ preventScroll: true });
  if (range && !selection?.rangeCount) selection?.addRange(range);
}

/** The context menu and the floating toolbar of a selection. */
export class SelectionMenu {
  #menu = queryOne("#selection-menu");
  #toolbar = queryOne("#selection-toolbar");
  #addQuote;
  #toolbarTimer = 0;
  #isDragging = false;

  /**
   * @param {HTMLElement} transcript
   * @param {(passage: Passage) => void} addQuote
   */
  constructor(transcript, addQuote) {
    this.#addQuote = addQuote;
    delegateEvent(
      document,
      "contextmenu",
      SOURCE_SELECTOR,
      (source, event) => this.#openMenu(source, event),
    );
    delegateEvent(
      this.#menu,
      "keydown",
      "button",
      (menuItem, event) => this.#handleMenuKey(menuItem, event),
    );
    delegateEvent(document, "mousedown", CONTROLS_SELECTOR, (_control, event) => {
      event.preventDefault(); // keeps the selection
    });
    for (const control of [this.#menu, this.#toolbar]) {
      delegateEvent(control, "click", "button", (button) => {
        this.#runAction(button.getAttribute("value"));
      });
      // A press outside a chip's popover closes it, and would remove a selection inside it.
      control.addEventListener("pointerdown", (event) => event.stopPropagation());
    }
    document.addEventListener("selectionchange", () => this.#scheduleToolbar());
    document.addEventListener("pointerdown", ({ pointerType }) => {
      this.#isDragging = pointerType === "mouse";
      this.#hideControls();
    });
    document.addEventListener("pointerup", () => {
      if (this.#isDragging) this.#scheduleToolbar();
      this.#isDragging = false;
    });
    transcript.addEventListener("wheel", () => this.#hideControls(), { passive: true });
  }

  quoteSelection() {
    const passage = getSelectedPassage();
    this.#hideControls();
    if (!passage) return;
    const pane = findClosest(getSelection()?.anchorNode ?? null, "desk-pane");
    const coversComposer = pane && getComputedStyle(pane).position === "fixed";
    getSelection()?.removeAllRanges();
    if (coversComposer) queryOne("[data-close-pane]", pane)?.click();
    this.#addQuote(passage);
  }

  /** @param {string | null} action */
  #runAction(action) {
    if (action === "quote") return this.quoteSelection();
    if (action === "copy") return this.#copySelection();
    const passage = getSelectedPassage(), phrase = getSelection()?.toString().trim() ?? "";
    this.#hideControls();
    if (!passage) return;
    getSelection()?.removeAllRanges();
    if (action === "pin") return publishEvent("desk:pin-selection", passage);
    const query = new URLSearchParams({
      item: passage.item,
      phrase: phrase.slice(0, MAX_PHRASE_CHARS),
    });
    location.assign(`${queryOne("desk-transcript").dataset.url}requests/find/?${query}`);
  }

  /** Show "Find origin" only for a selection in a reply. */
  #updateActions() {
    const source = findClosest(getSelection()?.anchorNode ?? null, "[data-kind]");
    for (const button of queryAll(`:is(${CONTROLS_SELECTOR}) [value=origin]`)) {
      button.hidden = source?.dataset.kind !== "assistant";
    }
  }

  async #copySelection() {
    this.#hideControls();
    await navigator.clipboard.writeText(getSelection()?.toString() ?? "");
    showToast(document.body.dataset.copied);
  }

  #hideControls() {
    this.#menu.togglePopover(false);
    this.#toolbar.togglePopover(false);
  }

  /** @type {(source: HTMLElement, event: PointerEvent) => void} */
  #openMenu(source, event) {
    // On a touch screen a long press starts a selection, so only the toolbar is shown.
    if (event.pointerType === "touch") return;
    if (source.contains(findClosest(event.target, "[data-chrome]")) || !getSelectedPassage()) {
      return;
    }
    event.preventDefault();
    this.#hideControls();
    this.#updateActions();
    showPopoverAt(this.#menu, new DOMRect(event.clientX, event.clientY - 4), true);
    focusMenuItem(queryOne("button", this.#menu));
  }

  /** @type {(menuItem: HTMLElement, event: KeyboardEvent) => void} */
  #handleMenuKey(menuItem, event) {
    if (event.key === "Escape") this.#hideControls();
    else if (event.key.startsWith("Arrow")) {
      const menuItems = queryAll("button", this.#menu).filter((item) => item.checkVisibility());
      const offset = event.key === "ArrowUp" || event.key === "ArrowLeft" ? -1 : 1;
      focusMenuItem(menuItems.at((menuItems.indexOf(menuItem) + offset) % menuItems.length));
    } else return;
    event.preventDefault();
  }

  #scheduleToolbar() {
    clearTimeout(this.#toolbarTimer);
    this.#toolbar.togglePopover(false);
    this.#toolbarTimer = setTimeout(() => this.#showToolbar(), TOOLBAR_DEBOUNCE_MS);
  }

  #showToolbar() {
    if (this.#isDragging || this.#menu.matches(":popover-open") || !getSelectedPassage()) return;
    const lineRects = [...getSelection()?.getRangeAt(0).getClientRects() ?? []];
    const lastLine = lineRects.findLast(({ width }) => width > 1);
    if (!lastLine) return;
    const anchorRect = new DOMRect(lastLine.right, lastLine.top, 0, lastLine.height);
    this.#updateActions();
    showPopoverAt(this.#toolbar, anchorRect, true);
  }
}
