// Reads a selection in the file view or a diff, where the page's text is what gets quoted.
import { findClosest, queryAll } from "./dom.js";

/** The element around the selectable text of a file or a diff. */
export const LISTING_SELECTOR =
  ".file-view[data-file-path], [data-file-path] .listing.diff, .inline-diff";

/**
 * Return the part of `range` that is inside `element`.
 * @type {(range: Range, element: Element) => Range}
 */
function clampRange(range, element) {
  const clamped = range.cloneRange();
  if (!element.contains(range.startContainer)) clamped.setStart(element, 0);
  if (!element.contains(range.endContainer)) clamped.setEnd(element, element.childNodes.length);
  return clamped;
}

/** @type {(line: HTMLElement, text: string) => string} */
function formatDiffLine(line, text) {
  if (line.matches('.gap, [data-number="…"]')) return "…\n";
  return (line.matches(".added") ? "+" : line.matches(".removed") ? "-" : " ") + text;
}

/**
 * Return the selected text of a diff by word, in the notation of `git diff --word-diff`.
 * @type {(diff: HTMLElement, range: Range) => string}
 */
function formatWordDiff(diff, range) {
  return [...diff.childNodes].filter((node) => range.intersectsNode(node)).map((node) => {
    const nodeRange = range.cloneRange();
    if (!node.contains(range.startContainer)) nodeRange.setStartBefore(node);
    if (!node.contains(range.endContainer)) nodeRange.setEndAfter(node);
    const text = nodeRange.toString();
    if (text && node.nodeName === "DEL") return `[-${text}-]`;
    return text && node.nodeName === "INS" ? `{+${text}+}` : text;
  }).join("");
}

/**
 * Return the parameters of `quote/` for `range`, which starts in `listing`, or null if it is empty.
 * @type {(listing: HTMLElement, range: Range) => Record<string, string> | null}
 */
export function readListingSelection(listing, range) {
  const prefix = new Range();
  prefix.setStart(listing, 0);
  prefix.setEnd(range.startContainer, range.startOffset);
  const start = [...prefix.toString()].length;
  const length = [...clampRange(range, listing).toString()].length;
  const offsets = { start: `${start}`, end: `${start + length}` };
  if (listing.matches(".inline-diff")) {
    const item = findClosest(listing, "[data-item]")?.dataset.item ?? "";
    return { kind: "edit_diff", item, text: formatWordDiff(listing, range), ...offsets };
  }
  const lines = queryAll(".line", listing)
    .filter((line) => range.intersectsNode(line))
    .map((line) => ({ line, text: clampRange(range, line).toString() }))
    .filter(({ text }) => text);
  if (!lines.length) return null;
  const isDiff = listing.matches(".diff");
  const text = lines.map(({ line, text }) => isDiff ? formatDiffLine(line, text) : text)
    .join("").replace(/\n$/, "");
  const item = findClosest(listing, "[data-diff-item]")?.dataset.diffItem;
  if (item) return { kind: "call_diff", item, text, ...offsets };
  const path = findClosest(listing, "[data-file-path]")?.dataset.filePath ?? "";
  if (isDiff) return { kind: "file_diff", path, text };
  return { kind: "file", path, text, first_line: lines[0].line.dataset.number ?? "" };
}
