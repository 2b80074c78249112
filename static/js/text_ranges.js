// Converts offsets in code points to DOM ranges.
import { queryAll } from "./dom.js";

/**
 * Return the range from `start` to `end` of the text in `root`, or null if that is empty.
 * @type {(root: Node, start: number, end: number) => Range | null}
 */
export function createTextRange(root, start, end) {
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  let range = null;
  for (let offset = 0; offset < end && walker.nextNode();) {
    const node = /** @type {Text} */ (walker.currentNode), codePoints = [...node.data];
    const toNodeOffset = (/** @type {number} */ textOffset) =>
      codePoints.slice(0, Math.max(0, textOffset - offset)).join("").length;
    if (!range && offset + codePoints.length > start) {
      range = new Range();
      range.setStart(node, toNodeOffset(start));
    }
    range?.setEnd(node, toNodeOffset(end));
    offset += codePoints.length;
  }
  return range;
}

/**
 * Return the ranges in `row` that render its source text from `start` to `end`.
 * @type {(row: Element, start: number, end: number) => Range[]}
 */
export function findSourceRanges(row, start, end) {
  return queryAll("[data-quotable] [data-at]", row).flatMap((span) => {
    const offset = Number(span.dataset.at);
    if (!span.dataset.end) return createTextRange(span, start - offset, end - offset) ?? [];
    // The text of a span with `data-end`, such as a formula, is not its source.
    const isCovered = offset < end && Number(span.dataset.end) > start;
    return (isCovered && createTextRange(span, 0, Infinity)) || [];
  });
}
