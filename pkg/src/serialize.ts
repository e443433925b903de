import { failure, IncipitError } from "./error.js";

/** `BODY` in src/api/limits.rs. */
export const MOST_BODY_BYTES = 8 * 2 ** 20;

/** A request as the JSON that Rust parses. */
export function serialize(request: unknown): string {
  try {
    return replaceLoneSurrogates(refuseTooLong(JSON.stringify(request, refuseNonFinite) ?? "null"));
  } catch (cause) {
    if (cause instanceof IncipitError) throw cause;
    throw failure(400, "invalid_request", `The request must be plain JSON data. ${cause}`, { cause });
  }
}

/** Rust counts the exact bytes, but only after copying them into a memory that never shrinks. */
function refuseTooLong(json: string): string {
  if (json.length <= MOST_BODY_BYTES) return json;
  throw failure(400, "limit_exceeded", `The limit of ${MOST_BODY_BYTES} bytes in a request was passed. Send less.`);
}

/** JSON would write NaN as null, which means that the field is absent. */
function refuseNonFinite(param: string, value: unknown): unknown {
  if (typeof value !== "number" || Number.isFinite(value)) return value;
  throw failure(400, "invalid_request", `\`${param}\` is ${value}. Give a finite number, or leave it out.`, { param });
}

/** `JSON.stringify` escapes a surrogate only when it is alone. Escaped backslashes are matched to step over them. */
function replaceLoneSurrogates(json: string): string {
  return json.replace(/\\\\|\\ud[89a-f][\da-f]{2}/g, (match) => (match === "\\\\" ? match : "\ufffd"));
}
