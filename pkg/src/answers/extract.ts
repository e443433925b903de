// `extract` as its caller sees it: the checks of its request before the model runs, and of its result after.

import { failure, IncipitError } from "../error.js";
import { check, type Rule } from "../options.js";
import { serialize } from "../serialize.js";
import { isStandardSchema, type SchemaIssue, type StandardSchema } from "../standard-schema.js";
import type { Baselines } from "./baselines.js";
import { crossCheck } from "./cross-check.js";
import { assemble, type Draft, pointerTo, withdraw } from "./draft.js";
import { Extractor } from "./extractor.js";
import { COMMON_RULES, isAllText, isRecord, type Send, textOf, withDefaults } from "./request.js";
import { type Schema, type Shape, shapeOf, standAlone } from "./shape.js";
import type { ExtractedField, Extraction, ExtractRequest } from "./types.js";

const MAX_KNOWN_LENGTH = 16_384;

const RULES: Record<keyof ExtractRequest, Rule> = {
  ...COMMON_RULES,
  schema: {
    expected: "a JSON schema as an object, or a Standard Schema such as Zod's",
    accepts: (value) => isRecord(value) || isStandardSchema(value),
    required: true,
  },
  known: { expected: "an object", accepts: (value) => typeof value === "object" },
  onPartial: { expected: "a function", accepts: (value) => typeof value === "function" },
  max_tokens: {
    expected: "a positive whole number",
    accepts: (value) => Number.isSafeInteger(value) && (value as number) > 0,
  },
};

export async function extract(
  sendToEngine: Send,
  baselines: Baselines,
  given: ExtractRequest,
): Promise<Extraction<unknown>> {
  const request = check(given, RULES);
  const send = withDefaults(sendToEngine, request.cache_salt);
  const validator = isStandardSchema(request.schema) ? request.schema : undefined;
  // The copies are plain JSON, and stay as they are if the caller changes the originals meanwhile.
  const { schema, known } = JSON.parse(serialize({ schema: request.schema, known: request.known }));
  if (JSON.stringify(known ?? null).length > MAX_KNOWN_LENGTH) {
    const message = `\`known\` is past the limit of ${MAX_KNOWN_LENGTH} characters of JSON. Add the rest to the result yourself.`;
    throw failure(400, "limit_exceeded", message, { param: "known" });
  }
  await checkSchema(send, schema);
  const shape = shapeOf(schema);
  await checkKnown(send, known, shape, schema);

  const { draft, truncated } = await Extractor.run(send, { ...request, schema, known }, shape);
  const { input, instructions, cache_salt } = request;
  if (isAllText(input)) await crossCheck(draft, { send, baselines, text: textOf(input), instructions, cache_salt });
  const object = validator ? await parse(draft, validator) : assemble(draft);
  const fields: Record<string, ExtractedField> = {};
  assemble(draft, "", fields);
  delete fields[""];
  if (typeof input !== "string") for (const field of Object.values(fields)) delete field.source;
  return { object, fields, truncated };
}

/** A validator may have rules that JSON Schema cannot express. A value that breaks one is left out, if it can be. */
async function parse(draft: Draft, validator: StandardSchema): Promise<unknown> {
  const value = assemble(draft);
  const result = (await validator["~standard"].validate?.(value)) ?? { value };
  if (!result.issues) return result.value;

  const pathOf = ({ path = [] }: SchemaIssue) =>
    Array.from(path, (step) => (typeof step === "object" ? step.key : step));
  if (result.issues.some((issue) => withdraw(draft, pathOf(issue)))) return parse(draft, validator);
  const complaints = result.issues.map(
    (issue) => `At "${pathOf(issue).reduce<string>(pointerTo, "")}": ${issue.message}`,
  );
  const message = `The schema's validator refused a value that is required. Make it optional, or say the rule in its description. ${complaints.join(". ")}`;
  throw failure(422, "validation_failed", message, { param: "schema", cause: { value, issues: result.issues } });
}

/** Compiles a schema, and matches a prefix against it. Nothing is written. */
function tryConstraint(send: Send, guided_json: Schema, prefix = ""): Promise<unknown> {
  return send("chat", { messages: [{ role: "user", content: "JSON" }], prefix, guided_json, max_tokens: 0 });
}

async function checkSchema(send: Send, schema: Schema): Promise<void> {
  try {
    await tryConstraint(send, schema);
  } catch (error) {
    if (!(error instanceof IncipitError && error.param?.startsWith("guided_json"))) throw error;
    const message = error.message.replaceAll("guided_json", "schema");
    throw failure(error.status, error.code, message, { param: "schema" });
  }
}

/** Objects may lack keys, which the model then writes. Any other value must be valid as it is. */
async function checkKnown(send: Send, known: unknown, shape: Shape, root: Schema, pointer = ""): Promise<void> {
  const misfit = (complaint: string, cause?: unknown) =>
    failure(400, "invalid_request", `\`known${pointer}\` ${complaint}`, { param: "known", cause });
  if (known === undefined || (known === null && shape.nullable)) return;

  if (shape.kind === "object" && isRecord(known)) {
    for (const [key, value] of Object.entries(known)) {
      const property = shape.properties.find((property) => property.key === key);
      if (property) await checkKnown(send, value, property.shape, root, pointerTo(pointer, key));
      else if (value !== undefined) throw misfit(`has the key \`${key}\`, which the schema does not list.`);
    }
    return;
  }
  if (shape.kind === "array" && shape.items.kind === "object" && !shape.uniqueItems && Array.isArray(known)) {
    if (known.length < shape.minItems) throw misfit(`must have at least ${shape.minItems} items.`);
    if (known.length > shape.maxItems) throw misfit(`must have at most ${shape.maxItems} items.`);
    for (const [at, item] of known.entries()) await checkKnown(send, item, shape.items, root, pointerTo(pointer, at));
    return;
  }
  try {
    // The brackets show that the value is whole, where `1` alone might be the start of `10`.
    await tryConstraint(send, standAlone({ type: "array", items: shape.schema }, root), JSON.stringify([known]));
  } catch (error) {
    if (!(error instanceof IncipitError && error.code === "prefix_mismatch")) throw error;
    throw misfit(`does not satisfy its schema, which is ${JSON.stringify(shape.schema).slice(0, 500)}.`, error);
  }
}
