// Keyboard control of search results: arrow keys select a hit, and Enter opens it.
import {
  delegateEvent,
  getAdjacentOption,
  isImeEvent,
  queryAll,
  queryOne,
  subscribeToEvent,
} from "./dom.js";

/**
 * The query whose results each input displays.
 * @type {WeakMap<HTMLInputElement, string>}
 */
const displayedQueries = new WeakMap();
/**
 * The inputs in which Enter was pressed before the results of their value arrived.
 * @type {WeakSet<HTMLInputElement>}
 */
const pendingInputs = new WeakSet();

/** @param {HTMLInputElement} input */
const getCommands = (input) => queryAll("[data-commands] .hit", input.closest("dialog") ?? input);

/** @param {HTMLInputElement} input */
const isSearching = (input) => !input.closest(".commands-only");

/** @param {HTMLInputElement} input */
const getHits = (input) => [
  ...getCommands(input),
  ...isSearching(input) ? queryAll(`#${input.dataset.steers} .hit`) : [],
];

/** @param {HTMLInputElement} input */
const hasCurrentResults = (input) =>
  (displayedQueries.get(input) ?? input.defaultValue) === input.value;

/** @type {(input: HTMLInputElement, event: KeyboardEvent) => void} */
function handleKeydown(input, event) {
  if (isImeEvent(event) || !["ArrowDown", "ArrowUp", "Enter"].includes(event.key)) return;
  const needsResults = isSearching(input) && !getCommands(input).length;
  if (event.key === "Enter" && needsResults && !hasCurrentResults(input)) {
    event.preventDefault();
    pendingInputs.add(input);
    return;
  }
  const hits = getHits(input), currentIndex = hits.findIndex((hit) => hit.matches(".current"));
  if (hits.length || !isSearching(input)) event.preventDefault();
  if (!hits.length) return;
  if (event.key === "Enter") return hits[Math.max(currentIndex, 0)].click();
  const nextHit = getAdjacentOption(hits, currentIndex, event.key);
  hits[currentIndex]?.classList.remove("current");
  nextHit?.classList.add("current");
  nextHit?.scrollIntoView({ block: "nearest" });
}

/** @type {(input: HTMLInputElement, request: {successful?: boolean, requestConfig: any}) => void} */
function handleResponse(input, { successful, requestConfig }) {
  const query = requestConfig.formData.get(input.name);
  if (successful) displayedQueries.set(input, query);
  if (!successful || query !== input.value || !pendingInputs.delete(input)) return;
  if (input.checkVisibility()) getHits(input)[0]?.click();
}

export function bindSearchBoxes() {
  const asInput = (/** @type {Element} */ element) => /** @type {HTMLInputElement} */ (element);
  delegateEvent(document, "keydown", "[data-steers]", (input, event) => {
    handleKeydown(asInput(input), event);
  });
  for (const type of ["input", "focusout"]) {
    delegateEvent(document, type, "[data-steers]", (input) => pendingInputs.delete(asInput(input)));
  }
  // The source of the request is the input, or any element around it.
  subscribeToEvent("htmx:afterRequest", (request) => {
    const input = queryOne(`[data-steers="${CSS.escape(request.target?.id ?? "")}"]`);
    if (input && request.requestConfig.elt.contains(input)) handleResponse(asInput(input), request);
  });
}
