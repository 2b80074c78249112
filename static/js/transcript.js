import {
  delegateEvent,
  findClosest,
  hasSelection,
  htmx,
  parseHtml,
  publishEvent,
  queryAll,
  queryOne,
  showToast,
  subscribeToEvent,
} from "./dom.js";
import { importModule, TaskQueue } from "./http.js";
import { LiveRegion } from "./live.js";
import { insertRowActions } from "./row_actions.js";
import { RowGroups } from "./row_groups.js";
import { RowSelection } from "./row_selection.js";
import { StagedMarks } from "./staged_marks.js";

/** @typedef {"start" | "end"} Side */

const END_THRESHOLD_PX = 40, PRELOAD_MARGIN_PX = 800, TURN_MARGIN_PX = 24;
const RELOAD_TIMEOUT_MS = 30_000;
const MAX_REFRESHED_QUOTE_ROWS = 50;
/** @type {Record<string, string>} */
const TITLE_PREFIX_BY_STATUS = { waiting: "❗ ", running: "● ", background: "● " };
/** Elements outside the transcript that a `changes/` response also renders. */
const SUMMARY_SELECTORS = ["#heading", "#meter", "#route-summary"];
const HIGHLIGHT_PARAMS = ["q", "range", "match"];
/** Matches in a row whose text may be truncated, until the server renders the row expanded. */
const TRUNCATED_SELECTOR = '[hx-get^="row/"], .step-body:not([hx-get$="&whole"])';

/**
 * Reload the page, and block the caller's queue, since a second reload would abort the first.
 * The block ends after `RELOAD_TIMEOUT_MS`, because the user can cancel a reload.
 */
async function reloadPage() {
  location.reload();
  await new Promise((resolve) => setTimeout(resolve, RELOAD_TIMEOUT_MS));
}

