// A fake DSH front end: it opens sessions, sends prompts and commands, and approves plans.
export const inject = ["agents", "commands", "loader", "sessions"];

export async function apply(ctx) {
  const { createUserMessage } = await ctx.loader.import("@deepseek-ai/dsh-llm");
  const { HarnessSdkJsonRpcServer } = await ctx.loader.import("@deepseek-ai/dsh-sdk-jsonrpc-server");

  const methods = {
    async "test/open"({ sessionId, preset }) {
      const options = { resumeSessionId: sessionId, agentOptions: { provider: this.provider, model: this.model } };
      if (preset) options.setup = async (agentCtx) => void await ctx.get("agentPresets").mount(agentCtx, preset);
      this.sessions.set(sessionId, { handle: await ctx.agents.resume(options) });
    },
    "test/prompt"({ sessionId, line }) {
      const content = [{ type: "text", text: line }];
      ctx.agents.get(sessionId).followup(createUserMessage({ content, source: { kind: "user" } }));
    },
    async "test/command"({ sessionId, line }) {
      const { result } = await ctx.commands.execute(ctx.agents.get(sessionId), line, [], new AbortController().signal);
      if (result.kind !== "success") throw new Error(result.text);
    },
  };
  const { prototype } = HarnessSdkJsonRpcServer, { handleRequest } = prototype;
  prototype.handleRequest = async function (method, params) {
    return method in methods ? (await methods[method].call(this, params)) ?? {} : handleRequest.call(this, method, params);
  };
  ctx.on("user-questions/request", ({ questions }) => ({ answers: questions.map(({ id }) => ({ id, selected: ["Approve"] })) }));
}
