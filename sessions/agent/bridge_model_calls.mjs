// Model calls outside a session: nothing is logged, no lock is taken, and no tool runs.
// Python starts a call, then reads its output by long polling.

/** Return the index in `events` of the reply of `step` in `turn`. Migration can change its seq. */
function findReplyIndex(events, { turn, step }) {
  const index = events.findIndex(({ type, data }) =>
    type === "assistant/message" && data.turn === turn && data.step === step
  );
  if (index < 0) throw new Error(`the log has no reply in turn ${turn}, step ${step}`);
  return index;
}

export async function createModelCallMethods(ctx, importPackage) {
  const { BlockAssembler } = await importPackage("dsh-llm");
  const { Session } = await importPackage("dsh-session");
  const calls = new Map(); // call id -> {controller, deltas, finished, result, wakeReader}

  async function readEventsBeforeReply(sessionId, reply) {
    const handle = await ctx.sessionPersistence.open(sessionId, "read");
    try {
      const { events } = await handle.read(0);
      return events.slice(0, findReplyIndex(events, reply));
    } finally {
      await handle.close();
    }
  }

  /** Derive a request as the agent does: from the log up to `reply`, if given, then `events`. */
  async function deriveRequest({ sessionId, reply, events }) {
    const storedEvents = reply ? await readEventsBeforeReply(sessionId, reply) : [];
    const session = Session.create(
      sessionId,
      [...storedEvents, ...events],
      undefined,
      undefined,
      ctx.sessions.messageProjections,
    );
    const { config, tools } = session.requestHeader() ?? {};
    return {
      config,
      tools,
      toolHistory: session.toolHistory(),
      messages: session.deriveMessages(),
    };
  }

  async function buildRequest({ route, history, messages, tools, maxTokens, purpose }) {
    const { config, ...derived } = history ? await deriveRequest(history) : { messages: [] };
    return {
      ...(route ?? config),
      ...derived,
      ...(tools && { tools, toolHistory: undefined }),
      ...(maxTokens && { maxTokens }),
      ...(purpose && { purpose }),
      messages: [...derived.messages, ...messages],
    };
  }

  async function runCall(call, request) {
    const assembler = new BlockAssembler(), { signal } = call.controller;
    let failure;
    try {
      for await (const chunk of ctx.llm.stream({ ...request, signal })) {
        assembler.push(chunk);
        if (chunk.type === "text-delta" || chunk.type === "reasoning-delta") {
          call.deltas.push({ kind: chunk.type.replace("-delta", ""), text: chunk.text });
          call.wakeReader?.();
        }
      }
      failure = assembler.finish.failure;
    } catch (error) {
      failure = { message: error.message, code: error.code ?? "" };
    }
    const isComplete = !failure && !signal.aborted;
    call.result = {
      blocks: isComplete ? assembler.blocks() : assembler.interruptedBlocks(),
      replayState: isComplete ? assembler.replayState : undefined,
      usage: assembler.usage,
      finishReason: signal.aborted ? "aborted" : assembler.finish.kind,
      failure: signal.aborted ? undefined : failure,
    };
    call.wakeReader?.();
  }

  return {
    async startModelCall({ callId, ...params }) {
      const request = await buildRequest(params);
      const call = { controller: new AbortController(), deltas: [] };
      call.finished = runCall(call, request);
      calls.set(callId, call);
    },

    /** Wait for output. Return the new deltas, and whether the call has ended. */
    async readModelCall({ callId }) {
      const call = calls.get(callId);
      if (!call.result && call.deltas.length === 0) {
        await new Promise((resolve) => call.wakeReader = resolve);
      }
      return { deltas: call.deltas.splice(0), hasEnded: Boolean(call.result) };
    },

    stopModelCall: ({ callId }) => void calls.get(callId)?.controller.abort(),

    /** Abort the call, wait until it has ended, and forget it. Return its `result`. */
    async closeModelCall({ callId }) {
      const call = calls.get(callId);
      call.controller.abort();
      await call.finished;
      calls.delete(callId);
      return call.result;
    },
  };
}
