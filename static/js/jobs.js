// Live output of running commands, and the list of background jobs.
import { hasSelection, htmx, parseHtml, queryAll, queryOne, subscribeToEvent } from "./dom.js";

const MIN_FETCH_INTERVAL_MS = 200;
const END_THRESHOLD_PX = 24;

/** @param {HTMLElement} output */
const scrollToEnd = (output) => void (output.scrollTop = output.scrollHeight);

/**
 * Copy the content of `newOutput`, unless the user is selecting or has scrolled up in `output`.
 * @type {(output: HTMLElement, newOutput: HTMLElement) => void}
 */
function updateOutput(output, newOutput) {
  const isAtEnd = output.scrollHeight - output.scrollTop - output.clientHeight < END_THRESHOLD_PX;
  output.toggleAttribute("data-paused", !isAtEnd || hasSelection(output));
  if (output.hasAttribute("data-paused") || output.innerHTML === newOutput.innerHTML) return;
  output.replaceChildren(...newOutput.childNodes);
  scrollToEnd(output);
}

/** `<desk-jobs>`: fetches the session's jobs after each of their events, while the tab is visible. */
class JobsElement extends HTMLElement {
  #isStale = false;
  #isFetching = false;
  #wasRunning = false;

  connectedCallback() {
    const transcript = queryOne("desk-transcript");
    const sessionPk = Number(transcript.dataset.keyOf);
    // A subagent's events carry the pk of the session that runs it.
    subscribeToEvent("desk:event", ({ type, session, owner }) => {
      const isThisSession = session === sessionPk || owner === this.dataset.sessionId;
      if (type === "output" && isThisSession) this.#refreshJobs();
    });
    // Follows a reconnection, the end of a run, and the insertion or replacement of rows.
    subscribeToEvent("desk:log-changed", () => {
      const isRunning = queryOne("#live").dataset.status !== "idle";
      if (isRunning || this.#wasRunning || "subagent" in this.dataset) this.#refreshJobs();
      this.#wasRunning = isRunning;
    });
    const resumeOutput = () => queryOne(".output[data-paused]") && this.#refreshJobs();
    document.addEventListener("selectionchange", resumeOutput);
    document.addEventListener("scroll", resumeOutput, { capture: true, passive: true });
    this.addEventListener("toggle", ({ target }) => {
      scrollToEnd(queryOne(".output", /** @type {HTMLElement} */ (target)));
    }, { capture: true });
    document.addEventListener("visibilitychange", () => this.#isStale && this.#refreshJobs());
    if (queryOne("#live").dataset.status !== "idle") this.#refreshJobs();
  }

  async #refreshJobs() {
    this.#isStale = true;
    if (this.#isFetching) return;
    this.#isFetching = true;
    try {
      while (this.#isStale && !document.hidden) {
        this.#isStale = false;
        const html = await fetch(this.dataset.url ?? "")
          .then((response) => response.ok ? response.text() : null).catch(() => null);
        if (html !== null) this.#mergeFragment(parseHtml(html));
        await new Promise((resolve) => setTimeout(resolve, MIN_FETCH_INTERVAL_MS));
      }
    } finally {
      this.#isFetching = false;
    }
  }

  /** @param {ParentNode} fragment */
  #mergeFragment(fragment) {
    this.#mergeRowOutputs(queryAll("[data-live-output]", fragment));
    this.#mergeJobs(queryAll("[data-job]", fragment));
  }

  /** @param {HTMLElement[]} newElements */
  #mergeRowOutputs(newElements) {
    const staleElements = new Set(queryAll("[data-live-output]"));
    for (const newElement of newElements) {
      const row = queryOne(`#rows [data-row="${CSS.escape(newElement.dataset.liveOutput ?? "")}"]`);
      const element = row && queryOne("[data-live-output]", row);
      if (element) {
        staleElements.delete(element);
        updateOutput(queryOne(".output", element), queryOne(".output", newElement));
      } else if (row) {
        queryOne(".step-row", row)?.after(newElement);
        scrollToEnd(queryOne(".output", newElement));
      }
    }
    for (const element of staleElements) element.remove();
  }

  /**
   * Existing entries are updated in place, so that they keep their focus and stay expanded.
   * @param {HTMLElement[]} newJobs
   */
  #mergeJobs(newJobs) {
    const list = queryOne("ul", this), hadFocus = this.contains(document.activeElement);
    const staleJobs = new Map(queryAll("[data-job]", list).map((job) => [job.dataset.job, job]));
    for (const newJob of newJobs) {
      const job = staleJobs.get(newJob.dataset.job);
      staleJobs.delete(newJob.dataset.job);
      if (!job) {
        htmx.process(list.appendChild(newJob));
        continue;
      }
      updateOutput(queryOne(".output", job), queryOne(".output", newJob));
      const button = queryOne("button", job), newButton = queryOne("button", newJob);
      if (button && newButton && button.ariaDisabled !== newButton.ariaDisabled) {
        button.ariaDisabled = newButton.ariaDisabled;
        button.textContent = newButton.textContent;
      }
    }
    for (const job of staleJobs.values()) job.remove();
    this.hidden = newJobs.length === 0;
    if (hadFocus && !this.contains(document.activeElement)) {
      (queryOne("summary", list) ?? queryOne("[data-composer]"))?.focus();
    }
  }
}

customElements.define("desk-jobs", JobsElement);
