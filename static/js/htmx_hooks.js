// Global hooks for forms and htmx requests: the CSRF token, and the display of failures.
import {
  clearInlineErrors,
  delegateEvent,
  findClosest,
  queryAll,
  showInlineError,
  showToast,
  subscribeToEvent,
} from "./dom.js";
import { getCsrfToken } from "./http.js";

/** Error statuses whose HTML response is the submitted form, with its errors and values. */
const FORM_ERROR_STATUSES = [400, 409, 413, 502];
/** The statuses with which a reverse proxy reports that Desk is down. */
const GATEWAY_STATUSES = [502, 503, 504];

/**
 * Show `message` beside the control that made a failed request, or in a toast if there is none.
 * @param {string | undefined} message
 * @param {{requestConfig: any, target: HTMLElement}} detail
 */
function showRequestError(message, { requestConfig: { elt, verb, triggeringEvent }, target }) {
  const control = triggeringEvent?.submitter ?? elt;
  const isAction = verb !== "get" || triggeringEvent?.type === "submit";
  // A toast would be behind the backdrop of a modal dialog.
  const dialog = findClosest(target, "dialog[open]");
  if (isAction && control.checkVisibility() && !control.matches(".icon-button:not(form *)")) {
    showInlineError(control, message);
  } else if (dialog?.firstElementChild) showInlineError(dialog.firstElementChild, message);
  else showToast(message);
}

/** @param {{xhr: XMLHttpRequest, isError: boolean, requestConfig: any, target: HTMLElement}} swap */
function handleErrorResponse(swap) {
  const { xhr } = swap, { failed: failureMessage, unreachable } = document.body.dataset;
  // Desk sets this header on every response. A proxy's error page must not replace the form.
  const isFromDesk = xhr.getResponseHeader("Content-Security-Policy") !== null;
  if (xhr.getResponseHeader("Content-Type")?.startsWith("text/plain")) {
    showRequestError(xhr.responseText, swap);
  } else if (isFromDesk && FORM_ERROR_STATUSES.includes(xhr.status)) {
    Object.assign(swap, { shouldSwap: true, isError: false });
  } else {
    showRequestError(GATEWAY_STATUSES.includes(xhr.status) ? unreachable : failureMessage, swap);
  }
}

/** @param {Event} event */
function ignoreDetachedResponse(event) {
  if (!/** @type {Element} */ (event.target).isConnected) event.preventDefault();
}

export function configureHtmx() {
  subscribeToEvent("htmx:configRequest", ({ headers, parameters }) => {
    headers["X-CSRFToken"] = getCsrfToken();
    delete parameters.csrfmiddlewaretoken; // it may be stale, and takes precedence over the header
  });
  // Signing in from another tab invalidates the token that a form was rendered with.
  delegateEvent(document, "submit", "form", (form) => {
    const tokenInput = form.querySelector("[name=csrfmiddlewaretoken]"), token = getCsrfToken();
    if (token) tokenInput?.setAttribute("value", token);
  });
  subscribeToEvent("htmx:sendError", (detail) => {
    if (!detail.requestConfig.triggeringEvent?.isTrusted) return;
    showRequestError(document.body.dataset.unreachable, detail);
  });
  subscribeToEvent("desk:toast", ({ text }) => showToast(text));
  subscribeToEvent("desk:download", ({ url }) => location.assign(url));
  subscribeToEvent("htmx:beforeSwap", (swap) => swap.isError && handleErrorResponse(swap));
  subscribeToEvent("htmx:beforeRequest", ({ requestConfig: { verb, triggeringEvent } }) => {
    if (verb !== "get" || triggeringEvent?.type === "submit") clearInlineErrors(document);
  });
  // A polling element can be replaced during its request. Its response is then out of date.
  delegateEvent(document, "htmx:beforeRequest", "[hx-trigger^=every]", (element) => {
    element.addEventListener("htmx:beforeOnLoad", ignoreDetachedResponse);
  });
  delegateEvent(document, "input", "form", (form) => clearInlineErrors(form.parentNode ?? form));
  subscribeToEvent("htmx:afterSettle", ({ xhr, target }) => {
    if (xhr?.status >= 400) {
      target.querySelector(".notice.error[role=alert]")?.scrollIntoView({ block: "nearest" });
    }
  });
  delegateEvent(document, "htmx:afterRequest", "form[data-clears]", (form, { detail }) => {
    if (detail.xhr.status !== 200) return;
    // Text that was typed during the request is kept.
    for (const input of /** @type {HTMLInputElement[]} */ (queryAll("input", form))) {
      if (input.value === detail.requestConfig.formData.get(input.name)) input.value = "";
    }
  });
}
