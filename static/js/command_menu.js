import {
  delegateEvent,
  getAdjacentOption,
  isImeEvent,
  parseHtml,
  queryAll,
  queryOne,
  showToast,
} from "./dom.js";
import { fetchText } from "./http.js";

/** @import { ComposerFields } from "./composer_fields.js" */

// A Chinese input method types ／ or 、 for the slash key.
const COMMAND_PATTERN = /^\s*[/／、](\S*)/;
const NON_ASCII_PATTERN = /\P{ASCII}/u;

/** @param {HTMLElement} option */
const getName = (option) => option.dataset.name ?? "";

/**
 * Return the element that the page command `option` clicks, if this page has it.
 * @param {HTMLElement} option
 */
const findControl = ({ dataset }) => dataset.control ? queryOne(dataset.control) : null;

/**
 * Return the options that match `query`: the exact name, then prefixes, then other matches.
 * @type {(options: HTMLElement[], query: string) => HTMLElement[]}
 */
function filterOptions(options, query) {
  // Built-in names are English, so a query in another script also searches the descriptions.
  const searchesDescriptions = NON_ASCII_PATTERN.test(query);
  const availableOptions = options.filter((option) =>
    option.dataset.kind !== "page" || findControl(option)
  );
  return [
    ...new Set([
      ...availableOptions.filter((option) => getName(option) === query),
      ...availableOptions.filter((option) => getName(option).startsWith(query)),
      ...availableOptions.filter((option) =>
        getName(option).includes(query) || searchesDescriptions && option.title.includes(query)
      ),
    ]),
  ];
}

/** The menu of commands, saved prompts and skills that opens when a message starts with `/`. */
export class CommandMenu {
  #fields;
  #url;
  #requestSend;
  #listbox;
  #noticeContainer;
  /** @type {HTMLElement[]} */
  #options = [];
  /** @type {Promise<unknown> | null} */
  #firstLoad = null;
  #hasSkills = false;
  #isLoadingSkills = false;
  /** The query that the options are filtered by, or null while the menu is closed. */
  #query = /** @type {string | null} */ (null);

  /**
   * @param {ComposerFields} fields
   * @param {string} sessionUrl
   * @param {() => void} requestSend
   */
  constructor(fields, sessionUrl, requestSend) {
    this.#fields = fields;
    this.#url = `${sessionUrl}commands/`;
    this.#requestSend = requestSend;
    this.#listbox = queryOne("#command-menu", fields.form);
    this.#noticeContainer = queryOne("#send-error", fields.form);
  }

