import { parseHtml, queryAll } from "./dom.js";

/** Marks the rows that have a staged change. */
export class StagedMarks {
  #rowList;
  #url;
  /** @type {Map<string, HTMLElement>} */
  #badgesByItemId = new Map();
  #latestRequestNumber = 0;

  /**
   * @param {HTMLElement} rowList
   * @param {string} sessionUrl
   */
  constructor(rowList, sessionUrl) {
    this.#rowList = rowList;
    this.#url = `${sessionUrl}rows/staged/`;
  }

  async fetchMarks() {
    const requestNumber = ++this.#latestRequestNumber;
    const html = await fetch(this.#url).then((response) => response.ok ? response.text() : null)
      .catch(() => null);
    if (html === null || requestNumber !== this.#latestRequestNumber) return;
    this.#badgesByItemId.clear();
    for (const badge of queryAll("[data-item-ids]", parseHtml(html))) {
      for (const itemId of badge.dataset.itemIds?.match(/\S+/g) ?? []) {
        this.#badgesByItemId.set(itemId, badge);
      }
      delete badge.dataset.itemIds;
    }
    this.updateRows();
  }

  /** Call this after rows are inserted or replaced. */
  updateRows() {
    for (const mark of queryAll(".staged-mark", this.#rowList)) mark.remove();
    if (!this.#badgesByItemId.size) return;
    for (const item of queryAll("[data-item]", this.#rowList)) {
      const badge = this.#badgesByItemId.get(item.dataset.item ?? "");
      const row = badge && item.closest("[data-row]");
      if (!badge || !row) continue;
      const groupId = row.getAttribute("data-group");
      const groupRow = groupId &&
        this.#rowList.querySelector(`[data-row="${CSS.escape(groupId)}"]`);
      const containers = [
        row.querySelector(".message > .actions, .step > summary > .badges"),
        groupRow ? groupRow.querySelector(".group-toggle > .badges") : null,
      ];
      for (const container of containers) {
        if (!container?.querySelector(".staged-mark")) container?.prepend(badge.cloneNode(true));
      }
    }
  }
}
