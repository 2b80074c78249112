// Validates logs with DSH's own reader, and appends edits and creates forks atomically.
import { appendFile, copyFile, rename, rm } from "node:fs/promises";
import { dirname } from "node:path";
import { setImmediate } from "node:timers/promises";
import { constants, zstdCompressSync } from "node:zlib";
import { StalePlanError } from "./bridge_errors.mjs";

const DESK_EVENT_PATTERN = /^plugin:dsh-desk\//;
const EVENTS_PER_FRAME = 64; // a reader decompresses a whole frame to show one message
const FRAMES_PER_YIELD = 32; // so that other sessions keep streaming during a long batch
const MAX_RENAME_ATTEMPTS = 20;

const framesByBatch = new WeakMap(); // array of events -> their encoded frames

async function withHandle(handlePromise, callback) {
  const handle = await handlePromise;
  try {
    return await callback(handle);
  } finally {
    await handle.close();
  }
}

/**
 * Return the frame that `persistence` would write for `events`. Its own method sets up a stream and
 * tables for an input of unknown size, which takes longer than compressing one frame.
 */
async function encodeFrame(persistence, events) {
  const rows = await persistence.encodeEventBatch.call({ compression: "none" }, events);
  const content = Buffer.from(rows);
  if (persistence.compression !== "zstd") return content;
  const params = { [constants.ZSTD_c_checksumFlag]: 1 };
  return zstdCompressSync(content, { params, pledgedSrcSize: content.length });
}

/** Return the frames that store `events`. They are encoded only once for each array. */
async function encodeFrames(persistence, events) {
  if (!framesByBatch.has(events)) {
    const frames = [];
    for (let start = 0; start < events.length; start += EVENTS_PER_FRAME) {
      frames.push(await encodeFrame(persistence, events.slice(start, start + EVENTS_PER_FRAME)));
      if (frames.length % FRAMES_PER_YIELD === 0) await setImmediate();
    }
    framesByBatch.set(events, Buffer.concat(frames));
  }
  return framesByBatch.get(events);
}

/** Patch `store` to append Desk's events by rename: DSH keeps the complete rows of a torn write. */
function installAtomicAppend(store) {
  const { appendLines, encodeMaterialization } = store;
  const isDeskBatch = (events) => DESK_EVENT_PATTERN.test(events[0]?.type);

  store.appendLines = async function (header, events) {
    if (!isDeskBatch(events)) return appendLines.call(this, header, events);
    const { path } = this.locate(header), temporaryPath = `${path}.desk.tmp`;
    try {
      await copyFile(path, temporaryPath);
      await appendFile(temporaryPath, await encodeFrames(this, events), { flush: true });
      for (let attempt = 1;; attempt++) {
        try {
          await rename(temporaryPath, path);
          break;
        } catch (error) { // fails on Windows while any reader has the log open
          if (attempt === MAX_RENAME_ATTEMPTS) throw error;
          await new Promise((resolve) => setTimeout(resolve, 25));
        }
      }
    } finally {
      await rm(temporaryPath, { force: true });
    }
    if (process.platform !== "win32") await this.syncDirPosix(dirname(path));
  };
  store.encodeMaterialization = async function (header, inheritedEventCount, events) {
    if (!isDeskBatch(events)) {
      return encodeMaterialization.call(this, header, inheritedEventCount, events);
    }
    const headerFrame = await encodeMaterialization.call(this, header, inheritedEventCount, []);
    return Buffer.concat([Buffer.from(headerFrame), await encodeFrames(this, events)]);
  };
  return () => Object.assign(store, { appendLines, encodeMaterialization });
}

/** Return whether the parsed JSON `value` has -0 or an infinity, which would be written changed. */
function hasLossyNumber(value) {
  if (typeof value === "number") return !Number.isFinite(value) || Object.is(value, -0);
  if (typeof value !== "object" || value === null) return false;
  return (Array.isArray(value) ? value : Object.values(value)).some(hasLossyNumber);
}

/**
 * Append `events`, which `JSON.parse` returned. `handle.append` first copies them to check that they
 * are plain JSON, which takes longer than validating the log. Only a number can fail that check.
 */
