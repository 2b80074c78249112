import { findClosest, htmx, queryAll, queryOne } from "./dom.js";

/**
 * Return the attributes that bind the control of `action` to a row.
 * @param {string} action
 * @param {string} itemId the row's own item
 * @param {string} editableId the result of a tool call, else `itemId`
 * @returns {Record<string, string>}
 */
function getAttributes(action, itemId, editableId) {
  switch (action) {
    case "copy":
      return { "data-copy": `text/?${new URLSearchParams({ item: editableId })}` };
    case "edit":
      return { "data-edit": editableId };
    case "pin":
      return { "data-pin-item": editableId };
    case "request":
      return { href: `requests/find/?${new URLSearchParams({ item: itemId })}` };
    default:
      return { "hx-post": "editor/", "hx-vals": JSON.stringify({ item: itemId, action }) };
  }
}

/**
 * Replace each `[data-actions]` placeholder in `root` with the controls that it names.
 * @param {HTMLElement} root
 */
export function insertRowActions(root) {
  const { content } = /** @type {HTMLTemplateElement} */ (queryOne("#row-actions"));
  for (const placeholder of queryAll("[data-actions]", root)) {
    const parent = /** @type {HTMLElement} */ (placeholder.parentElement);
    const itemId = findClosest(parent, "[data-row]")?.dataset.row ?? "";
    const { actions = "", result: editableId = itemId } = placeholder.dataset;
    const controls = actions.split(" ").map((action) => {
      const control = document.importNode(queryOne(`[data-action="${action}"]`, content), true);
      for (const [name, value] of Object.entries(getAttributes(action, itemId, editableId))) {
        control.setAttribute(name, value);
      }
      return control;
    });
    placeholder.replaceWith(...controls);
    htmx.process(parent);
  }
}
