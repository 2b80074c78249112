import { delegateEvent, findClosest, queryAll } from "./dom.js";

/** Expands and collapses groups of rows. A group's rows are siblings with the same `data-group`. */
export class RowGroups {
  #rowList;
  /** @type {Set<string>} */
  #expandedIds = new Set();

  /** @param {HTMLElement} rowList */
  constructor(rowList) {
    this.#rowList = rowList;
    delegateEvent(rowList, "click", ".group-toggle", (toggle) => {
      const groupId = findClosest(toggle, "[data-group]")?.dataset.group ?? "";
      if (!this.#expandedIds.delete(groupId)) this.#expandedIds.add(groupId);
      this.updateRows();
    });
  }

  /** @param {HTMLElement} row Its group, if it has one, is expanded. */
  revealRow({ dataset: { group: groupId } }) {
    if (!groupId) return;
    this.#expandedIds.add(groupId);
    this.updateRows();
  }

  /** @param {boolean} isExpanded */
  setAllExpanded(isExpanded) {
    const rows = isExpanded ? queryAll(":scope > [data-group]", this.#rowList) : [];
    this.#expandedIds = new Set(rows.map((row) => row.dataset.group ?? ""));
    this.updateRows();
  }

  /** Apply each group's state to its rows. Call it after rows are inserted or replaced. */
  updateRows() {
    for (const row of queryAll(":scope > [data-group]", this.#rowList)) {
      const isExpanded = this.#expandedIds.has(row.dataset.group ?? "");
      row.toggleAttribute("data-expanded", isExpanded);
      row.querySelector(".group-toggle")?.setAttribute("aria-expanded", `${isExpanded}`);
    }
  }
}
