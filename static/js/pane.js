import {
  delegateEvent,
  findClosest,
  hasSelection,
  htmx,
  parseHtml,
  queryAll,
  queryOne,
  showToast,
  subscribeToEvent,
} from "./dom.js";
import { importModule, TaskQueue } from "./http.js";

/** The modules that define the custom elements inside the pane. They load when it first opens. */
const ELEMENT_MODULES = ["./context_pane.js", "./summary_editor.js", "./trim.js"];

/** The position of the first highlighted line, as a fraction of the file view's height. */
const FILE_TARGET_POSITION = 0.25;

/** The query parameters that belong to the open pane. */
const STATE_PARAMS = ["pane", "path", "lines", "section", "tool", "filter", "search", "until"];

/**
 * Return whether replacing `body` would lose input, or the response to a request.
 * @param {HTMLElement} body
 */
function hasUserInput(body) {
  /** @type {HTMLInputElement[]} */
  const fields = queryAll("input:not([type=hidden]), textarea", body);
  return body.matches(":has(.htmx-request, textarea:focus), :active") ||
    fields.some((field) =>
      field.matches("[type=checkbox], [type=radio]")
        ? field.checked !== field.defaultChecked
        : field.value !== field.defaultValue
    );
}

/**
 * Return whether replacing `body` would lose input, a scroll position, focus or selection.
 * @param {HTMLElement} body
 */
function hasUserState(body) {
  return body.scrollTop > 0 || hasUserInput(body) ||
    body.matches(":has(details[open]:not([data-default]), :focus-visible)") || hasSelection(body);
}

/**
 * Return the query parameters that restore the open tool, the list's filter and the chart.
 * @param {HTMLElement} context the `<desk-context>` element
 */
function getContextState(context) {
  const entries = [
    ["tool", queryOne("[data-tool][open]", context)?.dataset.tool],
    ["until", queryOne("[data-request-chart]", context).dataset.until],
    ...new FormData(/** @type {HTMLFormElement} */ (queryOne(".context-filter", context))),
  ];
  return new URLSearchParams(/** @type {string[][]} */ (entries.filter(([, value]) => value)));
}

/** `<desk-pane>`: the side pane. Mirrors its state in the URL, and reloads when the log changes. */
export class PaneElement extends HTMLElement {
  #requests = new TaskQueue();
  /** The log's latest change count. The pane's body has its own in `data-extent`. */
  #changeCount = 0;
  /**
   * The link that opened the file view. It gets the focus back when the pane closes.
   * @type {HTMLElement | null}
   */
  #fileLink = null;
  /** The latest key of the staged changes, until the Context pane is rendered again. */
  #stagedKey = "";
  /**
   * The position to restore after the response to a control in `[data-keeps-position]`.
   * @type {{scrollTop: number, checkboxIndex: number} | null}
   */
  #savedPosition = null;
  #areElementsDefined = false;

