// The persistent shell of preset `minimal` ends when its session closes. This module saves what
// the agent changed in it (directory, variables, functions), and restores that in the next shell.
import { listToolResults } from "./bridge_history.mjs";
import { DIALECTS } from "./bridge_shell_dialects.mjs";

const STORE_KIND = "shells";
const COMMAND_TIMEOUT_MS = 60_000;
const OUTPUT_CHUNK_LENGTH = 12_000; // the tool truncates output at 16,000 characters
const INPUT_CHUNK_LENGTH = 3_000; // a terminal may limit a line to 4,096 bytes
const COMMAND_MARKER = /__DSH_PERSISTENT_[A-Z]+_(?:START_|(END)_[\w-]+:\d)/g;

class Shell {
  terminal; // {service, id} of the terminal that last got input
  initialState; // of a new shell, to which a snapshot is relative
  unsavedResultIds = [];
  isAtPrompt = true;
  pendingSave = Promise.resolve();

  constructor(agent, tool) {
    Object.assign(this, { agent, tool, dialect: DIALECTS[tool.name] });
  }

  get isRunning() {
    return Boolean(
      this.terminal?.service.list(this.agent)
        .some(({ sessionId, status }) =>
          sessionId === this.terminal.id && status.kind !== "exited"
        ),
    );
  }

  /** Update `isAtPrompt`. A command that waits for input would consume this module's commands. */
  updatePromptStatus() {
    if (!this.isRunning) return;
    const { text } = this.terminal.service.read(this.agent, this.terminal.id, { count: 1000 });
    this.isAtPrompt = Boolean([...text.matchAll(COMMAND_MARKER)].at(-1)?.[1]);
  }

  runCommand(command) {
    const signal = AbortSignal.timeout(COMMAND_TIMEOUT_MS);
    return this.tool.execute({ command: this.dialect.hideFromHistory(command) }, {
      agent: this.agent,
      signal,
    });
  }

  /** Return a map from each part of the state to the command that recreates it. */
  async readState() {
    const { dump, printBuffer, clearBuffer } = this.dialect;
    let encoded = "", totalLength;
    do {
      const print = printBuffer(encoded.length, OUTPUT_CHUNK_LENGTH);
      const output = await this.runCommand(encoded ? print : `${dump}; ${print}`);
      const match = /<(\d+):([\w+/=]+)>/.exec(output.replace(/\s/g, ""));
      totalLength = Number(match?.[1]);
      if (match?.[2].length !== Math.min(OUTPUT_CHUNK_LENGTH, totalLength - encoded.length)) {
        throw new Error(`the state of the ${this.tool.name} shell could not be read`);
      }
      encoded += match[2];
    } while (encoded.length < totalLength);
    await this.runCommand(clearBuffer);
    const fields = Buffer.from(encoded, "base64").toString().split("\0"), state = new Map();
    for (let index = 0; index < fields.length; index += 2) {
      state.set(fields[index], fields[index + 1]);
    }
    return state.set("directory", this.dialect.changeDirectory(state.get("directory") ?? "."));
  }

  async readChanges() {
    const state = await this.readState();
    const changed = [...state].filter(([key, command]) => this.initialState.get(key) !== command);
    const removed = [...this.initialState.keys()].filter((key) => !state.has(key));
    return Object.fromEntries([
      ...changed,
      ...removed.map((key) => [key, this.dialect.unset(key)]),
    ]);
  }

  async runScript(script) {
    const { writeBuffer, evaluateBuffer, clearBuffer } = this.dialect;
    const encoded = Buffer.from(script).toString("base64");
    for (let start = 0; start < encoded.length; start += INPUT_CHUNK_LENGTH) {
      const write = writeBuffer(encoded.slice(start, start + INPUT_CHUNK_LENGTH), start === 0);
      const isLast = start + INPUT_CHUNK_LENGTH >= encoded.length;
      await this.runCommand(isLast ? `${write}; ${evaluateBuffer}` : write);
    }
    if (encoded) await this.runCommand(clearBuffer);
  }

  async hasRunningJobs() {
    return /<\d[\d\s]*>/.test(await this.runCommand(this.dialect.printJobs));
  }
}

/** Return `saveShell(agent)`, which resolves to whether a process still runs in the agent's shell. */
export function installShells(ctx, store, terminalPrototype) {
  const shells = new WeakMap(); // agent -> Shell
  const getSandboxMode = ({ session }) => ctx.get("sandboxPolicy").resolve({ session }).mode;

  async function restoreShell(shell) {
    const { agent, tool } = shell;
    shell.initialState = await shell.readState();
    const result = listToolResults(agent.session)
      .findLast(({ name, message }) => name === tool.name && !message.isError);
    const [snapshot] = result ? store.readRecords(STORE_KIND, result.id) : [];
    if (!snapshot) return;
    // A function or a PATH that was approved under one sandbox mode must not run under another.
    const commands = snapshot.sandboxMode === getSandboxMode(agent)
      ? Object.values(snapshot.changes)
      : [snapshot.changes.directory ?? ""];
    await shell.runScript(commands.join("\n"));
  }

  async function saveShell(shell) {
    if (shell.agent.status !== "idle") return true;
    if (!shell.isAtPrompt) shell.updatePromptStatus();
    if (shell.isRunning && !shell.isAtPrompt) return true;
    const resultIds = shell.unsavedResultIds.splice(0);
    if (!shell.isRunning) return false;
    if (resultIds.length > 0 && shell.initialState) {
      const snapshot = {
        sandboxMode: getSandboxMode(shell.agent),
        changes: await shell.readChanges(),
      };
      // Under each result's id, so that deleting the last call from the context keeps the state.
      for (const id of resultIds) store.replaceRecord(STORE_KIND, id, snapshot);
    }
    return shell.hasRunningJobs();
  }

  // A preset isolates its terminal service, so the instance is taken from a call.
  ctx.effect(() => {
    const { startSend } = terminalPrototype;
    terminalPrototype.startSend = function (owner, id, request) {
      if (shells.has(owner)) shells.get(owner).terminal = { service: this, id };
      return startSend.call(this, owner, id, request);
    };
    return () => void (terminalPrototype.startSend = startSend);
  });

  ctx.on("tools/execute", async ({ agent, name }, next) => {
    const tool = agent && Object.hasOwn(DIALECTS, name) && ctx.tools.get(name, agent);
    // The shell tools that start a process for each call have more parameters.
    if (!tool || Object.keys(tool.parameters.properties).join() !== "command") return next();
    if (!shells.has(agent)) {
      const shell = new Shell(agent, tool);
      shells.set(agent, shell);
      shell.pendingSave = restoreShell(shell).catch((error) => ctx.logger.warn(error));
    }
    await shells.get(agent).pendingSave;
    try {
      return await next();
    } finally {
      shells.get(agent).updatePromptStatus();
    }
  });

  ctx.on("session/event", (session, { type, data }) => {
    const shell = type === "tool/result" && shells.get(ctx.agents.get(session.id));
    if (shell) shell.unsavedResultIds.push(data.message.id);
  });

  return (agent) => {
    const shell = shells.get(agent);
    if (!shell) return false;
    shell.pendingSave = shell.pendingSave.then(() => saveShell(shell)).catch((error) => {
      ctx.logger.warn(error);
      return false;
    });
    return shell.pendingSave;
  };
}
