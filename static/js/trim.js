import { delegateEvent, findClosest, queryAll, queryOne, subscribeToEvent } from "./dom.js";

const BUDGET_PARAMETER = "max_tokens";
// The same format as the server's `format_count`.
const countFormat = new Intl.NumberFormat("en", {
  notation: "compact",
  maximumSignificantDigits: 3,
});

/** @param {number} count */
const formatCount = (count) => countFormat.format(count).replace("K", "k");

/** @type {(root: HTMLElement) => HTMLInputElement[]} */
const listLineCheckboxes = (root) => queryAll("input[name=line]", root);

/** @param {HTMLInputElement[]} checkboxes */
const sumTokens = (checkboxes) =>
  checkboxes.reduce((total, checkbox) => total + Number(checkbox.dataset.tokens), 0);

/** `<desk-trim>`: the Trim tool. Keeps its budget in the URL, and totals the selected lines. */
class TrimElement extends HTMLElement {
  connectedCallback() {
    const url = new URL(location.href);
    if (this.dataset.budget) {
      url.searchParams.set(BUDGET_PARAMETER, this.dataset.budget);
      history.replaceState(null, "", url);
    }
    subscribeToEvent("htmx:configRequest", ({ elt, parameters }) => {
      const budget = url.searchParams.get(BUDGET_PARAMETER);
      if (budget && elt.matches("[data-trim-placeholder]")) parameters[BUDGET_PARAMETER] = budget;
    }, this);
    delegateEvent(this, "submit", "[data-trim-proposal]", () => {
      const currentUrl = new URL(location.href);
      currentUrl.searchParams.delete(BUDGET_PARAMETER);
      history.replaceState(null, "", currentUrl);
    });
    delegateEvent(this, "change", "[data-trim-proposal] input", (input) => {
      const group = findClosest(input, "[data-trim-reason]");
      if (group) this.#updateGroup(group, /** @type {HTMLInputElement} */ (input));
      this.#updateTotal();
    });
  }

  /**
   * @param {HTMLElement} group
   * @param {HTMLInputElement} changedCheckbox of `group`, or of one of its lines
   */
  #updateGroup(group, changedCheckbox) {
    /** @type {HTMLInputElement} */
    const groupCheckbox = queryOne("[data-trim-group]", group);
    const lines = listLineCheckboxes(group);
    if (changedCheckbox === groupCheckbox) {
      for (const line of lines) line.checked = groupCheckbox.checked;
    }
    const selectedLines = lines.filter((line) => line.checked);
    groupCheckbox.checked = selectedLines.length === lines.length;
    groupCheckbox.indeterminate = selectedLines.length > 0 && !groupCheckbox.checked;
    const saving = sumTokens(selectedLines);
    queryOne("[data-trim-saving]", group).textContent = saving ? `−${formatCount(saving)}` : "0";
  }

  #updateTotal() {
    const form = queryOne("[data-trim-proposal]", this), lines = listLineCheckboxes(form);
    const unselectedLines = lines.filter((line) => !line.checked);
    const tokenCount = Number(form.dataset.tokensAfter) + sumTokens(unselectedLines);
    const budget = Number(queryOne(`[name=${BUDGET_PARAMETER}]`, form).getAttribute("value"));
    queryOne("[data-trim-result]", form).textContent = formatCount(tokenCount);
    queryOne("[data-trim-over-budget]", form).hidden = tokenCount <= budget;
    queryOne(".primary", form).toggleAttribute("disabled", unselectedLines.length === lines.length);
  }
}

customElements.define("desk-trim", TrimElement);
