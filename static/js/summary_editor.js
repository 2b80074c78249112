import { delegateEvent, findClosest, parseHtml, queryAll, queryOne } from "./dom.js";
import { getErrorMessage, postForm } from "./http.js";

const SAVE_DELAY_MS = 400;
/** The controls that apply the staged changes, or may lead to that. */
const APPLY_SELECTOR = "#apply-form button:not(.text-button), [data-staged] button";

/** `<desk-summary>`: a staged summary in the preview. Saves its text while the user types. */
class SummaryElement extends HTMLElement {
  /** Shared by all summaries, because each save changes the preview's digest. */
  static #lastSave = Promise.resolve(true);
  #saveTimer = 0;
  #listeners = new AbortController();
  /** @type {HTMLTextAreaElement} */
  #textarea;

  connectedCallback() {
    this.#textarea = queryOne("textarea", this);
    if (!this.#textarea) return;
    this.#textarea.addEventListener("input", () => {
      clearTimeout(this.#saveTimer);
      this.#saveTimer = setTimeout(() => this.#enqueueSave(), SAVE_DELAY_MS);
    });
    this.#textarea.addEventListener("change", () => this.#enqueueSave());
    delegateEvent(this, "click", "[data-term]", (button) => this.#appendTerm(button.textContent));
    const options = { capture: true, signal: this.#listeners.signal };
    document.addEventListener("click", (event) => this.#saveBeforeApply(event), options);
  }

  disconnectedCallback() {
    this.#listeners.abort();
    clearTimeout(this.#saveTimer);
  }

  get #isSaved() {
    return this.#textarea.value === this.#textarea.defaultValue;
  }

  /** @param {string} term */
  #appendTerm(term) {
    const textarea = this.#textarea;
    textarea.value = `${textarea.value.trimEnd()}\n- ${term}`;
    textarea.focus();
    textarea.scrollTop = textarea.scrollHeight;
    this.#enqueueSave();
  }

  /**
   * Delay a click on Apply until the text is saved. If it cannot be saved, drop the click.
   * @param {MouseEvent} event
   */
  async #saveBeforeApply(event) {
    const button = findClosest(event.target, APPLY_SELECTOR);
    if (!button || this.#isSaved) return;
    event.preventDefault();
    event.stopImmediatePropagation();
    if (await this.#enqueueSave()) button.click();
  }

  #enqueueSave() {
    return SummaryElement.#lastSave = SummaryElement.#lastSave.then(() => this.#saveText());
  }

  /** Return whether the text is saved. */
  async #saveText() {
    const text = this.#textarea.value, errorNotice = queryOne("[data-save-error]", this);
    /** @type {HTMLInputElement} */
    const revision = queryOne("#apply-form [name=revision]");
    errorNotice.hidden = true;
    if (this.#isSaved || !this.isConnected) return true;
    const fields = { change: this.dataset.changePk ?? "", text, revision: revision.value };
    const response = await postForm(this.dataset.url ?? "", new URLSearchParams(fields))
      .catch(() => null);
    if (!response?.ok) {
      errorNotice.textContent = await getErrorMessage(response) ?? "";
      errorNotice.hidden = false;
      return false;
    }
    const pane = parseHtml(await response.text());
    // Setting `defaultValue` leaves the value of an edited field as it is.
    this.#textarea.defaultValue = text;
    revision.value = queryOne("#apply-form [name=revision]", pane)?.getAttribute("value") ?? "";
    for (const bar of queryAll("[data-digest]")) bar.dataset.digest = revision.value;
    const summarySelector = `[data-change-pk="${this.dataset.changePk}"]`;
    for (const part of ["[data-omissions]", "[data-range-tokens]"]) {
      replaceElement(`${summarySelector} ${part}`, pane);
    }
    replaceElement("[data-saving]", pane);
    return true;
  }
}

/** @type {(selector: string, source: ParentNode) => void} */
function replaceElement(selector, source) {
  const element = queryOne(selector), newElement = queryOne(selector, source);
  if (element && newElement && !element.isEqualNode(newElement)) element.replaceWith(newElement);
}

customElements.define("desk-summary", SummaryElement);
