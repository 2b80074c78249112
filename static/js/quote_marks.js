// Underlines quoted passages at their source, and links to the messages that quote them.
import {
  delegateEvent,
  findClosest,
  parseHtml,
  queryAll,
  queryOne,
  subscribeToEvent,
} from "./dom.js";
import { TaskQueue } from "./http.js";
import { createTextRange, findSourceRanges } from "./text_ranges.js";

const UPDATE_DELAY_MS = 50;
const FILE_VIEW_SELECTOR = "desk-pane [data-file-path]";

/** @typedef {{container: HTMLElement, ranges: Range[]}} Target */

/**
 * Return where `link` belongs in the transcript, or null if its source's row is not loaded.
 * @type {(link: HTMLElement, rowList: HTMLElement) => Target | null}
 */
function findItemTarget({ dataset }, rowList) {
  const item = queryOne(`[data-item="${CSS.escape(dataset.sourceItem ?? "")}"]`, rowList);
  const row = findClosest(item, "[data-row]");
  if (!row) return null;
  const [start, end] = (dataset.range ?? "").split(":").map(Number);
  const diff = queryOne("[data-diff-item] .listing", row);
  const ranges = dataset.sourceKind !== "call_diff"
    ? findSourceRanges(row, start, end)
    : [diff && createTextRange(diff, start, end)].filter((range) => !!range);
  return { container: queryOne(".actions", row) ?? row, ranges };
}

/**
 * Return where `link` belongs in the file view, or null unless its lines still have its text.
 * @type {(link: HTMLElement) => Target | null}
 */
function findFileTarget({ dataset: { line: lineNumber, text = "" } }) {
  const line = queryOne(`${FILE_VIEW_SELECTOR} .line[data-number="${Number(lineNumber)}"]`);
  const listing = findClosest(line, ".listing");
  if (!listing) return null;
  const prefix = new Range();
  prefix.setStart(listing, 0);
  prefix.setEndBefore(line);
  const content = listing.textContent ?? "", lineOffset = prefix.toString().length;
  const offset = content.indexOf(text, lineOffset);
  if (offset < 0 || offset >= lineOffset + (line.textContent ?? "").length) return null;
  const start = [...content.slice(0, offset)].length;
  const range = createTextRange(listing, start, start + [...text].length);
  return range && { container: queryOne("desk-pane .file-status"), ranges: [range] };
}

/** Loads the marks of the rows and the file on the page, and keeps them there as these change. */
export class QuoteMarks {
  #transcript;
  #rowList;
  #requests = new TaskQueue();
  #observer = new MutationObserver(() => this.#scheduleUpdate());
  /** @type {HTMLElement[]} */
  #links = [];
  /** @type {Map<Element, Range[]>} */
  #rangesByLink = new Map();
  /** The query and the change count for which `#links` was loaded. */
  #loadedKey = "";
  #changeCount = 0;
  #updateTimer = 0;

  /** @param {HTMLElement} transcript */
  constructor(transcript) {
    this.#transcript = transcript;
    this.#rowList = queryOne("#rows", transcript);
  }

  start() {
    for (const root of [this.#rowList, queryOne("desk-pane")]) {
      this.#observer.observe(root, { childList: true, subtree: true });
    }
    subscribeToEvent("desk:log-changed", (changeCount) => {
      this.#changeCount = changeCount;
      this.#scheduleUpdate();
    });
    // Another tab may have added or deleted a quote in another session.
    addEventListener("focus", () => this.#reloadLinks());
    for (const type of ["pointerover", "focusin"]) {
      delegateEvent(document, type, ".quote-mark", (link) => {
        CSS.highlights.set("quoted-active", new Highlight(...this.#rangesByLink.get(link) ?? []));
      });
    }
    for (const type of ["pointerout", "focusout", "click"]) {
      delegateEvent(document, type, ".quote-mark", () => CSS.highlights.delete("quoted-active"));
    }
  }

  #reloadLinks() {
    this.#loadedKey = "";
    this.#scheduleUpdate();
  }

  #scheduleUpdate() {
    clearTimeout(this.#updateTimer);
    this.#updateTimer = setTimeout(() =>
      this.#requests.enqueue(async () => {
        await this.#loadLinks();
        this.#renderMarks();
      }), UPDATE_DELAY_MS);
  }

