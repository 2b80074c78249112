// Highlights a quoted range, or the matches of a search query, in a transcript row.
import { queryAll } from "./dom.js";
import { findSourceRanges } from "./text_ranges.js";
import { findMatches } from "./text_search.js";

const SCROLL_MARGIN_PX = 40;
/** Elements whose text does not continue a word of the adjacent text. */
const BLOCK_SELECTOR =
  "div, p, pre, li, td, th, br, h3, h4, h5, h6, figcaption, summary, .chip, mn, mtext";
/** Controls and labels, which are not indexed. A step's label repeats a part of its body. */
const UNINDEXED_SELECTOR =
  `[data-chrome]:not(figcaption), button, summary .label, :not(.chips) > .badge,
  :not([data-kind="tool_call"], [data-kind="event"]) > summary`;

/**
 * Return the displayed text of `item`, without its nested items, and the offset of each text node.
 * @param {Element} item
 */
function collectText(item) {
  /** @type {{node: Text, offset: number}[]} */
  const segments = [];
  let text = "";
  const visitChildren = (/** @type {Node} */ parent) => {
    for (const node of parent.childNodes) {
      if (node instanceof Text) {
        segments.push({ node, offset: text.length });
        text += node.data;
      } else if (node instanceof Element && !node.matches(`${UNINDEXED_SELECTOR}, [data-item]`)) {
        const separator = node.matches(BLOCK_SELECTOR) ? "\n" : "";
        text += separator;
        visitChildren(node);
        text += separator;
      }
    }
  };
  visitChildren(item);
  return { text, segments };
}

/** @type {(item: Element, query: string) => Range[]} */
function findQueryRanges(item, query) {
  const { text, segments } = collectText(item);
  const ranges = findMatches(text, query).flatMap(([start, end]) => {
    const first = segments.findLast(({ offset }) => offset <= start);
    const last = segments.findLast(({ offset }) => offset < end);
    if (!first || !last) return [];
    const range = new Range();
    range.setStart(first.node, Math.min(start - first.offset, first.node.length));
    range.setEnd(last.node, Math.min(end - last.offset, last.node.length));
    return [range];
  });
  // A chip displays its quote only in a popover, so its label stands for a match in the quote.
  for (const chip of queryAll(".chip:has(> template)", item)) {
    const quote = chip.querySelector("template")?.content.textContent ?? "";
    const label = chip.querySelector(".chip-label");
    if (!label || ranges.some((range) => range.intersectsNode(label))) continue;
    if (!findMatches(quote, query).length) continue;
    const range = new Range();
    range.selectNodeContents(label);
    ranges.push(range);
  }
  return ranges;
}

/**
 * Return the scroll distance that brings the interval `start` to `end` into the visible interval.
 * @type {(start: number, end: number, visibleStart: number, visibleSize: number) => number}
 */
function getScrollDistance(start, end, visibleStart, visibleSize) {
  const margin = Math.min(SCROLL_MARGIN_PX, visibleSize / 8);
  if (start >= visibleStart && end <= visibleStart + visibleSize - margin) return 0;
  return start - visibleStart - Math.max(0, (visibleSize - (end - start)) / 3);
}

/**
 * Scroll each container of `range` on both axes: code and tool output scroll separately.
 * @param {Range} range
 */
export function scrollToRange(range) {
  for (let parent = range.startContainer.parentElement; parent; parent = parent.parentElement) {
    if (parent instanceof HTMLDetailsElement) parent.open = true;
    if (!/auto|scroll/.test(getComputedStyle(parent).overflow)) continue;
    const box = parent.getBoundingClientRect();
    const { top, bottom, left, right } = range.getBoundingClientRect();
    parent.scrollTop += getScrollDistance(top, bottom, box.top, parent.clientHeight);
    parent.scrollLeft += getScrollDistance(left, right, box.left, parent.clientWidth);
  }
}

/**
 * Highlight the `range` parameter of `searchParams` in `row`, or else the matches of its `match` or
 * `q` parameter in its `item`. Return the range to scroll to.
 * @type {(row: Element, searchParams: URLSearchParams) => Range | undefined}
 */
export function highlightMatches(row, searchParams) {
  const [start, end] = (searchParams.get("range") ?? "").split(":").map(Number);
  const query = searchParams.get("match") ?? searchParams.get("q") ?? "";
  const item = row.querySelector(`[data-item="${CSS.escape(searchParams.get("item") ?? "")}"]`);
  let ranges = end ? findSourceRanges(row, start, end) : [];
  if (!end && item && query) ranges = findQueryRanges(item, query);
  CSS.highlights.set("match", new Highlight(...ranges));
  return ranges[0];
}
