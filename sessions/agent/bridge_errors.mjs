// Maps the errors of `bridge/*` methods to the codes of `ErrorCode` in bridge_schemas.py.

// DSH throws several of these as a plain `Error`, so only the message identifies them.
const INVALID_LOG_PATTERN =
  /(?:stored log is corrupt: (?:\w*Error: )?|corrupt session log ".*?": |failed validation: |" (?=contains event type ))(?<reason>.*?)(?: \(raw log: .*)?$/s;
const MIXED_ENCODINGS_PATTERN = /session artifact (?<path>"(?:[^"\\]|\\.)*") uses \.jsonl/;
// Node puts the errno code and the system call in the message, so they outlast any wrapping.
const NOT_WRITABLE_PATTERN = /ENOSPC|EROFS|EACCES|EPERM|EDQUOT|mkdir/;

// DSH's codes for a rejected input. A method returns them, since Python has the values to name.
export const ROUTE_ERROR_CODES = ["UNKNOWN_MODEL", "UNSUPPORTED_REASONING_EFFORT"];
export const IMAGE_ERROR_CODES = [
  "IMAGE_DIMENSION_TOO_LARGE",
  "IMAGE_TOO_LARGE",
  "IMAGE_TOO_MANY_PIXELS",
  "IMAGE_TYPE_MISMATCH",
  "IMAGES_TOO_LARGE",
  "INVALID_IMAGE",
];

/** The log has grown since the events to append were planned. */
export class StalePlanError extends Error {}

const hasErrorName = (error, name) =>
  error instanceof Error && (error.name === name || hasErrorName(error.cause, name));

/** Return `{code, detail}`. `detail` is a path for "mixed_encodings", and otherwise a reason. */
export function serializeError(error) {
  const message = String(error?.message ?? error), [detail] = message.split("\n", 1);
  if (error instanceof StalePlanError) return { code: "stale_plan", detail };
  if (hasErrorName(error, "SessionAlreadyOwnedError")) return { code: "session_locked", detail };
  const reason = INVALID_LOG_PATTERN.exec(detail)?.groups.reason;
  if (reason !== undefined) return { code: "invalid_log", detail: reason };
  const path = MIXED_ENCODINGS_PATTERN.exec(detail)?.groups.path;
  if (path) return { code: "mixed_encodings", detail: JSON.parse(path) };
  return { code: NOT_WRITABLE_PATTERN.test(message) ? "not_writable" : "unknown", detail };
}