  async #loadLinks() {
    const query = new URLSearchParams({
      start: queryOne('[data-edge="start"]', this.#rowList).dataset.position ?? "",
      end: queryOne('[data-edge="end"]', this.#rowList).dataset.position ?? "",
      path: queryOne(FILE_VIEW_SELECTOR)?.dataset.filePath ?? "",
    });
    const key = `${query} ${this.#changeCount}`;
    if (key === this.#loadedKey) return;
    const response = await fetch(`${this.#transcript.dataset.url}quote/?${query}`).catch(() =>
      null
    );
    if (!response?.ok) return;
    const fragment = parseHtml(await response.text());
    this.#links = queryAll(".quote-mark", fragment);
    this.#loadedKey = key;
    if (queryOne("[data-incomplete]", fragment)) this.#reloadLinks();
  }

  #renderMarks() {
    /** @type {Map<HTMLElement, Map<string, {link: HTMLElement, ranges: Range[]}>>} */
    const marksByContainer = new Map();
    for (const link of this.#links) {
      const target = link.dataset.sourceItem
        ? findItemTarget(link, this.#rowList)
        : findFileTarget(link);
      if (!target) continue;
      // A message that quotes several passages of one source gets one link.
      // Not `Map.getOrInsert`, which WebKitGTK 2.50 lacks.
      const marksByUrl = marksByContainer.get(target.container) ?? new Map();
      const url = link.getAttribute("href"), mark = marksByUrl.get(url) ?? { link, ranges: [] };
      mark.ranges.push(...target.ranges);
      marksByContainer.set(target.container, marksByUrl.set(url, mark));
    }
    for (const list of queryAll(".quote-marks")) {
      if (!marksByContainer.has(/** @type {HTMLElement} */ (list.parentElement))) {
        this.#preserveScroll(list, () => list.remove());
      }
    }
    this.#rangesByLink.clear();
    for (const [container, marksByUrl] of marksByContainer) {
      const marks = [...marksByUrl.values()];
      const list = this.#renderList(container, marks.map(({ link }) => link));
      marks.forEach(({ ranges }, index) => this.#rangesByLink.set(list.children[index], ranges));
    }
    CSS.highlights.set("quoted", new Highlight(...[...this.#rangesByLink.values()].flat()));
    this.#observer.takeRecords();
  }

  /**
   * Show copies of `links` in `container`. An equal list is kept, so that it does not lose focus.
   * @type {(container: HTMLElement, links: HTMLElement[]) => HTMLElement}
   */
  #renderList(container, links) {
    const list = Object.assign(document.createElement("div"), { className: "quote-marks" });
    list.dataset.chrome = "";
    list.append(...links.map((link) => link.cloneNode(true)));
    const oldList = queryOne(":scope > .quote-marks", container);
    if (oldList?.isEqualNode(list)) return oldList;
    this.#preserveScroll(container, () => {
      if (oldList) oldList.replaceWith(list);
      else container.append(list);
    });
    return list;
  }

  /**
   * Call `mutate`, and compensate for its change of height if `element` is above the viewport.
   * @type {(element: HTMLElement, mutate: () => void) => void}
   */
  #preserveScroll(element, mutate) {
    const transcript = this.#transcript, { scrollHeight, scrollTop } = transcript;
    const isAbove = transcript.contains(element) &&
      element.getBoundingClientRect().bottom < transcript.getBoundingClientRect().top;
    mutate();
    if (isAbove) transcript.scrollTop = scrollTop + transcript.scrollHeight - scrollHeight;
  }
}
