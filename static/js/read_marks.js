// Tells the server which turns of the open session the user has seen.
import { subscribeToEvent } from "./dom.js";
import { postForm, TaskQueue } from "./http.js";

const REPORT_DELAY_MS = 300;

/** @param {string} url */
export function reportViews(url) {
  const requests = new TaskQueue();
  let isReported = false, timer = 0;

  function scheduleReport() {
    timer ||= setTimeout(() => {
      timer = 0;
      if (isReported || document.hidden) return;
      isReported = true;
      requests.enqueue(() => postForm(url, new URLSearchParams()));
    }, REPORT_DELAY_MS);
  }

  // A turn can end without a change to the log's items, so the status is observed too.
  for (const type of ["desk:log-changed", "desk:status"]) {
    subscribeToEvent(type, () => {
      isReported = false;
      scheduleReport();
    });
  }
  document.addEventListener("visibilitychange", scheduleReport);
  scheduleReport();
}
