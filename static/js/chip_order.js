// Reorders the composer's chips by dragging, or with Alt and an arrow key.
import { delegateEvent, findClosest, queryAll, queryOne } from "./dom.js";

/** @import { PopoverElement } from "./popover.js" */

const DRAG_THRESHOLD_PX = 5;
/** @type {Record<string, number>} */
const STEP_BY_KEY = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 };

/**
 * A chip moves among those of its type, because quotes, snapshots and attachments each have a fixed
 * part of the request. Chips get no class or style here: drafts are compared by their HTML.
 */
export class ChipOrder {
  #chipList;
  #saveOrder;
  /** @type {{chip: HTMLElement, x: number, y: number, nextSibling: Element | null} | null} */
  #drag = null;

  /**
   * @param {HTMLElement} chipList
   * @param {() => void} saveOrder
   */
  constructor(chipList, saveOrder) {
    this.#chipList = chipList;
    this.#saveOrder = saveOrder;
  }

  start() {
    const chipList = this.#chipList;
    delegateEvent(chipList, "keydown", "[data-chip]", (chip, event) => {
      if (!event.altKey || !STEP_BY_KEY[event.key]) return;
      event.preventDefault(); // Alt+Left is also the browser's Back
      const peers = this.#getPeers(chip);
      const target = peers[peers.indexOf(chip) + STEP_BY_KEY[event.key]];
      if (!target) return;
      this.#moveChip(chip, target);
      this.#finishMove(chip);
    });
    delegateEvent(chipList, "pointerdown", "[data-chip]", (chip, event) => {
      if (event.button || findClosest(event.target, "button")) return;
      this.#drag = {
        chip,
        x: event.clientX,
        y: event.clientY,
        nextSibling: chip.nextElementSibling,
      };
    });
    chipList.addEventListener("dragstart", (event) => event.preventDefault()); // of a chip's link
    document.addEventListener("pointermove", (event) => this.#continueDrag(event));
    document.addEventListener("pointerup", () => this.#endDrag(true));
    document.addEventListener("pointercancel", () => this.#endDrag(false));
    document.addEventListener("keydown", ({ key }) => key === "Escape" && this.#endDrag(false));
  }

  /** @param {HTMLElement} chip */
  #getPeers(chip) {
    return queryAll(`[data-chip="${chip.dataset.chip}"]`, this.#chipList);
  }

  /**
   * Move `chip` to the index of `target`, and keep the focus.
   * @type {(chip: HTMLElement, target: HTMLElement) => void}
   */
  #moveChip(chip, target) {
    const { activeElement } = document;
    if (chip.compareDocumentPosition(target) & Node.DOCUMENT_POSITION_FOLLOWING) target.after(chip);
    else target.before(chip);
    if (activeElement instanceof HTMLElement) activeElement.focus({ preventScroll: true });
  }

  /** @param {HTMLElement} chip */
  #finishMove(chip) {
    const peers = this.#getPeers(chip), status = queryOne("#chip-order-status");
    status.textContent = (status.dataset.template ?? "")
      .replace("{index}", `${peers.indexOf(chip) + 1}`).replace("{count}", `${peers.length}`);
    this.#saveOrder();
  }

  /** @param {PointerEvent} event */
  #continueDrag({ clientX, clientY, pointerId }) {
    if (!this.#drag?.chip.isConnected) return;
    const { chip, x, y } = this.#drag, chipList = this.#chipList;
    if (!chipList.matches(".dragging")) {
      if (Math.hypot(clientX - x, clientY - y) < DRAG_THRESHOLD_PX) return;
      chipList.classList.add("dragging");
      chipList.setPointerCapture(pointerId); // the final click then misses the chip's link
      queryOne("a, [tabindex]", chip).focus({ preventScroll: true });
    }
    const peers = this.#getPeers(chip);
    const target = findClosest(document.elementFromPoint(clientX, clientY), "[data-chip]");
    if (target && target !== chip && peers.includes(target)) {
      // Next to a wider chip, wait until the pointer would be over `chip`, or the two would flicker.
      const from = chip.getBoundingClientRect(), to = target.getBoundingClientRect();
      const distance = from.left < to.left ? to.right - clientX : clientX - to.left;
      const isAdjacent = Math.abs(peers.indexOf(chip) - peers.indexOf(target)) === 1;
      if (
        !isAdjacent || from.top !== to.top || distance <= Math.max(from.width, to.width / 2 + 1)
      ) {
        this.#moveChip(chip, target);
      }
    }
    /** @type {PopoverElement} */ (queryOne("desk-popover")).hide();
  }

  /** @param {boolean} isDropped false restores the chip's position */
  #endDrag(isDropped) {
    const drag = this.#drag, chipList = this.#chipList;
    this.#drag = null;
    if (!drag || !chipList.matches(".dragging")) return;
    chipList.classList.remove("dragging");
    const { chip, nextSibling } = drag;
    if (!chip.isConnected) return;
    if (!isDropped) chipList.insertBefore(chip, nextSibling?.isConnected ? nextSibling : null);
    this.#finishMove(chip);
  }
}
