// A request as a program that makes it.

import type { ChatRequest, ScoreRequest } from "incipit";
import type { Origin } from "./schema.js";

const LINE_WIDTH = 80;

export function codeFor(request: ChatRequest | ScoreRequest, { model, backend, quantize }: Origin): string {
  const options = { model, backend: backend === "auto" ? undefined : backend, quantize };
  const call =
    "candidates" in request
      ? `const scores = await engine.chat.score(${literal(request)});\nconsole.log(scores);`
      : `const reply = await engine.chat.completions.create(${literal(request)});\nconsole.log(reply.choices[0].message);`;
  return `import { createEngine } from "incipit";\n\nconst engine = await createEngine(${literal(options)});\n${call}\n`;
}

/** A JSON value as one would write it in JavaScript: keys bare where they can be, and short values on one line. */
function literal(value: unknown, indent = ""): string {
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  const inner = `${indent}  `;
  const items = Array.isArray(value)
    ? value.map((item) => literal(item, inner))
    : Object.entries(value)
        .filter(([, item]) => item !== undefined)
        .map(([key, item]) => `${/^[a-z]\w*$/i.test(key) ? key : JSON.stringify(key)}: ${literal(item, inner)}`);
  const [open, close, padding] = Array.isArray(value) ? ["[", "]", ""] : ["{", "}", " "];
  const line = [open, items.join(", "), close].join(padding);
  if (indent && indent.length + line.length <= LINE_WIDTH && !line.includes("\n")) return line;
  return `${open}\n${items.map((item) => `${inner}${item},\n`).join("")}${indent}${close}`;
}
