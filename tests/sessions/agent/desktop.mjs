// A fake DSH front end that exposes the real session controller to tests.
export const inject = ["loader", "sessions"];

export async function apply(ctx) {
  ctx.provide("fileUploads", { registerAgentResolver: () => () => {} });
  const { createUserMessage } = await ctx.loader.import("@deepseek-ai/dsh-llm");
  const { HarnessSdkJsonRpcServer } = await ctx.loader.import("@deepseek-ai/dsh-sdk-jsonrpc-server");
  const getAgent = async (sessionId) => (await ctx.get("sessionController").resolveAgent(sessionId)).agent;

  const methods = {
    async "desktop/view"({ sessionId }) {
      const abortController = new AbortController();
      const frames = ctx.get("sessionController").follow({ address: { kind: "session", sessionId } }, abortController.signal);
      await frames[Symbol.asyncIterator]().next();
      await getAgent(sessionId);
      abortController.abort();
    },
    async "desktop/prompt"({ sessionId, text }) {
      (await getAgent(sessionId)).followup(createUserMessage({ content: [{ type: "text", text }], source: { kind: "user" } }));
    },
    async "desktop/wait"({ sessionId }) {
      const agent = await getAgent(sessionId);
      await agent.whenIdle();
      await ctx.sessions.flush(agent.session);
    },
  };
  const { prototype } = HarnessSdkJsonRpcServer, originalHandleRequest = prototype.handleRequest;
  prototype.handleRequest = async function (method, params) {
    return method in methods ? (await methods[method](params)) ?? {} : originalHandleRequest.call(this, method, params);
  };
}