/** `<desk-transcript>`: loads pages of rows and applies changes, preserving the scroll position. */
export class TranscriptElement extends HTMLElement {
  #sessionUrl = "";
  /** @type {HTMLElement} */
  #rowList;
  /** @type {LiveRegion} */
  #liveRegion;
  /** @type {HTMLElement} */
  #endButton;
  /** @type {import("./row_editor.js").RowEditor | undefined} */
  #editor;
  /** @type {typeof import("./highlight.js") | null} */
  #highlighter = null;
  /** @type {RowGroups} */
  #groups;
  /** @type {RowSelection} */
  #selection;
  /** @type {StagedMarks} */
  #stagedMarks;
  /**
   * The latest version of the row that has the editor. It replaces that row when the editor closes.
   * @type {HTMLElement | undefined}
   */
  #deferredRow;
  /**
   * Each row's HTML as the server rendered it, which is compared with that of an update.
   * @type {WeakMap<Element, string>}
   */
  #sourceHtmlByRow = new WeakMap();
  /** Each request uses the row positions that the previous one returned. */
  #requests = new TaskQueue();
  #sentinelObserver = new IntersectionObserver((entries) => this.#handleIntersections(entries), {
    root: this,
    rootMargin: `${PRELOAD_MARGIN_PX}px`,
  });
  /**
   * Items to render again although the log has no new event for them.
   * @type {Set<string>}
   */
  #staleItemIds = new Set();
  #status = "idle";
  #isPinnedToEnd = false;
  #isRefreshQueued = false;
  #lastScrollTop = 0;
  /**
   * The URL parameters of the latest jump, which select what is highlighted.
   * @type {URLSearchParams | undefined}
   */
  #jumpParams;
  /**
   * Set from a jump to a match until the user scrolls or interacts: the match stays in view while
   * rows load and panes open. `layout` identifies the layout in which `scrollTop` was set.
   * @type {{range?: Range, scrollTop?: number, layout?: string} | undefined}
   */
  #scrollAnchor;

  connectedCallback() {
    this.#sessionUrl = this.dataset.url ?? "";
    this.#rowList = queryOne("#rows", this);
    this.#liveRegion = new LiveRegion(queryOne("#live", this));
    this.#endButton = queryOne("#scroll-to-end");
    for (const row of this.#rowList.children) this.#sourceHtmlByRow.set(row, row.outerHTML);
    this.#bindRows();
    this.#bindScrolling();
    this.#bindUpdates();
    this.#setInitialScroll();
    if (document.activeElement === document.body) this.focus({ preventScroll: true });
    this.#sentinelObserver.observe(this.#getSentinel("start"));
    this.#sentinelObserver.observe(this.#getSentinel("end"));
    this.#updateStatus();
    this.#scheduleRefresh(); // the log may have changed while the page loaded
  }

  /** @param {number} direction 1 for the next turn, -1 for the previous one. */
  scrollByTurn(direction) {
    const { top } = this.getBoundingClientRect();
    const turnRows = queryAll("[data-row]:has(> .turn)", this.#rowList);
    const getOffset = (/** @type {Element} */ row) => row.getBoundingClientRect().top - top;
    const targetRow = direction > 0
      ? turnRows.find((row) => getOffset(row) > TURN_MARGIN_PX)
      : turnRows.findLast((row) => getOffset(row) < 0);
    if (targetRow) targetRow.scrollIntoView({ block: "start" });
    else this.scrollTop = direction > 0 ? this.scrollHeight : 0;
  }

  /** Expand every loaded row and group, or collapse them all if no row is collapsed. */
  toggleAllRows() {
    const rows = queryAll("details:not(.prose *)", this.#rowList);
    const shouldExpand = rows.some((row) => !row.hasAttribute("open"));
    for (const row of rows) row.toggleAttribute("open", shouldExpand);
    this.#groups.setAllExpanded(shouldExpand);
  }

  #bindRows() {
    const rowList = this.#rowList;
    insertRowActions(rowList);
    this.#groups = new RowGroups(rowList);
    this.#selection = new RowSelection(this);
    this.#stagedMarks = new StagedMarks(rowList, this.#sessionUrl);
    this.#stagedMarks.fetchMarks();
    for (const type of ["desk:staged", "desk:edited"]) {
      subscribeToEvent(type, () => this.#stagedMarks.fetchMarks());
    }
    delegateEvent(rowList, "click", "[data-edit]", ({ dataset }) => {
      this.#openEditor(dataset.edit ?? "", "context");
    });
  }

  /** @type {(itemId: string, mode: string) => Promise<void>} */
  async #openEditor(itemId, mode) {
    this.#isPinnedToEnd = false;
    /** @type {typeof import("./row_editor.js") | null} */
    const module = await importModule("./row_editor.js");
    if (!module) return showToast(document.body.dataset.unreachable);
    this.#editor ??= new module.RowEditor(this.#rowList, this.#sessionUrl, (row) => {
      this.#handleEditorClose(row);
    });
    this.#editor.open(itemId, mode, () => {
      const row = this.#findRow(itemId);
      if (row) this.#groups.revealRow(row);
      return row;
    });
  }

  /** @param {HTMLElement} row */
  #handleEditorClose(row) {
    const deferredRow = this.#deferredRow;
    this.#deferredRow = undefined;
    if (deferredRow) this.#preserveScroll(() => this.#replaceRow(deferredRow));
    if (document.activeElement !== document.body) return;
    const currentRow = this.#findRow(row.dataset.row ?? "") ?? row;
    (queryOne("[data-edit]", currentRow) ?? this).focus({ preventScroll: true });
  }

  #bindScrolling() {
    for (const type of ["wheel", "pointerdown", "keydown"]) {
      this.addEventListener(type, () => this.#scrollAnchor = undefined, { passive: true });
    }
    this.addEventListener("scroll", () => {
      const anchor = this.#scrollAnchor;
      if (anchor?.layout === this.#getLayoutKey() && anchor.scrollTop !== this.scrollTop) {
        this.#scrollAnchor = undefined;
      }
      // Content can grow between a scripted scroll and its event, so only scrolling up unpins.
      const isStillPinned = this.#isPinnedToEnd && this.scrollTop >= this.#lastScrollTop;
      this.#isPinnedToEnd = !this.#scrollAnchor && (this.#isAtEnd() || isStillPinned);
      this.#lastScrollTop = this.scrollTop;
      this.#updateEndButton();
    }, { passive: true });
    delegateEvent(this.#rowList, "click", "summary, .badge, .group-toggle", () => {
      this.#isPinnedToEnd = false;
    });
    this.#endButton.addEventListener("click", (event) => {
      event.preventDefault();
      this.#pinToEnd();
    });
    delegateEvent(document, "click", "a[data-jump], a.turn, #pane [data-hit]", (link, event) => {
      this.#handleLinkClick(/** @type {HTMLAnchorElement} */ (link), event);
    });
    const resizeObserver = new ResizeObserver(() => {
      if (this.#shouldAutoScroll()) this.#scrollToEnd();
      else this.#scrollToAnchor();
    });
    resizeObserver.observe(this);
    resizeObserver.observe(queryOne(".column", this));
  }

  #bindUpdates() {
    delegateEvent(this.#rowList, "htmx:afterSettle", "[data-row]", (row) => {
      insertRowActions(row);
      this.#updateHighlight(row);
      this.#stagedMarks.updateRows();
    });
    subscribeToEvent("desk:event", (event) => this.#handleServerEvent(event));
    subscribeToEvent("desk:sent", () => {
      this.#pinToEnd();
      this.#scheduleRefresh();
    });
    subscribeToEvent("desk:edited", ({ item: editedItemId }) => {
      // A quote's chip shows whether its source was edited, so rows with quotes are stale too.
      const quotingItemIds = queryAll("[data-row]:has([data-jump])", this.#rowList)
        .slice(-MAX_REFRESHED_QUOTE_ROWS)
        .map((row) => row.dataset.row);
      // A rewind of files alone changes no item, but it marks the turns' footers as reverted.
      const footerItemIds = queryAll("[data-row]:has([data-turn-changes])", this.#rowList)
        .slice(editedItemId ? Infinity : -MAX_REFRESHED_QUOTE_ROWS)
        .map((row) => row.dataset.row);
      for (const itemId of [editedItemId, ...quotingItemIds, ...footerItemIds]) {
        if (itemId) this.#staleItemIds.add(itemId);
      }
      this.#scheduleRefresh();
    });
    document.addEventListener("visibilitychange", () => {
      if (!document.hidden) this.#scheduleRefresh();
    });
  }

  /** @param {{type: string, session?: number} & import("./live.js").TextEvent} event */
  #handleServerEvent(event) {
    const isThisSession = event.session === Number(this.dataset.keyOf);
    if (event.type === "text" && isThisSession) {
      if (!this.#liveRegion.appendText(event)) this.#scheduleRefresh();
    } else if (event.type === "connected" || (event.type === "changed" && isThisSession)) {
      this.#scheduleRefresh();
    } else if (event.type === "listed" && !event.session) {
      this.#scheduleRefresh(); // a deleted session has no event of its own: the refresh gets a 404
    } else if (event.type === "staged" && isThisSession) this.#stagedMarks.fetchMarks();
  }

  /**
   * Return the empty element that marks one `side` of the loaded rows in `root`.
   * @type {(side: Side, root?: ParentNode) => HTMLElement}
   */
  #getSentinel(side, root = this.#rowList) {
    return queryOne(`[data-edge="${side}"]`, root);
  }

  /** @param {string} itemId */
  #findRow(itemId) {
    const item = queryOne(`[data-item="${CSS.escape(itemId)}"]`, this.#rowList);
    return findClosest(item, "[data-row]");
  }

  #hasNextPage() {
    return this.#getSentinel("end").hasAttribute("data-more");
  }

  #isAtEnd() {
    if (this.#hasNextPage()) return false;
    return this.scrollHeight - this.scrollTop - this.clientHeight < END_THRESHOLD_PX;
  }

  #shouldAutoScroll() {
    const isEditing = this.#editor?.row?.contains(document.activeElement);
    return this.#isPinnedToEnd && !hasSelection(this) && !isEditing;
  }

  #scrollToEnd() {
    this.scrollTop = this.scrollHeight;
  }

  #pinToEnd() {
    if (this.#hasNextPage()) return location.assign(this.#sessionUrl);
    this.#scrollAnchor = undefined;
    this.#isPinnedToEnd = true;
    this.#scrollToEnd();
  }

  #updateEndButton() {
    this.#endButton.hidden = this.#isPinnedToEnd || this.#isAtEnd();
  }

  #getLayoutKey() {
    return [this.scrollHeight, this.clientHeight, this.clientWidth].join();
  }

  #scrollToAnchor() {
    const anchor = this.#scrollAnchor;
    if (!anchor) return;
    if (anchor.range && !anchor.range.collapsed) this.#highlighter?.scrollToRange(anchor.range);
    Object.assign(anchor, { scrollTop: this.scrollTop, layout: this.#getLayoutKey() });
    this.#updateEndButton();
  }

  /**
   * Highlight the matches of the latest jump, if `row` is its target.
   * @param {HTMLElement} row
   */
  async #updateHighlight(row) {
    if (!HIGHLIGHT_PARAMS.some((name) => this.#jumpParams?.has(name))) return;
    this.#highlighter ??= await importModule("./highlight.js");
    const searchParams = this.#jumpParams;
    if (!searchParams || row !== this.#findRow(searchParams.get("item") ?? "")) return;
    const range = this.#highlighter?.highlightMatches(row, searchParams);
    if (!this.#scrollAnchor) return;
    this.#scrollAnchor.range = range;
    row.scrollIntoView({ block: "start" });
    this.#scrollToAnchor();
  }

  #setInitialScroll() {
    this.classList.remove("initial-scroll-end");
    const { target: targetItemId } = this.dataset;
    if (!targetItemId) this.#scrollToEnd();
    else if (!this.#jumpToRow(new URLSearchParams(location.search))) {
      this.#findRow(targetItemId)?.scrollIntoView();
    }
    const isEditing = new URLSearchParams(location.search).has("mode");
    this.#isPinnedToEnd = !targetItemId || (!this.#scrollAnchor && !isEditing && this.#isAtEnd());
    this.#updateEndButton();
  }

  /**
   * Call `mutate`, then restore the first visible row's position, or scroll to the end if pinned.
   * @param {() => void} mutate
   */
  #preserveScroll(mutate) {
    const { top } = this.getBoundingClientRect();
    const anchorRow = queryAll("[data-row]", this.#rowList)
      .find((row) => row.getBoundingClientRect().bottom > top);
    const previousTop = anchorRow?.getBoundingClientRect().top ?? 0;
    mutate();
    insertRowActions(this.#rowList);
    this.#groups.updateRows();
    this.#stagedMarks.updateRows();
    const newAnchorRow = anchorRow && this.#findRow(anchorRow.dataset.row ?? "");
    if (this.#shouldAutoScroll()) this.#scrollToEnd();
    else if (newAnchorRow) this.scrollTop += newAnchorRow.getBoundingClientRect().top - previousTop;
    this.#scrollToAnchor();
  }

  /**
   * Scroll to the `item` or `turn` of `searchParams`. Return false if its row is not loaded.
   * @param {URLSearchParams} searchParams
   */
  #jumpToRow(searchParams) {
    const itemId = searchParams.get("item");
    const turnSelector = `[data-row]:has(.turn) [data-turn="${Number(searchParams.get("turn"))}"]`;
    const row = itemId
      ? this.#findRow(itemId)
      : findClosest(queryOne(turnSelector, this.#rowList), "[data-row]");
    if (!row) return false;
    this.#isPinnedToEnd = false;
    if (itemId) this.#groups.revealRow(row);
    row.scrollIntoView({ block: "start" });
    row.classList.remove("jump-target");
    requestAnimationFrame(() => row.classList.add("jump-target"));
    const hasMatch = !!itemId && (searchParams.has("q") || searchParams.has("range"));
    this.#jumpParams = searchParams;
    this.#scrollAnchor = hasMatch ? {} : undefined;
    CSS.highlights.delete("match");
    const isEditorUrl = searchParams.has("mode") || searchParams.get("pane") === "edit";
    if (itemId && isEditorUrl) this.#openEditor(itemId, searchParams.get("mode") ?? "");
    else if (itemId) {
      if (hasMatch && row.querySelector(TRUNCATED_SELECTOR)) {
        this.#requests.enqueue(() => this.#expandRow(row.dataset.row ?? ""));
      } else row.querySelector("details.step")?.setAttribute("open", "");
    }
    this.#updateHighlight(row);
    return true;
  }

  /**
   * Replace the row of `itemId` with one that is open and shows its whole text.
   * @param {string} itemId
   */
  async #expandRow(itemId) {
    const response = await fetch(
      `${this.#sessionUrl}row/?${new URLSearchParams({ item: itemId })}`,
    );
    if (!response.ok) return;
    const row = queryOne("[data-row]", parseHtml(await response.text()));
    this.#preserveScroll(() => this.#replaceRow(row));
    row.classList.add("jump-target");
  }

  /** @param {HTMLElement} row */
  #replaceRow(row) {
    const oldRow = this.#findRow(row.dataset.row ?? "");
    if (!oldRow) return;
    if (oldRow === this.#editor?.row) {
      // Moving the editor would end an IME composition, and lose the caret and the undo history.
      this.#deferredRow = row;
      return this.#groups.revealRow(row);
    }
    // An unchanged message keeps its text selection. A step's body is not part of its HTML.
    const html = row.outerHTML;
    if (queryOne(".message", row) && html === this.#sourceHtmlByRow.get(oldRow)) return;
    this.#sourceHtmlByRow.set(row, html);
    const wasOpen = oldRow.querySelector(".step[open]");
    oldRow.replaceWith(row);
    htmx.process(row);
    if (wasOpen) row.querySelector(".step")?.setAttribute("open", "");
    const isNewlyGrouped = row.dataset.group && !oldRow.dataset.group;
    const isInUse = wasOpen || oldRow.querySelector("[aria-current]");
    if (isNewlyGrouped && isInUse) this.#groups.revealRow(row);
    else if (oldRow.hasAttribute("data-expanded")) row.toggleAttribute("data-expanded", true);
    this.#selection.transferSelection(oldRow, row);
    this.#updateHighlight(row);
  }

  /** @type {(link: HTMLAnchorElement, event: MouseEvent) => void} */
  #handleLinkClick(link, event) {
    const url = new URL(link.href);
    if (url.pathname !== location.pathname || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    const isPaneOverlaid = getComputedStyle(queryOne("desk-pane")).position === "fixed";
    if (isPaneOverlaid) url.searchParams.delete("pane");
    if (!this.#jumpToRow(url.searchParams)) return location.assign(url);
    history.replaceState(null, "", url);
    if (isPaneOverlaid) queryOne("[data-close-pane]")?.click();
  }

  /** @param {IntersectionObserverEntry[]} entries */
  #handleIntersections(entries) {
    for (const { target, isIntersecting } of entries) {
      if (!isIntersecting || !target.hasAttribute("data-more")) continue;
      this.#requests.enqueue(() => this.#loadPage(/** @type {HTMLElement} */ (target)));
    }
  }

  /** @param {HTMLElement} sentinel */
  async #loadPage(sentinel) {
    if (!sentinel.isConnected) return;
    const side = /** @type {Side} */ (sentinel.dataset.edge);
    const query = `${side === "start" ? "before" : "from"}=${sentinel.dataset.position}`;
    const response = await fetch(`${this.#sessionUrl}rows/?${query}`);
    if (!response.ok) return;
    const page = parseHtml(await response.text());
    this.#preserveScroll(() => this.#insertPage(side, page));
    if (side === "end") this.#scheduleRefresh();
  }

  /** @type {(side: Side, page: ParentNode) => void} */
  #insertPage(side, page) {
    this.#getSentinel(side === "start" ? "end" : "start", page).remove();
    const elements = [...page.children], oldSentinel = this.#getSentinel(side);
    this.#sentinelObserver.unobserve(oldSentinel);
    oldSentinel.replaceWith(...elements);
    for (const element of elements) {
      this.#sourceHtmlByRow.set(element, element.outerHTML);
      htmx.process(element);
    }
    this.#sentinelObserver.observe(this.#getSentinel(side));
  }

  #scheduleRefresh() {
    if (this.#isRefreshQueued) return;
    this.#isRefreshQueued = true;
    this.#requests.enqueue(() => {
      this.#isRefreshQueued = false;
      return this.#fetchChanges();
    });
  }

  async #fetchChanges() {
    const query = new URLSearchParams({
      revision: this.dataset.revision ?? "",
      start: this.#getSentinel("start").dataset.position ?? "",
      end: this.#getSentinel("end").dataset.position ?? "",
    });
    const shouldAppend = !this.#hasNextPage();
    if (shouldAppend) query.set("follow", "");
    for (const itemId of this.#staleItemIds) query.append("also", itemId);
    this.#staleItemIds.clear();
    const response = await fetch(`${this.#sessionUrl}changes/?${query}`);
    if (response.status === 205 || response.status === 404) return reloadPage();
    if (!response.ok) return;
    const changes = parseHtml(await response.text());
    this.#preserveScroll(() => this.#applyChanges(changes, shouldAppend));
    if (shouldAppend && this.#hasNextPage() && this.#isPinnedToEnd && !this.#editor?.row) {
      location.assign(this.#sessionUrl + location.search.replace(/\b(turn|item)=[^&]*/g, ""));
    }
  }

  /** @type {(changes: ParentNode, shouldAppend: boolean) => void} */
  #applyChanges(changes, shouldAppend) {
    const { revision, extent: changeCount } = queryOne("[data-revision]", changes).dataset;
    this.dataset.revision = revision;
    for (const row of queryAll("#changed-rows > *", changes)) this.#replaceRow(row);
    if (shouldAppend) {
      const page = queryOne("#added-rows", changes);
      if (queryOne("[data-row]", page)) queryOne("#empty-transcript", this)?.remove();
      this.#insertPage("end", page);
    }
    for (const selector of SUMMARY_SELECTORS) {
      const newElement = queryOne(selector, changes), oldElement = queryOne(selector);
      if (!newElement || !oldElement || newElement.textContent === oldElement.textContent) continue;
      oldElement.replaceWith(newElement);
      htmx.process(newElement);
    }
    this.#liveRegion.mergeState(queryOne("#live", changes));
    this.#updateStatus();
    publishEvent("desk:changes", changes);
    publishEvent("desk:log-changed", Number(changeCount));
  }

  #updateStatus() {
    const { status } = this.#liveRegion;
    // A run's last writes, such as its checkpoint, can follow the turn's last event.
    const lastRowId = queryAll(":scope > [data-row]", this.#rowList).at(-1)?.dataset.row;
    if (status === "idle" && this.#status !== "idle" && lastRowId) {
      this.#staleItemIds.add(lastRowId);
      this.#scheduleRefresh();
    }
    this.#status = status;
    const hasFailed = this.#rowList.querySelector(".item-row:nth-last-child(2) .ending.error");
    const prefix = TITLE_PREFIX_BY_STATUS[status] ?? (hasFailed ? "✗ " : "");
    document.title = `${prefix}${queryOne("#heading h1").textContent} · DSH Desk`;
    this.#liveRegion.setHidden(this.#hasNextPage());
    publishEvent("desk:status", status);
  }
}
