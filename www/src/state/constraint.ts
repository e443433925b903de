// The shape that answers must take.

import type { ChatRequest } from "incipit";
import { FieldError, parseJson } from "./failure.js";
import type { Settings } from "./schema.js";

export type ConstraintKind = Exclude<Settings["constraint"], "none">;
type Format = ChatRequest["response_format"];

/** The constraint as a request gives it. With a `leadIn`, it is that text and then the constraint. */
export function responseFormat(settings: Settings, leadIn = ""): Format {
  const kind = settings.constraint;
  if (kind === "none") return undefined;
  const { alone, element } = formats(kind, settings[kind]);
  if (!leadIn) return alone;
  return { type: "structural_tag", format: { type: "sequence", elements: [constant(leadIn), element] } };
}

/** A constraint by itself, and as an element of a structural tag. */
function formats(kind: ConstraintKind, source: string): { alone: Format; element: object } {
  switch (kind) {
    case "schema": {
      const schema = parseJson(source, "constraint", "The schema") as object;
      return {
        alone: { type: "json_schema", json_schema: { name: "answer", schema } },
        element: { type: "json_schema", json_schema: schema },
      };
    }
    case "regex":
      return { alone: { type: "regex", regex: source }, element: { type: "regex", pattern: source } };
    case "choice": {
      const choice = [...new Set(source.split("\n").map((line) => line.trimEnd()))].filter(Boolean);
      if (choice.length === 0) throw new FieldError("constraint", "The list is empty. Write one choice on each line.");
      return { alone: { type: "choice", choice }, element: { type: "or", elements: choice.map(constant) } };
    }
    case "grammar":
      return { alone: { type: "grammar", grammar: source }, element: { type: "grammar", grammar: source } };
  }
}

function constant(value: string): object {
  return { type: "const_string", value };
}
