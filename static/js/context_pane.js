import { delegateEvent, findClosest, htmx, queryAll, queryOne } from "./dom.js";

const COUNT_FORMAT = new Intl.NumberFormat("en", {
  notation: "compact",
  maximumSignificantDigits: 3,
});

/** @type {(root: ParentNode, selector?: string) => HTMLInputElement[]} */
const listCheckboxes = (root, selector = "") => queryAll(`[type=checkbox]${selector}`, root);

/** `<desk-context>`: the Context pane's selection of rows, and the controls of its chart. */
class ContextElement extends HTMLElement {
  /**
   * The start of a range that Shift+click selects.
   * @type {HTMLInputElement | null}
   */
  #lastCheckbox = null;

  connectedCallback() {
    delegateEvent(this, "click", "#context-list [type=checkbox]", (checkbox, { shiftKey }) => {
      this.#handleCheckboxClick(/** @type {HTMLInputElement} */ (checkbox), shiftKey);
    });
    delegateEvent(this, "htmx:afterSwap", "#context-list", () => this.#updateSelection());
    delegateEvent(this, "reset", "#context-selection", () => {
      setTimeout(() => this.#updateSelection());
    });
    // Pinning does not replace the pane, and a selection would block its reload.
    delegateEvent(this, "desk:pins-changed", "#context-selection", (form) => {
      /** @type {HTMLFormElement} */ (form).reset();
    });
    delegateEvent(this, "keydown", "[data-bar]", (bar, event) => this.#moveBarFocus(bar, event));
    for (const type of ["pointerover", "focusin"]) {
      delegateEvent(this, type, "[data-request-chart]", (chart, { target }) => {
        const output = queryOne("output", chart);
        if (output) {
          output.textContent = findClosest(target, "[data-bar]")?.title ?? output.dataset.default ??
            "";
        }
      });
    }
    delegateEvent(this, "click", ".chart-overview", (overview, { clientX }) => {
      this.#moveChartWindow(overview, clientX);
    });
    // One tool is open at a time.
    delegateEvent(this, "click", "[data-tool] > summary", (summary) => {
      for (const tool of queryAll("[data-tool][open]", this)) {
        if (tool !== summary.parentElement) tool.removeAttribute("open");
      }
    });
  }

  /** @type {(checkbox: HTMLInputElement, isRange: boolean) => void} */
  #handleCheckboxClick(checkbox, isRange) {
    const visibleCheckboxes = listCheckboxes(queryOne("#context-list", this))
      .filter((other) => other.checkVisibility());
    const end = visibleCheckboxes.indexOf(checkbox);
    const anchor = isRange && this.#lastCheckbox
      ? visibleCheckboxes.indexOf(this.#lastCheckbox)
      : -1;
    const start = anchor < 0 ? end : anchor, { checked } = checkbox;
    for (const other of visibleCheckboxes.slice(Math.min(start, end), Math.max(start, end) + 1)) {
      const group = findClosest(other, "[data-group]");
      const isWholeGroup = other.name === "groups" &&
        (other === checkbox || !group?.contains(checkbox));
      if (other.name === "rows") other.checked = checked;
      if (!group) continue;
      if (isWholeGroup) { for (const member of listCheckboxes(group)) member.checked = checked; }
      else {
        const [groupCheckbox] = listCheckboxes(group);
        groupCheckbox.checked = listCheckboxes(group, "[name=rows]:checked").length ===
          Number(groupCheckbox.dataset.rowCount);
      }
    }
    this.#lastCheckbox = checkbox;
    this.#updateSelection();
  }

  /** Check the loaded rows of checked groups, and show the selection's size in the toolbar. */
  #updateSelection() {
    const list = queryOne("#context-list", this);
    for (const checkbox of listCheckboxes(list, "[name=groups]")) {
      const rows = listCheckboxes(checkbox.parentElement ?? list, "[name=rows]");
      if (checkbox.checked) { for (const row of rows) row.checked = true; }
      checkbox.indeterminate = !checkbox.checked && rows.some((row) => row.checked);
    }
    let rowCount = 0, tokenCount = 0;
    for (const { dataset } of listCheckboxes(list, ":checked:not([name=groups]:checked ~ * *)")) {
      rowCount += Number(dataset.rowCount ?? 1);
      tokenCount += Number(dataset.tokens);
    }
    const toolbar = queryOne("[data-selection-toolbar]", this),
      output = queryOne("output", toolbar);
    toolbar.hidden = !rowCount;
    output.textContent = (output.dataset.template ?? "").replace("{count}", `${rowCount}`)
      .replace("{tokens}", COUNT_FORMAT.format(tokenCount).replace("K", "k"));
  }

  /** @type {(bar: HTMLElement, event: KeyboardEvent) => void} */
  #moveBarFocus(bar, event) {
    const bars = queryAll("[data-bar]", this), index = bars.indexOf(bar);
    const indexByKey = {
      ArrowLeft: index - 1,
      ArrowRight: index + 1,
      Home: 0,
      End: bars.length - 1,
    };
    const nextBar = bars[indexByKey[/** @type {keyof indexByKey} */ (event.key)]];
    if (!nextBar || event.altKey) return;
    event.preventDefault();
    bar.tabIndex = -1;
    nextBar.tabIndex = 0;
    nextBar.focus();
  }

  /**
   * Centre the chart on the request at `clientX` of `overview`.
   * @type {(overview: HTMLElement, clientX: number) => void}
   */
  #moveChartWindow(overview, clientX) {
    const { left, width } = overview.getBoundingClientRect();
    const { requestCount, barCount } = overview.dataset;
    const until = Math.round(
      (clientX - left) / width * Number(requestCount) + Number(barCount) / 2,
    );
    const chart = queryOne("[data-request-chart]", this);
    htmx.ajax("GET", `${this.dataset.url}?fragment=chart&until=${until}`, {
      source: chart,
      target: chart,
    });
  }
}

customElements.define("desk-context", ContextElement);
