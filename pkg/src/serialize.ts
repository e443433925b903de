import { failure, IncipitError } from "./error.js";

/** `BODY` and `JSON_VALUES` in src/limits.rs. */
export const MOST_BODY_BYTES = 8 * 2 ** 20;
const MOST_VALUES = 300_000;

/** A request as the JSON that Rust parses. */
export function serialize(request: unknown): string {
  let [values, characters] = [0, 0];
  // Rust counts exactly. These counts are never higher, and spare the time and memory of writing far too much.
  const check = (param: string, value: unknown) => {
    if (value !== undefined && ++values > MOST_VALUES) throw pastLimit(`${MOST_VALUES} JSON values and keys`);
    if (typeof value === "string") characters += value.length;
    refuseTooLong(characters);
    refuseLossy(param, value);
    return value;
  };
  try {
    const json = JSON.stringify(request, check) ?? "null";
    refuseTooLong(json.length);
    return replaceLoneSurrogates(json);
  } catch (cause) {
    if (cause instanceof IncipitError) throw cause;
    throw failure(400, "invalid_request", `The request must be plain JSON data. ${cause}`, { cause });
  }
}

function refuseTooLong(length: number): void {
  if (length > MOST_BODY_BYTES) throw pastLimit(`${MOST_BODY_BYTES} bytes in a request`);
}

function pastLimit(limit: string): IncipitError {
  return failure(400, "limit_exceeded", `The limit of ${limit} was passed. Send less.`);
}

/** Refuses what JSON would drop, or write as something else that is valid, so that it would be ignored in silence. */
function refuseLossy(param: string, value: unknown): void {
  const complaint = lossOf(value);
  if (complaint) throw failure(400, "invalid_request", `\`${param}\` is ${complaint}.`, { param });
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
