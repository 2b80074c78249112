// Tracks plan mode for Desk's gate, and reports whether a goal will start its next round.

export function installPlanning(ctx, getRootSessionId, notifyPython) {
  const planModes = new WeakMap(); // session -> `active` of its last `plan/mode` event
  const pendingGates = new Set(); // {rootId, controller} of each request sent outside plan mode

  /** Read the log, because a preset can hide DSH's plan mode service from `ctx`. */
  function isPlanMode(session) {
    if (!planModes.has(session)) {
      let seq = session.seq - 1;
      while (seq >= 0 && session.eventAt(seq).type !== "plan/mode") seq--;
      planModes.set(session, seq >= 0 && session.eventAt(seq).data.active === true);
    }
    return planModes.get(session);
  }

  ctx.on("session/event", (session, { type, data }) => {
    if (type !== "plan/mode") return;
    planModes.set(session, data.active === true);
    for (const { rootId, controller } of pendingGates) {
      if (data.active && rootId === session.id) controller.abort();
    }
  });

  ctx.on("goal/activation-changed", ({ sessionId, goal }) => {
    const session = ctx.agents.get(sessionId)?.session;
    if (session) notifyPython("bridge.goal", session, { isArmed: goal?.activation === "armed" });
  });

  return {
    /**
     * Return `sendRequest(isPlanMode, signal)`, with the mode of the root session of `agent`.
     * A request that is pending when plan mode starts is withdrawn and sent again.
     */
    async sendGateRequest(agent, signal, sendRequest) {
      const rootId = getRootSessionId(agent.session);
      const rootSession = ctx.agents.get(rootId)?.session ?? agent.session;
      if (isPlanMode(rootSession)) return sendRequest(true, signal);
      const controller = new AbortController(), gate = { rootId, controller };
      pendingGates.add(gate);
      try {
        const signals = signal ? [signal, controller.signal] : [controller.signal];
        const verdict = await sendRequest(false, AbortSignal.any(signals));
        if (!controller.signal.aborted) return verdict;
      } catch (error) {
        if (signal?.aborted || !controller.signal.aborted) throw error;
      } finally {
        pendingGates.delete(gate);
      }
      return sendRequest(true, signal);
    },

    /**
     * Log the mode that the successful command `line` selected. During a turn, DSH would hold it
     * in memory until the next step, and lose it if the session closed first.
     */
    commitPlanMode(session, line) {
      const match = /^\/plan(\s.*)?$/s.exec(line);
      const active = match?.[1]?.trim() !== "off";
      if (match && active !== isPlanMode(session)) session.append("plan/mode", { active });
    },
  };
}
