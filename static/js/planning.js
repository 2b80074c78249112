import { delegateEvent, htmx, queryAll, queryOne, subscribeToEvent } from "./dom.js";

/** `<desk-planning>`: keeps plan mode, the goal and the to-do list above the composer current. */
class PlanningElement extends HTMLElement {
  /**
   * The HTML of each panel as the server rendered it, by id.
   * @type {Map<string, string>}
   */
  #sourceHtmlById = new Map();
  /**
   * The user's choice for the to-do list. On a phone it starts collapsed, to leave room to read.
   * @type {boolean | undefined}
   */
  #isTodoListOpen = matchMedia("(width < 30rem)").matches ? false : undefined;

  connectedCallback() {
    for (const panel of queryAll("#planning-state > *", this)) {
      this.#sourceHtmlById.set(panel.id, panel.outerHTML);
    }
    subscribeToEvent("desk:changes", (changes) => {
      this.#mergeState(queryOne("#planning-state", changes));
    });
    delegateEvent(this, "click", "#todo-summary", () => {
      this.#isTodoListOpen = !queryOne("#todo-list", this).hasAttribute("open");
    });
    delegateEvent(document, "htmx:configRequest", "#plan-toggle", (toggle, { detail }) => {
      detail.parameters.mode = toggle.ariaPressed === "true" ? "off" : "on";
    });
    this.#bindGoalDialog();
    this.#restoreTodoList();
  }

  #bindGoalDialog() {
    /** @type {HTMLDialogElement} */
    const dialog = queryOne("#goal-dialog", this);
    /** @type {HTMLTextAreaElement} */
    const textarea = queryOne("textarea", dialog);
    delegateEvent(this, "click", "#goal-edit", () => {
      textarea.value = queryOne("#goal-objective", this).textContent ?? "";
      dialog.showModal();
    });
    delegateEvent(dialog, "click", "[data-cancel]", () => dialog.close());
    subscribeToEvent(
      "htmx:afterRequest",
      ({ xhr }) => xhr.status === 204 && dialog.close(),
      dialog,
    );
    // The button that opened the dialog is replaced at each round.
    dialog.addEventListener("close", () => queryOne("#goal-edit", this)?.focus());
  }

  /** @param {HTMLElement} newState */
  #mergeState(newState) {
    const { planMode } = newState.dataset;
    queryOne("#planning-state", this).dataset.planMode = planMode;
    queryOne("#plan-toggle")?.setAttribute("aria-pressed", `${planMode === "on"}`);
    for (const panel of [...newState.children]) {
      if (panel.outerHTML !== this.#sourceHtmlById.get(panel.id)) this.#replacePanel(panel);
    }
  }

  /** @param {Element} panel */
  #replacePanel(panel) {
    const oldPanel = queryOne(`#${panel.id}`, this);
    const focusedId = oldPanel.contains(document.activeElement) && document.activeElement?.id;
    this.#sourceHtmlById.set(panel.id, panel.outerHTML);
    oldPanel.replaceWith(panel);
    htmx.process(panel);
    if (panel.id === "todo-list") this.#restoreTodoList();
    if (focusedId) (document.getElementById(focusedId) ?? queryOne("[data-composer]")).focus();
  }

  /** Apply `#isTodoListOpen`, and scroll to the active task. */
  #restoreTodoList() {
    const list = queryOne("#todo-list", this);
    if (list instanceof HTMLDetailsElement) list.open = this.#isTodoListOpen ?? list.open;
    const todo = queryOne("[data-todo-status=in_progress]", this) ??
      queryOne("[data-todo-status=pending]", this);
    if (todo) queryOne("#todo-items", this).scrollTop = todo.offsetTop - todo.offsetHeight;
  }
}

customElements.define("desk-planning", PlanningElement);
