// A DSH plugin that adds `bridge/*` methods to the SDK's stdio channel. Policy is in Python: this
// file only calls the runtime's services. Stdout is reserved for the protocol.
import { randomUUID } from "node:crypto";
import { rmSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { basename } from "node:path";
import { installCheckpoints } from "./bridge_checkpoints.mjs";
import { createCommandMethods } from "./bridge_commands.mjs";
import { createEditingMethods, preloadLockAddon } from "./bridge_editing.mjs";
import { IMAGE_ERROR_CODES, ROUTE_ERROR_CODES, serializeError } from "./bridge_errors.mjs";
import { resetInbox } from "./bridge_inbox.mjs";
import { installJobs } from "./bridge_jobs.mjs";
import { installLinkedFileGate } from "./bridge_linked_files.mjs";
import { installLiveJobs } from "./bridge_live_jobs.mjs";
import { createModelCallMethods } from "./bridge_model_calls.mjs";
import { installObservations } from "./bridge_observations.mjs";
import { installPins } from "./bridge_pins.mjs";
import { installPlanning } from "./bridge_planning.mjs";
import { installShells } from "./bridge_shell.mjs";
import { StateStore } from "./bridge_store.mjs";
import { listAgentTools } from "./bridge_tool_probe.mjs";

export const name = "dsh-desk-bridge";
export const inject = [
  "agents",
  "attachments",
  "commands",
  "fs",
  "jobs",
  "llm",
  "loader",
  "permissionPresets",
  "sessionPersistence",
  "sessions",
  "tools",
  "workingDirectory",
];

const PING_TIMEOUT_MS = 60_000;
const STATE_EVENT_TYPES = ["plan/mode", "goal/change"]; // pages show these above the composer

/** The private home holds a copy of the keys, and Desk cannot remove it after being killed. */
function removePrivateHome() {
  if (!basename(import.meta.dirname).startsWith("home-")) return; // loaded from the source tree
  try {
    rmSync(import.meta.dirname, { recursive: true, force: true });
  } catch {
    // Fails on Windows while a file is open. Desk removes the rest at its next start.
  }
}

export async function apply(ctx) {
  process.once("exit", removePrivateHome);
  // A plain `import` cannot resolve the packages bundled in the executable. The loader can.
  const importPackage = (name) => ctx.loader.import(`@deepseek-ai/${name}`);
  const { createUserMessage } = await importPackage("dsh-llm");
  const { HarnessSdkJsonRpcServer } = await importPackage("dsh-sdk-jsonrpc-server");
  const { admitEncodedImages } = await importPackage("dsh-attachment");
  const { KNOWN_SESSION_EVENT_TYPES } = await importPackage("dsh-session");
  const { TerminalSessionService } = await importPackage("dsh-terminal");

  let server; // the SDK's JSON-RPC server, which has the transport and the open sessions
  let toolDisposers = [];
  const flushPromises = new Map(); // session id -> promise of its latest flush

  const stateStore = new StateStore();
  installObservations(ctx, stateStore);
  installJobs(ctx, stateStore);
  installCheckpoints(ctx, getRootSessionId, sendPythonRequest);
  const planning = installPlanning(ctx, getRootSessionId, notifyPython);
  const saveShell = installShells(ctx, stateStore, TerminalSessionService.prototype);
  const resetSkillCatalog = installLinkedFileGate(
    ctx,
    (agent, params, signal) => sendPythonRequest("bridge/linkedFile", agent, params, signal),
  );
  const appendLiveEvents = await installPins(
    ctx,
    (agent, params, signal) => sendPythonRequest("bridge/pins", agent, params, signal),
  );

  function getAgent(sessionId) {
    const record = server.sessions.get(sessionId);
    if (!record) throw new Error(`session is not open: ${sessionId}`);
    return record.handle.agent;
  }

  /** Return the id of the session that Desk opened: `session` itself or one of its ancestors. */
  function getRootSessionId(session) {
    while (session && !server.sessions.has(session.id)) {
      session = ctx.agents.get(session.header.parentSession)?.session;
    }
    return session?.id;
  }

  function hasArmedGoal(agent) {
    try {
      const goal = ctx.get("goals")?.get(agent);
      return goal?.phase === "active" && goal.activation === "armed";
    } catch { // DSH cannot replay the goal from this log, and starts no round
      return false;
    }
  }

  const getSessionIds = (session) => ({ sessionId: session.id, rootId: getRootSessionId(session) });

  function notifyPython(method, session, params) {
    server.transport.notify(method, { ...getSessionIds(session), ...params });
  }

  async function sendPythonRequest(method, agent, params, signal) {
    const request = { ...getSessionIds(agent.session), requestId: randomUUID() };
    try {
      return await server.transport.request(method, { ...request, ...params }, signal);
    } finally {
      if (signal?.aborted) server.transport.notify("bridge.withdrawn", request);
    }
  }

  /** Send a request for permission, with the plan mode that applies when it is answered. */
  const sendGateRequest = (method, agent, params, signal) =>
    planning.sendGateRequest(
      agent,
      signal,
      (isPlanMode, gateSignal) =>
        sendPythonRequest(method, agent, { ...params, isPlanMode }, gateSignal),
    );

  /** Acquire the scope of preset `id`, or of the default preset if `id` is missing or fails. */
  async function acquirePresetScope(id) {
    const presets = ctx.get("agentPresets");
    const scope = await presets.acquireScope(id).catch(() => null);
    return scope ? { id, scope } : { id: undefined, scope: await presets.acquireScope() };
  }

  const methods = {
    ...await createEditingMethods(ctx, importPackage),
    ...await createModelCallMethods(ctx, importPackage),
    ...createCommandMethods(ctx, acquirePresetScope),
    ...await installLiveJobs(ctx, notifyPython),

    registerTools({ tools }) {
      for (const dispose of toolDisposers) dispose();
      toolDisposers = tools.map((tool) =>
        ctx.tools.register({
          ...tool,
          output: {
            schema: { type: "object" },
            render: (_args, value) => [{ type: "text", text: value.text }],
            presentationMeta: (_args, value) => value.meta ?? {},
          },
          execute: (args, { agent, signal }) =>
            sendPythonRequest("bridge/tool", agent, { name: tool.name, args }, signal),
        })
      );
    },

    async listToolNames({ preset }) {
      const { id, scope } = preset ? await acquirePresetScope(preset) : {};
      await scope?.[Symbol.asyncDispose]();
      const mount = async (agentCtx) => void await ctx.get("agentPresets").mount(agentCtx, id);
      const names = await listAgentTools(ctx, preset ? mount : undefined);
      await preloadLockAddon(importPackage);
      return { names };
    },

    listEventTypes: () => ({ names: [...KNOWN_SESSION_EVENT_TYPES] }),

    async listModels() {
      const providers = ctx.llm.listProviders();
      const modelLists = await Promise.all(
        providers.map(({ id }) => ctx.llm.listModels(id).catch(() => [])),
      );
      const infos = modelLists.flat().map(({ provider, id }) =>
        ctx.llm.resolveModelInfo(provider, id)
      );
      return { models: await Promise.all(infos) };
    },

    async pingModel({ provider, model }) {
      const messages = [
        createUserMessage({
          content: [{ type: "text", text: "Say OK." }],
          source: { kind: "user" },
        }),
      ];
      const signal = AbortSignal.timeout(PING_TIMEOUT_MS);
      try {
        for await (
          const { reason } of ctx.llm.stream({ provider, model, messages, maxTokens: 16, signal })
        ) {
          if (reason?.failure) return { failure: reason.failure.message };
        }
      } catch (error) {
        return { failure: error.message };
      }
    },

    /** Throw if the sandbox cannot run a shell command on this machine. */
    async checkSandbox() {
      await ctx.get("sandbox").confine(["true"], {
        mode: "read-only",
        workspaceRoot: import.meta.dirname,
      });
    },

    /** Create the session in `cwd`, or resume it if `cwd` is null. Both take DSH's lock. */
    async openSession({ sessionId, cwd, permission, route, preset, stateDirectory }) {
      stateStore.directory ??= stateDirectory;
      resetSkillCatalog();
      const agentOptions = route ?? { provider: server.provider, model: server.model };
      try {
        await ctx.llm.resolveCallConfig(agentOptions);
      } catch (error) {
        if (route && ROUTE_ERROR_CODES.includes(error.code)) return { routeError: error.code };
        throw error;
      }
      const options = { agentOptions };
      if (preset) {
        const { id, scope } = await acquirePresetScope(preset);
        await scope[Symbol.asyncDispose]();
        options.setup = async (agentCtx) => void await ctx.get("agentPresets").mount(agentCtx, id);
      }
      const handle =
        await (cwd
          ? ctx.agents.create({ ...options, sessionId, meta: { cwd } })
          : ctx.agents.resume({ ...options, resumeSessionId: sessionId }));
      server.sessions.set(sessionId, { handle });
      resetInbox(handle.agent);
      if (permission) ctx.permissionPresets.set(handle.agent.session, permission);
    },

    /** Save an idle session's shell, and report the work that closing the session would end. */
    async checkpointSession({ sessionId }) {
      const agent = getAgent(sessionId), hasShellProcess = await saveShell(agent);
      return {
        hasShellProcess,
        hasArmedGoal: hasArmedGoal(agent),
        isIdle: agent.status === "idle",
      };
    },

    async closeSession({ sessionId }) {
      const record = server.sessions.get(sessionId);
      if (!record) return;
      await ctx.get("subagents")?.drainDescendants([record.handle.agent]);
      server.sessions.delete(sessionId);
      await record.handle.dispose();
    },

    flushSession: async ({ sessionId }) =>
      void await ctx.sessions.flush(getAgent(sessionId).session),

    waitUntilIdle: async ({ sessionId }) =>
      void await server.handleRequest("session/wait", { sessionId }),

    async cancelTurn({ sessionId }) {
      const agent = getAgent(sessionId);
      // Between two rounds of a goal there is no turn to cancel.
      if (agent.status === "idle" && hasArmedGoal(agent)) ctx.get("goals").disarm(agent);
      agent.cancel({ kind: "user" });
      await ctx.get("subagents")?.drainDescendants([agent]);
      agent.cancel({ kind: "user" }); // a subagent that ends resumes its parent
      await agent.whenIdle();
    },

    injectMessage({ sessionId, content, source }) {
      getAgent(sessionId).inject(createUserMessage({ content, source }));
    },

    /** Python chooses `id`, to find the message in the log. `mode` is "followup" or "steer". */
    enqueuePrompt({ sessionId, id, content, mode }) {
      const message = createUserMessage({ content, source: { kind: "user" } });
      getAgent(sessionId)[mode](Object.freeze({ ...message, id }));
    },

    setPermission({ sessionId, permission }) {
      ctx.permissionPresets.set(getAgent(sessionId).session, permission);
    },

    /** Store an image or a file, and return the content block that references it. */
    async storeAttachment({ name, data, mediaType }) {
      if (!mediaType) {
        return { type: "file", attachment: await ctx.attachments.admitEncodedFile({ name, data }) };
      }
      try {
        const [attachment] = await admitEncodedImages(ctx.attachments, [{ name, data, mediaType }]);
        return { type: "image", attachment };
      } catch (error) {
        if (!IMAGE_ERROR_CODES.includes(error.code)) throw error;
        return { rejection: { ...ctx.attachments.imageLimits, code: error.code } };
      }
    },

    async executeCommand({ sessionId, line }) {
      const execution = await ctx.commands.execute(
        getAgent(sessionId),
        line,
        [],
        new AbortController().signal,
      );
      if (execution?.result.kind === "success") {
        planning.commitPlanMode(getAgent(sessionId).session, line);
      }
      return execution?.result ?? { kind: "error", text: `unknown command: ${line}` };
    },

    appendLiveEvents: ({ sessionId, events }) =>
      appendLiveEvents(getAgent(sessionId).session, events),

    async appendTitle({ sessionId, data }) {
      const { session } = getAgent(sessionId);
      session.append("session/title", data);
      await ctx.sessions.flush(session);
    },
  };

  // The SDK's server has no extension point, so its dispatcher is wrapped.
  ctx.effect(() => {
    const prototype = HarnessSdkJsonRpcServer.prototype,
      originalHandleRequest = prototype.handleRequest;
    prototype.handleRequest = async function (method, params) {
      server = this;
      const methodName = method.startsWith("bridge/") && method.slice("bridge/".length);
      if (!methodName || !Object.hasOwn(methods, methodName)) {
        return originalHandleRequest.call(this, method, params);
      }
      try {
        if (params.paramsFile) params = JSON.parse(await readFile(params.paramsFile, "utf8"));
        return (await methods[methodName](params)) ?? {};
      } catch (error) { // the SDK's transport would send only the message
        return { error: serializeError(error) };
      }
    };
    return () => void (prototype.handleRequest = originalHandleRequest);
  });

  ctx.on("agent/assistant-stream", ({ agent, frame }) => {
    const { type, index, text } = frame.chunk ?? frame;
    if (["start", "text-delta", "reasoning-delta"].includes(type)) {
      server.transport.notify("bridge.stream", {
        ...getSessionIds(agent.session),
        type,
        index,
        text,
      });
    }
  });

  // Pages show only what is in the log, so each message is flushed before its notification.
  ctx.on("session/event", (session, event) => {
    const shouldFlush = event.surfaceOp || STATE_EVENT_TYPES.includes(event.type);
    if (!shouldFlush && !/^(turn\/end|job\/|llm\/retry$)/.test(event.type)) return;
    const notification = { ...getSessionIds(session), type: event.type, jobId: event.data.jobId };
    if (event.type === "assistant/message") server.transport.notify("bridge.replied", notification);
    const flushPromise = (flushPromises.get(session.id) ?? Promise.resolve())
      .then(() => shouldFlush && ctx.sessions.flush(session))
      .catch(() => {})
      .then(() => {
        if (flushPromises.get(session.id) === flushPromise) flushPromises.delete(session.id);
        server.transport.notify("bridge.logged", notification);
      });
    flushPromises.set(session.id, flushPromise);
  });

  // Unlike DSH's approvals, this hook also covers subagents, for which DSH never requests approval.
  ctx.on("tools/pre-execute", async (call, next) => {
    const verdict = await next();
    if (verdict.kind !== "allow" && verdict.kind !== "ask") return verdict;
    const { agent, callId, name, arguments: args, signal } = call;
    const cwd = ctx.workingDirectory.get(agent.session);
    const isApprovalRequired = verdict.kind === "ask";
    try {
      return await sendGateRequest("bridge/gate", agent, {
        callId,
        name,
        args,
        cwd,
        isApprovalRequired,
      }, signal);
    } catch (error) {
      return signal.aborted ? { kind: "cancel" } : { kind: "deny", reason: error.message };
    }
  });
  ctx.on("approval/request", async ({ agent, toolName: name, callId, reason, signal }) => {
    const verdict = await sendGateRequest(
      "bridge/escalation",
      agent,
      { callId, name, reason },
      signal,
    );
    return verdict.kind === "allow" ? "allowed-once" : "rejected";
  });
  ctx.on(
    "user-questions/request",
    ({ agent, questions, signal }) =>
      sendPythonRequest("bridge/question", agent, { questions }, signal),
  );
}