  connectedCallback() {
    // The first request waits for `ELEMENT_MODULES`, so that no control appears before it works.
    const waitingControls = new Set();
    document.addEventListener("htmx:confirm", async (event) => {
      const { elt, target, issueRequest } = /** @type {CustomEvent} */ (event).detail;
      if (target !== this || this.#areElementsDefined || event.defaultPrevented) return;
      event.preventDefault();
      // htmx has not disabled the control yet, so a double-click would send two requests.
      if (waitingControls.has(elt)) return;
      waitingControls.add(elt);
      if (await this.#defineElements()) issueRequest();
      waitingControls.delete(elt);
    });
    // `htmx.swap` and an `HX-Retarget` header fill the pane without such a request.
    subscribeToEvent("htmx:afterSwap", () => this.#defineElements(), this);
    subscribeToEvent("htmx:afterSwap", ({ target }) => target === this && this.#handleSwap(), this);
    delegateEvent(this, "click", "[data-close-pane]", () => this.close());
    const sessionUrl = queryOne("desk-transcript").dataset.url ?? "";
    const fileLinkSelector = `a[href^="${CSS.escape(sessionUrl)}file/?"]:not([target])`;
    delegateEvent(document, "click", fileLinkSelector, (link, event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      this.#openFile(/** @type {HTMLAnchorElement} */ (link));
    });
    subscribeToEvent("htmx:beforeSwap", ({ target }) => this.#preserveFilePosition(target), this);
    // If the pane in the page's URL is refused, its placeholder has no Close button.
    subscribeToEvent(
      "htmx:responseError",
      () => queryOne("[data-pane]", this) || this.close(),
      this,
    );
    subscribeToEvent("desk:open-context", (detail) => {
      const query = new URLSearchParams({ tool: detail?.tool ?? "", mode: detail?.mode ?? "" });
      htmx.ajax("GET", `${sessionUrl}context/?${query}`, { source: this, target: this });
    });
    subscribeToEvent("desk:staged-key", (stagedKey) => {
      this.#stagedKey = stagedKey;
      this.#scheduleReload();
    });
    subscribeToEvent("htmx:beforeRequest", ({ requestConfig }) => {
      this.#savePosition(requestConfig.elt);
    }, this);
    // `toggle` does not bubble.
    for (const type of ["toggle", "input", "htmx:afterSettle"]) {
      this.addEventListener(type, () => queryOne("desk-context", this) && this.#updateUrl(), true);
    }
    subscribeToEvent("desk:log-changed", (changeCount) => {
      this.#changeCount = changeCount;
      this.#scheduleReload();
    });
    // After these events, `hasUserState` may no longer block a reload.
    for (const type of ["focusout", "pointerleave", "htmx:afterRequest"]) {
      this.addEventListener(type, () => this.#scheduleReload());
    }
  }

  get isOpen() {
    return this.childElementCount > 0;
  }

  close() {
    const opener = this.#fileLink?.isConnected ? this.#fileLink : queryOne("desk-transcript");
    this.#fileLink = null;
    this.replaceChildren();
    this.#updateUrl();
    opener.focus({ preventScroll: true });
  }

  /** Load `ELEMENT_MODULES`. If that fails, show an error and return false. */
  async #defineElements() {
    const modules = await Promise.all(ELEMENT_MODULES.map(importModule));
    this.#areElementsDefined = !modules.includes(null);
    if (!this.#areElementsDefined) showToast(document.body.dataset.unreachable);
    return this.#areElementsDefined;
  }

  /** @param {HTMLAnchorElement} link to the file's own page */
  async #openFile(link) {
    if (!await this.#defineElements()) return;
    this.#fileLink = link;
    await htmx.ajax("GET", `${link.pathname}pane/${link.search}`, { source: this, target: this });
    // The pane narrows the transcript, which can move `link` out of the viewport.
    if (link.isConnected) link.scrollIntoView({ block: "nearest" });
  }

  /** Scroll the file view to its highlighted lines, or to its end if they no longer exist. */
  #scrollToFileTarget() {
    const view = queryOne(".file-view", this), line = queryOne(".line.highlighted", this);
    if (line) view.scrollTop = line.offsetTop - view.clientHeight * FILE_TARGET_POSITION;
    else if (queryOne(".file-status [role=status]", this)) view.scrollTop = view.scrollHeight;
  }

  /**
   * Keep the file view's focus and visible lines when more lines replace `swapTarget`.
   * @param {HTMLElement} swapTarget
   */
  #preserveFilePosition(swapTarget) {
    const view = findClosest(swapTarget, ".file-view");
    if (!view) return;
    view.focus({ preventScroll: true });
    if (!swapTarget.matches("[data-previous-lines]")) return;
    const distanceToEnd = view.scrollHeight - view.scrollTop;
    requestAnimationFrame(() => view.scrollTo({ top: view.scrollHeight - distanceToEnd }));
  }

  /** @param {HTMLElement} control the source of a request */
  #savePosition(control) {
    if (control.matches("[hx-trigger]")) return;
    this.#savedPosition = control.closest("[data-keeps-position]") && {
      scrollTop: queryOne(".pane-body", this).scrollTop,
      checkboxIndex: queryAll("[data-change] input", this).indexOf(control),
    };
  }

  #restorePosition() {
    if (!this.#savedPosition) return;
    const { scrollTop, checkboxIndex } = this.#savedPosition;
    const checkboxes = queryAll("[data-change] input", this);
    this.#savedPosition = null;
    if (!queryOne("[data-preview]", this)) return;
    queryOne(".pane-body", this).scrollTop = scrollTop;
    checkboxes[Math.min(checkboxIndex, checkboxes.length - 1)]?.focus({ preventScroll: true });
  }

  #handleSwap() {
    this.#stagedKey = "";
    this.#restorePosition();
    if (queryOne(".file-view", this)) this.#scrollToFileTarget();
    else this.#fileLink = null;
    this.#updateUrl();
    this.#scheduleReload();
    if (!this.contains(document.activeElement)) {
      (queryOne("[autofocus]", this) ?? queryOne("[aria-current]", this))?.focus();
    }
  }

  /** Write the open tab and its state to the URL's query parameters. */
  #updateUrl() {
    const url = new URL(location.href), tabs = queryOne("[data-pane]", this);
    // `turn` selects the Changes pane's turn, as well as the transcript's position.
    if ([url.searchParams.get("pane"), tabs?.dataset.pane].includes("changes")) {
      url.searchParams.delete("turn");
    }
    for (const name of STATE_PARAMS) url.searchParams.delete(name);
    if (tabs) {
      const context = queryOne("desk-context", this);
      const { pane: paneName = "", state } = tabs.dataset;
      const stateParams = context ? getContextState(context) : new URLSearchParams(state);
      for (const [name, value] of [["pane", paneName], ...stateParams]) {
        url.searchParams.set(name, value);
      }
    }
    // With `item`, a reload shows the message that links to the file.
    const itemId = findClosest(this.#fileLink, "[data-row]")?.dataset.row;
    if (itemId && itemId !== url.searchParams.get("item")) {
      for (const name of ["turn", "range", "q"]) url.searchParams.delete(name);
      url.searchParams.set("item", itemId);
    }
    history.replaceState(null, "", url);
  }

  #scheduleReload() {
    this.#requests.enqueue(() => this.#reloadIfStale());
  }

  /** Return the URL to reload the body from, or "" if it is current or the user would lose state. */
  #getReloadUrl() {
    const body = queryOne(".pane-body", this);
    const context = queryOne("desk-context", this);
    const contextUrl = context && `${context.dataset.url}?${getContextState(context)}`;
    if (contextUrl && this.#stagedKey && this.#stagedKey !== context.dataset.stagedKey) {
      return hasUserInput(body) ? "" : contextUrl;
    }
    const { source: url, extent: changeCount } = body?.dataset ?? {};
    if (!url?.trim() || Number(changeCount) >= this.#changeCount || hasUserState(body)) return "";
    return contextUrl ?? url;
  }

  /** Reload the body with fetch, since an htmx request would abort one that the user started. */
  async #reloadIfStale() {
    const body = queryOne(".pane-body", this), url = this.#getReloadUrl();
    if (!url) return;
    const stagedKey = this.#stagedKey;
    const newBody = queryOne(".pane-body", parseHtml(await (await fetch(url)).text()));
    if (!newBody || !body.isConnected || !this.#getReloadUrl()) return;
    if (this.#stagedKey === stagedKey) this.#stagedKey = "";
    htmx.swap(body, newBody.outerHTML, { swapStyle: "outerHTML" });
  }
}
