// The shape that answers must take.

import { signal } from "@preact/signals";
import { type ChatRequest, IncipitError } from "incipit";
import { messageOf } from "../format.js";

const SCHEMA = `{
  "type": "object",
  "properties": {
    "name": { "type": "string" },
    "city": { "type": "string" },
    "age": { "type": "integer" }
  },
  "required": ["name", "city", "age"],
  "additionalProperties": false
}`;

const GRAMMAR = `root ::= item item item
item ::= "- " [A-Z] [a-z ]+ "\\n"`;

export const CONSTRAINTS = {
  schema: { label: "JSON Schema", sample: SCHEMA },
  regex: { label: "Regular expression", sample: String.raw`\d{4}-\d{2}-\d{2}` },
  choice: { label: "Choices, one a line", sample: "Yes\nNo" },
  grammar: { label: "Grammar, in GBNF or Lark", sample: GRAMMAR },
};

export type ConstraintKind = keyof typeof CONSTRAINTS;

export const constraintKind = signal<ConstraintKind | "none">("none");

/** Whether a prefix is left out of the constraint even where it could start a match. */
export const isPrefixExempt = signal(false);

/** What the user has written for each kind, in place of its sample. */
export const constraintSources = signal<Partial<Record<ConstraintKind, string>>>({});

export function sourceOf(kind: ConstraintKind): string {
  return constraintSources.value[kind] ?? CONSTRAINTS[kind].sample;
}

export function linesOf(text: string): string[] {
  return text.split("\n").filter((line) => line !== "");
}

/** The constraint as a request spells it. A regex or a choice can take in the `leadIn` that stands before it. */
export function responseFormat(leadIn = ""): ChatRequest["response_format"] {
  const kind = constraintKind.value;
  if (kind === "none") return undefined;
  const source = sourceOf(kind);
  switch (kind) {
    case "schema":
      return { type: "json_schema", json_schema: { name: "answer", schema: parseSchema(source) } };
    case "regex":
      return { type: "regex", regex: leadIn ? `${escapeRegex(leadIn)}(?:${source})` : source };
    case "choice":
      return { type: "choice", choice: linesOf(source).map((line) => leadIn + line) };
    case "grammar":
      return { type: "grammar", grammar: source };
  }
}

export function blamesConstraint(error: unknown): boolean {
  if (error instanceof SchemaSyntaxError) return true;
  if (!(error instanceof IncipitError)) return false;
  return ["invalid_constraint", "prefix_mismatch"].includes(error.code) || /^response_format/.test(error.param ?? "");
}

class SchemaSyntaxError extends Error {}

function parseSchema(source: string): object {
  try {
    return JSON.parse(source);
  } catch (error) {
    throw new SchemaSyntaxError(`The schema is not JSON. ${messageOf(error)}`);
  }
}

function escapeRegex(text: string): string {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
}
