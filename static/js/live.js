import { delegateEvent, findClosest, htmx, queryAll, queryOne } from "./dom.js";
import { focusRequest, runWithFocusFallback } from "./pending_action.js";

const APPROVAL_DELAY_MS = 600; // longer than a double-click
// Each frame lays out the whole block that changed, and visits its siblings. These limits keep that
// work from growing with the reply.
const BLOCK_CHARS = 1000, MAX_BLOCK_CHARS = 4000, GROUP_SIZE = 24;

/** @typedef {{segment: number, kind: string, piece: number, text: string, html?: string}} TextEvent */

/** @param {HTMLElement} segment */
const getSegmentNumber = (segment) => Number(segment.dataset.segment);

/**
 * Append `element` to the last group in `parent`, or to a new one if that has `GROUP_SIZE` children.
 * @type {(parent: HTMLElement, element: HTMLElement) => HTMLElement}
 */
function appendToGroup(parent, element) {
  let group = parent.lastElementChild;
  if (group?.className !== "live-group" || group.childElementCount >= GROUP_SIZE) {
    group = parent.appendChild(document.createElement("div"));
    group.className = "live-group";
  }
  return group.appendChild(element);
}

/**
 * Append `text` to the last block of a plain `segment`. A new block starts after the first line
 * break beyond `BLOCK_CHARS`, or inside a line that would exceed `MAX_BLOCK_CHARS`.
 * @type {(segment: HTMLElement, text: string) => void}
 */
function appendChunk(segment, text) {
  const block = segment.lastElementChild?.lastElementChild ?? segment;
  const { textContent } = block;
  const isFull = textContent.length >= (textContent.endsWith("\n") ? BLOCK_CHARS : MAX_BLOCK_CHARS);
  (isFull ? appendToGroup(segment, document.createElement("div")) : block).append(text);
}

/** Shows the run state that is not in the log: streamed text, approval requests and the outbox. */
export class LiveRegion {
  #root;
  #segmentList;
  #requestList;
  #approvalTimer = 0;
  /** @type {Map<number, HTMLElement>} */
  #segmentsByNumber = new Map();

  /** @param {HTMLElement} root */
  constructor(root) {
    this.#root = root;
    this.#segmentList = queryOne("#segments", root);
    this.#requestList = queryOne("#approval-requests", root);
    for (const segment of queryAll("[data-segment]", root)) {
      this.#segmentsByNumber.set(getSegmentNumber(segment), segment);
    }
    // A request can appear, or move, under the pointer between the two clicks of a double-click.
    root.addEventListener("click", (event) => {
      const isApprovalButton = findClosest(event.target, "[data-approval] button");
      if (isApprovalButton && event.detail > 1) event.preventDefault();
    });
    delegateEvent(root, "keydown", "[data-approval] textarea", (textarea, event) => {
      if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
      const button = queryOne("[data-with-comments]", textarea.parentElement ?? root);
      if (button.checkVisibility()) button.click();
    });
  }

  get status() {
    return this.#root.dataset.status ?? "idle";
  }

  /** @param {boolean} isHidden */
  setHidden(isHidden) {
    this.#root.hidden = isHidden;
  }