async function appendAndFlush(handle, events) {
  await (hasLossyNumber(events)
    ? handle.append(events)
    : handle.run("append", () => handle.persistContiguous(events)));
  await handle.flush();
}

/** Load DSH's lock addon, which takes 0.3 s at first use, by locking an invalid descriptor. */
export const preloadLockAddon = (importPackage) =>
  importPackage("node-addon-system/flock").then((flock) => flock.tryLockExclusive(-1)).catch(
    () => {},
  );

export async function createEditingMethods(ctx, importPackage) {
  const { sessionFormatCatalog: formats } = await importPackage("dsh-session-format-catalog");
  let validatedPlan = null; // the session id and events that `validateEvents` last accepted
  ctx.effect(() => installAtomicAppend(Object.getPrototypeOf(ctx.sessionPersistence)));

  /** Throw unless DSH could resume a log of `events`. The persistence layer does not validate. */
  function validateLog(header, inheritedEventCount, events) {
    const options = { recovery: "strict", validation: "current" };
    const reader = formats.createRestore(
      formats.encodeCurrentHeader(header, inheritedEventCount),
      options,
    );
    for (const event of events) reader.decodeRow(formats.encodeCurrentEvent(event));
    reader.finish();
    // Resuming also replays the log into each service's state, which can reject a well-formed log.
    ctx.get("sessionProjections").restore({}, events, 0, header, inheritedEventCount);
  }

  /** Return the stored events. Throw unless `events` would directly follow them. */
  async function readPrecedingEvents(handle, events) {
    const storedEvents = (await handle.read(0)).events;
    if (events[0].seq !== storedEvents.length) {
      throw new StalePlanError(`expected seq ${storedEvents.length}, got ${events[0].seq}`);
    }
    return storedEvents;
  }

  async function validatePlan(handle, events) {
    const storedEvents = await readPrecedingEvents(handle, events);
    validateLog(handle.header, handle.inheritedEventCount, storedEvents.concat(events));
  }

  return {
    preloadLockAddon: async () => void await preloadLockAddon(importPackage),

    /** Throw if the runtime could not resume the stored log. Takes no lock. */
    checkLog: ({ sessionId }) =>
      withHandle(ctx.sessionPersistence.open(sessionId, "read"), async (handle) => {
        validateLog(handle.header, handle.inheritedEventCount, (await handle.read(0)).events);
      }),

    /** Throw if appending `events` would fail. Takes no lock, so it can run during a preview. */
    validateEvents: ({ sessionId, events }) =>
      withHandle(ctx.sessionPersistence.open(sessionId, "read"), async (handle) => {
        await validatePlan(handle, events);
        await encodeFrames(ctx.sessionPersistence, events);
        validatedPlan = { sessionId, events };
        await preloadLockAddon(importPackage);
      }),

    /** Append the edit `editId`, unless `validateEvents` has accepted another since, or none. */
    async appendValidatedEvents({ sessionId, editId }) {
      if (validatedPlan?.sessionId !== sessionId || validatedPlan.events[0].data.id !== editId) {
        return { isAppended: false };
      }
      const { events } = validatedPlan;
      await withHandle(ctx.sessionPersistence.open(sessionId, "write"), async (handle) => {
        await readPrecedingEvents(handle, events);
        await appendAndFlush(handle, events);
      });
      if (validatedPlan?.events === events) validatedPlan = null;
      return { isAppended: true };
    },

    appendEvents: ({ sessionId, events }) =>
      withHandle(ctx.sessionPersistence.open(sessionId, "write"), async (handle) => {
        // A validated plan is superseded, and may contain text that `events` remove.
        if (validatedPlan?.sessionId === sessionId) validatedPlan = null;
        await validatePlan(handle, events);
        await appendAndFlush(handle, events);
      }),

    createSession({ header, events }) {
      const inheritedEventCount = events.length - 1;
      validateLog(header, inheritedEventCount, events);
      const handlePromise = ctx.sessionPersistence.create(header, { inheritedEventCount });
      return withHandle(handlePromise, (handle) => appendAndFlush(handle, events));
    },
  };
}
