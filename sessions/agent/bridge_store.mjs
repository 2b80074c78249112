// Files that hold the tool state which DSH keeps only in memory. See tool_state.py.
import { createHash, randomUUID } from "node:crypto";
import { appendFileSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

/** Records are JSON lines, in one file for each `kind` and `key`. */
export class StateStore {
  directory; // set by `bridge/openSession`

  #getPath(kind, key) {
    return join(this.directory, kind, createHash("sha256").update(key).digest("hex"));
  }

  #createParent(kind, key) {
    const path = this.#getPath(kind, key);
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    return path;
  }

  /** Return no records for a missing file, and skip a line that a crash truncated. */
  readRecords(kind, key) {
    let text;
    try {
      text = readFileSync(this.#getPath(kind, key), "utf8");
    } catch {
      return [];
    }
    return text.split("\n").filter(Boolean).flatMap((line) => {
      try {
        return [JSON.parse(line)];
      } catch {
        return [];
      }
    });
  }

  appendRecord(kind, key, record) {
    appendFileSync(this.#createParent(kind, key), `\n${JSON.stringify(record)}`, { mode: 0o600 });
  }

  replaceRecord(kind, key, record) {
    const path = this.#createParent(kind, key), temporaryPath = `${path}.${randomUUID()}.tmp`;
    writeFileSync(temporaryPath, JSON.stringify(record), { mode: 0o600 });
    renameSync(temporaryPath, path);
  }
}
