// Positioning and keyboard control of the popover menus that a `popovertarget` button opens.
import {
  delegateEvent,
  findClosest,
  getAdjacentOption,
  queryAll,
  queryOne,
  showPopoverAt,
} from "./dom.js";

const MENU_SELECTOR = "[role=menu][popover]:not([popover=manual])";

/** @param {HTMLElement} menu */
const getMenuItems = (menu) =>
  queryAll("[role=menuitem]:not(:disabled)", menu).filter((item) => item.checkVisibility());

/** @type {(button: HTMLElement, event: MouseEvent) => void} */
function openMenu(button, event) {
  const menu = /** @type {HTMLButtonElement} */ (button).popoverTargetElement;
  if (!(menu instanceof HTMLElement) || !menu.matches(`${MENU_SELECTOR}:not(:popover-open)`)) {
    return;
  }
  event.preventDefault();
  showPopoverAt(menu, button.getBoundingClientRect(), true);
  getMenuItems(menu)[0]?.focus();
}

/** @type {(menu: HTMLElement, event: KeyboardEvent) => void} */
function handleKeydown(menu, event) {
  const items = getMenuItems(menu), { key } = event;
  const currentIndex = items.findIndex((item) => item === event.target);
  if (key === "Tab") return menu.hidePopover();
  if (key === "Escape") menu.hidePopover();
  else if (key === "Home" || key === "End") items.at(key === "Home" ? 0 : -1)?.focus();
  else if (key === "ArrowDown" || key === "ArrowUp") {
    getAdjacentOption(items, currentIndex, key)?.focus();
  } else return;
  event.preventDefault();
}

export function bindMenus() {
  delegateEvent(document, "click", "[popovertarget]", openMenu);
  delegateEvent(document.body, "keydown", MENU_SELECTOR, handleKeydown);
  delegateEvent(document, "click", "[role=menuitem]", (item) => {
    const menu = findClosest(item, `${MENU_SELECTOR}:popover-open`);
    menu?.hidePopover();
    if (menu) queryOne(`[popovertarget="${CSS.escape(menu.id)}"]`)?.focus();
  });
}