  start() {
    const { textarea, form } = this.#fields;
    textarea.addEventListener("focus", () => this.#loadOnce());
    textarea.addEventListener("input", () => this.#handleInput());
    textarea.addEventListener("keydown", (event) => this.#handleKey(event));
    for (const type of ["blur", "click"]) textarea.addEventListener(type, () => this.hide());
    this.#listbox.addEventListener("mousedown", (event) => event.preventDefault()); // keep the focus
    delegateEvent(this.#listbox, "click", "[role=option]", (option) => this.#runOption(option));
    delegateEvent(form, "click", "[data-suggestion]", ({ dataset }) => {
      this.#replaceName(`${dataset.suggestion} `, Number(dataset.replacedLength));
    });
    if (document.activeElement !== textarea) return;
    this.#loadOnce();
    if (textarea.value !== textarea.defaultValue) this.#handleInput(); // typed before this loaded
  }

  /** Whether the text starts with a slash. */
  get hasCommandSyntax() {
    return COMMAND_PATTERN.test(this.#fields.textarea.value);
  }

  hide() {
    this.#query = null;
    this.#listbox.hidden = true;
    this.#listbox.replaceChildren();
    for (const name of ["aria-controls", "aria-activedescendant"]) {
      this.#fields.textarea.removeAttribute(name);
    }
  }

  /**
   * If `text`, which the composer starts with, names a control, remove it and click the control.
   * @param {string} text
   * @returns {Promise<"done" | "no-turn" | "other">} "no-turn" for a command that the server runs
   *   without a model request
   */
  async runPageCommand(text) {
    await this.#loadOnce();
    const match = COMMAND_PATTERN.exec(text);
    const option = this.#options.find((each) => getName(each) === match?.[1]);
    if (!match || !option) return "other";
    const isBare = !text.slice(match[0].length).trim(), control = findControl(option);
    if (isBare && control) {
      if (this.#fields.textarea.value.startsWith(text)) {
        this.#fields.replaceText(0, text.length, "");
      }
      control.click();
      return "done";
    }
    const { kind } = option.dataset;
    const isWithoutTurn = kind === "desk" && match[1] !== "compact" || kind === "runtime" && isBare;
    return isWithoutTurn ? "no-turn" : "other";
  }

  /**
   * Show the result of a command: in a toast, or above the composer if it has several lines.
   * @param {string} text
   */
  showResult(text) {
    if (!text.includes("\n")) return showToast(text);
    const notice = Object.assign(document.createElement("p"), {
      className: "notice success command-result",
      role: "status",
      textContent: text,
    });
    notice.dataset.commandNotice = "";
    this.#noticeContainer.replaceChildren(notice);
  }

  /** Load the options that need no runtime, so that the menu opens without a request. */
  #loadOnce() {
    return this.#firstLoad ??= this.#loadOptions(false).catch(() => this.#firstLoad = null);
  }

  /** @param {boolean} includesSkills */
  async #loadOptions(includesSkills) {
    const html = await fetchText(includesSkills ? `${this.#url}?skills=1` : this.#url);
    if (this.#hasSkills && !includesSkills) return;
    this.#hasSkills = includesSkills;
    this.#options = queryAll("[role=option]", parseHtml(html));
    this.#renderOptions();
  }

  /** Reload all options, since a skill or a prompt may be new. A runtime may have to start first. */
  async #refreshOptions() {
    if (this.#isLoadingSkills) return;
    this.#isLoadingSkills = true;
    await this.#loadOptions(true).catch(() => {}); // sending reports an unreachable server
    this.#isLoadingSkills = false;
    this.#renderOptions();
  }

  #handleInput() {
    queryOne("[data-command-notice]", this.#noticeContainer)?.remove();
    const { value, selectionEnd } = this.#fields.textarea, match = COMMAND_PATTERN.exec(value);
    if (this.#fields.isReplacing || match?.[0].length !== selectionEnd) return this.hide();
    if (this.#query === null) {
      this.#loadOnce();
      this.#refreshOptions();
    }
    this.#query = match[1].toLowerCase();
    this.#listbox.replaceChildren(); // a new query also resets the selection
    this.#renderOptions();
  }

  #getSelectedOption() {
    return queryOne("[aria-selected=true]", this.#listbox);
  }

  #renderOptions() {
    const query = this.#query, listbox = this.#listbox;
    if (query === null) return;
    const selectedId = this.#getSelectedOption()?.id, options = filterOptions(this.#options, query);
    listbox.replaceChildren(...options);
    if (this.#isLoadingSkills && !this.#hasSkills && !/[/\\]/.test(query)) {
      /** @type {HTMLTemplateElement} */
      const progress = queryOne("#command-progress", this.#fields.form);
      listbox.append(progress.content.cloneNode(true));
    }
    listbox.hidden = !listbox.firstElementChild;
    // Only a prefix is preselected, so that Enter after a path such as /port sends the path.
    this.#selectOption(
      options.find(({ id }) => id === selectedId) ??
        options.find((option) => getName(option).startsWith(query)),
    );
  }

  /** @param {HTMLElement | undefined} selectedOption */
  #selectOption(selectedOption) {
    const { textarea } = this.#fields;
    for (const option of this.#options) option.ariaSelected = `${option === selectedOption}`;
    textarea.setAttribute("aria-controls", this.#listbox.id);
    textarea.setAttribute("aria-activedescendant", selectedOption?.id ?? "");
    selectedOption?.scrollIntoView({ block: "nearest" });
  }

  /**
   * Replace the slash and the first `nameLength` characters after it with `text`.
   * @type {(text: string, nameLength?: number) => void}
   */
  #replaceName(text, nameLength = Infinity) {
    const { textarea } = this.#fields;
    if (this.#fields.isComposing) textarea.blur(); // this commits the composition
    const match = COMMAND_PATTERN.exec(textarea.value);
    if (!match) return;
    let end = match[0].length - Math.max(0, match[1].length - nameLength);
    if (text.endsWith(" ") && textarea.value[end] === " ") end++;
    textarea.focus();
    this.#fields.replaceText(0, end, text);
  }

  /**
   * Insert the text of a saved prompt, or else complete the name.
   * @param {HTMLElement} option
   */
  #completeOption(option) {
    this.#replaceName(option.dataset.text ?? `/${getName(option)} `);
  }

  /**
   * Complete `option`, and send it if it needs no arguments and nothing follows it.
   * @param {HTMLElement} option
   */
  #runOption(option) {
    const { kind } = option.dataset;
    const takesArguments = kind === "skill" || kind === "prompt" ||
      queryOne(".command-hint", option);
    this.#completeOption(option);
    if (!takesArguments && this.#fields.textarea.value === `/${getName(option)} `) {
      this.#requestSend();
    }
  }

  /** @param {KeyboardEvent} event */
  #handleKey(event) {
    if (this.#listbox.hidden || isImeEvent(event) || event.shiftKey || event.altKey) return;
    const { key } = event, options = queryAll("[role=option]", this.#listbox);
    const selectedOption = this.#getSelectedOption();
    if (key === "ArrowDown" || key === "ArrowUp") {
      this.#selectOption(getAdjacentOption(options, options.indexOf(selectedOption), key));
    } else if (key === "Escape") this.hide();
    else if (key === "Tab" && options.length) this.#completeOption(selectedOption ?? options[0]);
    else if (key === "Enter" && selectedOption && !this.#isTypedInFull(selectedOption)) {
      this.#runOption(selectedOption);
    } else return;
    event.preventDefault();
  }

  /**
   * Return whether Enter should send the text as it is. A saved prompt is always shown first.
   * @param {HTMLElement} option
   */
  #isTypedInFull(option) {
    const typedName = COMMAND_PATTERN.exec(this.#fields.textarea.value)?.[1];
    return typedName === getName(option) && option.dataset.kind !== "prompt";
  }
}
