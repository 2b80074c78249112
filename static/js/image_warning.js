import { htmx, parseHtml, queryAll, queryOne } from "./dom.js";

/** Warns that a text-only model cannot read the draft's images, and labels images already sent. */
export class ImageWarning {
  #container;
  #chipList;
  #routeButton;
  #rowList = queryOne("#rows");
  /** The uploads and the route that the warning was last requested for. */
  #requestKey = "";

  /** @param {HTMLFormElement} form */
  constructor(form) {
    this.#container = queryOne("#image-notice", form);
    this.#chipList = queryOne("#chips", form);
    this.#routeButton = queryOne("#route", form);
  }

  start() {
    if (!this.#routeButton) return; // the user cannot run the agent
    const observer = new MutationObserver(() => this.#updateWarning());
    for (const target of [this.#chipList, this.#rowList, this.#routeButton]) {
      observer.observe(target, { childList: true, subtree: true });
    }
    // The model's settings may have been changed in another tab.
    addEventListener("focus", () => {
      if (this.#requestKey) this.#requestKey = "stale";
      this.#updateWarning();
    });
    this.#updateWarning();
  }

  #getSentImages() {
    return queryAll("img.thumbnail", this.#rowList);
  }

  #labelSentImages() {
    const badge = this.#container.querySelector("template")?.content.firstElementChild;
    for (const oldBadge of queryAll("[data-image-omitted]", this.#rowList)) {
      if (oldBadge.textContent !== badge?.textContent) oldBadge.remove();
    }
    for (const image of this.#getSentImages()) {
      if (badge && !image.nextElementSibling) image.after(badge.cloneNode(true));
    }
  }

  async #updateWarning() {
    const inputs = queryAll('[data-chip="file"] input[name="chip"]', this.#chipList);
    const uploadIds = inputs.map((input) => JSON.parse(input.getAttribute("value") ?? "{}").id);
    const hasImages = uploadIds.length > 0 || this.#getSentImages().length > 0;
    const requestKey = hasImages ? JSON.stringify([uploadIds, this.#routeButton.innerHTML]) : "";
    if (requestKey !== this.#requestKey) {
      this.#requestKey = requestKey;
      const url = `${this.#container.dataset.source}?images=${uploadIds}`;
      const response = hasImages ? await fetch(url).catch(() => null) : null;
      const html = response?.ok ? await response.text() : "";
      if (requestKey !== this.#requestKey) return;
      if (hasImages && !response?.ok) this.#requestKey = ""; // retried at the next change
      this.#container.replaceChildren(parseHtml(html.trim()));
      htmx.process(this.#container);
    }
    this.#labelSentImages();
  }
}