  /**
   * Append a streamed chunk. Return false if an earlier chunk is missing, which needs a refresh.
   * @param {TextEvent} event
   */
  appendText({ segment: segmentNumber, kind, piece: chunkIndex, text, html }) {
    if (segmentNumber < Number(this.#root.dataset.floor)) return true;
    let segment = this.#segmentsByNumber.get(segmentNumber);
    const chunkCount = Number(segment?.dataset.pieces ?? 0);
    if (chunkIndex !== chunkCount) return chunkIndex < chunkCount;
    if (!segment) {
      segment = appendToGroup(this.#segmentList, document.createElement("div"));
      this.#segmentsByNumber.set(segmentNumber, segment);
      segment.className = `segment ${kind} plain`;
      segment.dataset.segment = `${segmentNumber}`;
    }
    segment.dataset.pieces = `${chunkIndex + 1}`;
    appendChunk(segment, text);
    if (html && !getSelection()?.containsNode(segment, true)) {
      segment.classList.replace("plain", "prose");
      segment.innerHTML = html;
    }
    return true;
  }

  /**
   * Merge the server's rendering `newRoot`, and keep the elements that are equal or newer.
   * @param {HTMLElement} newRoot
   */
  mergeState(newRoot) {
    Object.assign(this.#root.dataset, newRoot.dataset);
    this.#mergeSegments(queryAll("[data-segment]", newRoot));
    this.#mergeRequests(queryAll("#approval-requests > *", newRoot));
    const activity = queryOne("#activity", this.#root);
    const newActivity = queryOne("#activity", newRoot);
    if (newActivity.innerHTML === activity.innerHTML) return;
    runWithFocusFallback(() => activity.replaceWith(newActivity));
    htmx.process(newActivity);
  }

  /** @param {HTMLElement[]} newSegments */
  #mergeSegments(newSegments) {
    const segmentsByNumber = this.#segmentsByNumber;
    for (const [segmentNumber, segment] of segmentsByNumber) {
      if (segmentNumber >= Number(this.#root.dataset.floor)) continue;
      segment.remove();
      segmentsByNumber.delete(segmentNumber);
    }
    for (const group of queryAll(".live-group:empty", this.#segmentList)) group.remove();
    // Both lists are in ascending order, so one pass finds the successor of each new segment.
    const oldSegments = queryAll("[data-segment]", this.#segmentList).values();
    let successor = oldSegments.next().value;
    for (const segment of newSegments) {
      const segmentNumber = getSegmentNumber(segment);
      while (successor && getSegmentNumber(successor) <= segmentNumber) {
        successor = oldSegments.next().value;
      }
      const oldSegment = segmentsByNumber.get(segmentNumber);
      if (Number(oldSegment?.dataset.pieces) >= Number(segment.dataset.pieces)) continue;
      if (oldSegment) oldSegment.replaceWith(segment);
      else if (successor) successor.before(segment);
      else appendToGroup(this.#segmentList, segment);
      segmentsByNumber.set(segmentNumber, segment);
    }
  }

  /**
   * Add and remove forms to match `pendingRequests`. An existing form keeps its typed values.
   * @param {HTMLElement[]} pendingRequests
   */
  #mergeRequests(pendingRequests) {
    const pendingIds = new Set(pendingRequests.map(({ id }) => id));
    const resolvedRequests = [...this.#requestList.children].filter(({ id }) =>
      !pendingIds.has(id)
    );
    const newRequests = pendingRequests.filter(({ id }) => !document.getElementById(id));
    for (const request of resolvedRequests) runWithFocusFallback(() => request.remove());
    for (const request of newRequests) htmx.process(this.#requestList.appendChild(request));
    if (resolvedRequests.length + newRequests.length > 0) this.#delayApprovals();
  }

  /** Disable all buttons except Deny for `APPROVAL_DELAY_MS`, so that the user sees the change. */
  #delayApprovals() {
    const setDisabled = (/** @type {boolean} */ isDisabled) => {
      for (const button of queryAll("button:not([value=deny])", this.#requestList)) {
        // A disabled button loses the focus, so its form holds it until the delay ends.
        if (button.matches(":focus-visible")) findClosest(button, "form")?.focus();
        button.toggleAttribute("disabled", isDisabled);
      }
      const focusedRequest = queryOne("form:focus-visible", this.#requestList);
      if (focusedRequest && !isDisabled) focusRequest(focusedRequest);
    };
    setDisabled(true);
    clearTimeout(this.#approvalTimer);
    this.#approvalTimer = setTimeout(setDisabled, APPROVAL_DELAY_MS, false);
  }
}
