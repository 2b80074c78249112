// Tells Python when a turn or a tool call starts and ends, so that it can capture the workspace.
// A tool waits for the capture, and the model's request does not.

export function installCheckpoints(ctx, getRootSessionId, sendPythonRequest) {
  const turnPromises = new Map(); // root session id -> promise of its latest turn notification
  const isRoot = (session) => getRootSessionId(session) === session.id;

  // It fails only if the run has closed, and Python reports its own errors to the user.
  const sendPhase = (phase, agent, params) =>
    sendPythonRequest(`bridge/checkpoint/${phase}`, agent, params).catch(() => {});

  /** Python handles each request in its own thread, so these are sent one after another. */
  function enqueueTurnPhase(phase, agent, params) {
    const { id } = agent.session;
    const promise = Promise.resolve(turnPromises.get(id))
      .then(() => sendPhase(phase, agent, params))
      .then(() => turnPromises.get(id) === promise && turnPromises.delete(id));
    turnPromises.set(id, promise);
  }

  /** Resolve when `promise` does, or reject as soon as `signal` is aborted. */
  async function waitUnlessAborted(promise, signal) {
    signal.throwIfAborted();
    const { promise: abortPromise, reject } = Promise.withResolvers();
    const handleAbort = () => reject(signal.reason);
    signal.addEventListener("abort", handleAbort);
    try {
      await Promise.race([promise, abortPromise]);
    } finally {
      signal.removeEventListener("abort", handleAbort);
    }
  }

  ctx.on("agent/pre-step", ({ agent, messages, step }, next) => {
    const message = messages.find(({ source }) => source.kind === "user") ?? messages[0];
    if (step === 1 && message && isRoot(agent.session)) {
      const cwd = ctx.workingDirectory.get(agent.session);
      const args = { messageId: message.id, initialCwd: agent.session.header.cwd ?? cwd };
      enqueueTurnPhase("startTurn", agent, { cwd, args });
    }
    return next();
  }, { prepend: true });

  ctx.on("session/event", (session, { type }) => {
    const agent = type === "turn/end" && isRoot(session) && ctx.agents.get(session.id);
    if (agent) enqueueTurnPhase("endTurn", agent);
  });

  ctx.on("tools/execute", async ({ agent, callId, name, arguments: args, signal }, next) => {
    if (!agent) return next();
    const startPromise = Promise.resolve(turnPromises.get(getRootSessionId(agent.session)))
      .then(() =>
        sendPhase("startCall", agent, { callId, name, args: { command: args?.command } })
      );
    const endCall = () => sendPhase("endCall", agent, { callId });
    try {
      await waitUnlessAborted(startPromise, signal);
    } catch (error) {
      startPromise.then(endCall);
      throw error;
    }
    try {
      return await next();
    } finally {
      await endCall();
    }
  }, { prepend: true });

  async function captureTarget({ targetKey }, { agent, callId }, next) {
    if (agent) await sendPhase("startWrite", agent, { callId, args: { path: targetKey } });
    return next();
  }

  ctx.on("fs/edit-intent", captureTarget, { prepend: true });
  ctx.on("fs/write-intent", captureTarget, { prepend: true });
}
