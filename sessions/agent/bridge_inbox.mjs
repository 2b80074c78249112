// Resets a session's inbox when Desk opens the session.

/** Return the notice of a plan mode change that was queued, and that no model request has held. */
function findPlanModeNotice(session) {
  for (let seq = session.seq - 1; seq >= 0; seq--) {
    const { type, data } = session.eventAt(seq);
    // A reply that a context edit copied has an empty `stream`.
    if (type === "assistant/message" && data.stream?.length > 0) return;
    if (type === "plan/mode" || type === "user/message" && data.source.kind === "plan-mode") return;
    const notice = type === "agent/inbox/spliced" &&
      data.inserted.find(({ source }) => source.kind === "plan-mode");
    if (notice) return notice;
  }
}

/**
 * Clear the inbox of `agent` except for DSH's notices, which start no turn. Desk has stored the
 * queued prompts, and sends them only on the user's request.
 */
export function resetInbox(agent) {
  const notices = agent.inbox.nextStep.filter(({ source }) => source.form === "notice");
  const planModeNotice = findPlanModeNotice(agent.session); // closing a session discards it
  if (planModeNotice && !notices.some(({ id }) => id === planModeNotice.id)) {
    notices.push(planModeNotice);
  }
  agent.inbox.clear();
  for (const notice of notices) agent.inject(notice);
}
