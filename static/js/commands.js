// The commands of the Ctrl+K dialog. Each `[data-command]` element of the page is one: its label is
// the attribute's value or else its text, and running it clicks the element.
import { queryAll, queryOne } from "./dom.js";

const COMMAND_PREFIX = /^\s*[>＞》]/; // a Chinese input method types 》 for >
const MIN_QUERY_LENGTH = 2;
const MAX_COMMANDS_IN_SEARCH = 3;

/** @param {HTMLElement} element */
const getLabel = (element) => element.dataset.command || element.textContent.trim();

/** Return the commands by label. Of two with one label, the one in `main` is used. */
function getCommandsByLabel() {
  const elements = [...queryAll("main [data-command]"), ...queryAll("[data-command]")];
  return new Map([...Map.groupBy(elements, getLabel)].map(([label, [first]]) => [label, first]));
}

/**
 * Return the commands for `query`. With the prefix, each word may match anywhere in a label. Without
 * it, `query` is also a search, so only labels that start with it match. An exact match is first.
 * @param {string} query
 */
function findCommands(query) {
  const text = query.replace(COMMAND_PREFIX, "").trim().toLowerCase();
  const isExact = (/** @type {HTMLElement} */ command) => getLabel(command).toLowerCase() === text;
  const commands = [...getCommandsByLabel().values()]
    .sort((first, second) => Number(isExact(second)) - Number(isExact(first)));
  if (COMMAND_PREFIX.test(query)) {
    return commands.filter((command) =>
      text.split(/\s+/).every((word) => getLabel(command).toLowerCase().includes(word))
    );
  }
  if (text.length < MIN_QUERY_LENGTH) return [];
  return commands
    .filter((command) => getLabel(command).toLowerCase().startsWith(text))
    .slice(0, MAX_COMMANDS_IN_SEARCH);
}

/** @type {(command: HTMLElement, dialog: HTMLDialogElement) => HTMLElement} */
function createOption(command, dialog) {
  const option = Object.assign(document.createElement("div"), { className: "hit", role: "option" });
  option.append(getLabel(command));
  if (command.dataset.key) {
    option.append(
      Object.assign(document.createElement("kbd"), { textContent: command.dataset.key }),
    );
  }
  option.addEventListener("click", () => {
    dialog.close();
    // A live update may have replaced `command` since the list was built.
    getCommandsByLabel().get(getLabel(command))?.click();
  });
  return option;
}

export function bindCommands() {
  /** @type {HTMLDialogElement} */
  const dialog = queryOne("#switcher");
  /** @type {HTMLInputElement} */
  const input = queryOne("input", dialog);
  const list = queryOne("[data-commands]", dialog);

  function showCommands() {
    list.replaceChildren(...findCommands(input.value).map((item) => createOption(item, dialog)));
    dialog.classList.toggle("commands-only", COMMAND_PREFIX.test(input.value));
  }

  for (const type of ["input", "focus"]) input.addEventListener(type, showCommands);
  input.addEventListener("htmx:confirm", (event) => {
    if (COMMAND_PREFIX.test(input.value)) event.preventDefault();
  });
}
