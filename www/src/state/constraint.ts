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

/** The constraint as a request spells it. With a `leadIn`, it is that text and then the constraint. */
export function responseFormat(leadIn = ""): ChatRequest["response_format"] {
  const kind = constraintKind.value;
  if (kind === "none") return undefined;
  const { alone, element } = spellings(kind, sourceOf(kind));
  if (!leadIn) return alone;
  return { type: "structural_tag", format: { type: "sequence", elements: [constant(leadIn), element] } };
}

/** A constraint by itself, and as an element of a structural tag. */
function spellings(kind: ConstraintKind, source: string): { alone: ChatRequest["response_format"]; element: object } {
  switch (kind) {
    case "schema": {
      const schema = parseSchema(source);
      return {
        alone: { type: "json_schema", json_schema: { name: "answer", schema } },
        element: { type: "json_schema", json_schema: schema },
      };
    }
    case "regex":
      return { alone: { type: "regex", regex: source }, element: { type: "regex", pattern: source } };
    case "choice": {
      const choice = linesOf(source);
      return { alone: { type: "choice", choice }, element: { type: "or", elements: choice.map(constant) } };
    }
    case "grammar":
      return { alone: { type: "grammar", grammar: source }, element: { type: "grammar", grammar: source } };
  }
}

function constant(value: string): object {
  return { type: "const_string", value };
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
