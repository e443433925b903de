import { failure, IncipitError } from "./error.js";

/** `BODY` in src/api/limits.rs. */
export const MOST_BODY_BYTES = 8 * 2 ** 20;

/** A request as the JSON that Rust parses. */
export function serialize(request: unknown): string {
  try {
    return replaceLoneSurrogates(refuseTooLong(JSON.stringify(request, refuseLossy) ?? "null"));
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

/** Refuses what JSON would drop, or write as something else that is valid, so that it would be ignored in silence. */
function refuseLossy(param: string, value: unknown): unknown {
  const complaint = lossOf(value);
  if (complaint) throw failure(400, "invalid_request", `\`${param}\` is ${complaint}.`, { param });
  return value;
}

function lossOf(value: unknown): string | undefined {
  if (typeof value === "number" && !Number.isFinite(value)) return `${value}. Give a finite number, or leave it out`;
  if (value instanceof Map || value instanceof Set) return "a Map or a Set. Give a plain object or an array";
  if (isValidator(value)) return "a validator, not a JSON schema. Convert it, as with Zod's `z.toJSONSchema(schema)`";
  return undefined;
}

/** Zod, Valibot and ArkType mark their schemas so. Zod also hides the mark on the JSON schemas that it makes. */
function isValidator(value: unknown): boolean {
  if (Object(value) !== value || !("~standard" in (value as object))) return false;
  return Object.getPrototypeOf(value) !== Object.prototype || Object.keys(value as object).includes("~standard");
}

/** `JSON.stringify` escapes a surrogate only when it is alone. Escaped backslashes are matched to step over them. */
function replaceLoneSurrogates(json: string): string {
  return json.replace(/\\\\|\\ud[89a-f][\da-f]{2}/g, (match) => (match === "\\\\" ? match : "\ufffd"));
}
