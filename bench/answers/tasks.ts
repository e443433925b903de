// The four tasks of the answers benchmark: their rows, their plain requests, and what counts as right.

import { isDeepStrictEqual } from "node:util";
import type { ChatCompletion, ChatRequest, TextCompletion, TextRequest } from "incipit";
import { z } from "zod";
import { Baselines } from "../../pkg/src/answers/baselines.js";
import { classify as classifyWith } from "../../pkg/src/answers/classify.js";
import { extract as extractWith } from "../../pkg/src/answers/extract.js";
import type { Send } from "../../pkg/src/answers/request.js";
import { share } from "../lib/report.js";

/** The requests that both Incipit and wllama answer. */
export interface Runtime {
  chat(request: ChatRequest): Promise<ChatCompletion>;
  text(request: TextRequest): Promise<TextCompletion>;
}

export interface Task<Row, Answer> {
  row: z.ZodType<Row>;
  /** What a row shares with others. The first call with it does work that later ones reuse. */
  questionOf?(row: Row): unknown;
  /** The request that a user would send to any runtime. */
  plain(runtime: Runtime, row: Row): Promise<Answer>;
  /** Incipit's own method for the task, if it has one. It is given `send` so that its requests can be counted. */
  builtIn?(send: Send): (row: Row) => Promise<Answer>;
  /** The columns of the report, by their headings. */
  grade(results: { row: Row; answer: Answer }[]): Record<string, string | number>;
}

const defineTask = <Row, Answer>(task: Task<Row, Answer>) => task;
const jsonObject = z.record(z.string(), z.unknown());
const count = <T>(items: T[], matches: (item: T) => boolean) => items.filter(matches).length;

/** The probability from which a label counts as sure. */
const SURE = 0.9;

const classify = defineTask({
  row: z.object({
    text: z.string(),
    labels: z.union([z.array(z.string()), z.record(z.string(), z.string())]),
    instructions: z.string().optional(),
    expected: z.string(),
  }),
  questionOf: ({ labels, instructions }) => [labels, instructions],
  async plain(runtime, { text, labels, instructions }): Promise<{ label: string; probability?: number }> {
    const names = Array.isArray(labels) ? labels : Object.keys(labels);
    const list = Array.isArray(labels) ? labels : Object.entries(labels).map(([name, about]) => `${name} (${about})`);
    const task = instructions ?? "Classify the user's message.";
    const system = `${task} Reply with exactly one of these labels:\n- ${list.join("\n- ")}`;
    const reply = await runtime.chat({ messages: chatOf(system, text), guided_choice: names, temperature: 0 });
    return { label: reply.choices[0]?.message.content ?? "" };
  },
  builtIn(send) {
    const baselines = new Baselines();
    return async ({ text, labels, instructions }) => {
      const { label, probabilities } = await classifyWith(send, baselines, { input: text, labels, instructions });
      return { label, probability: probabilities[label] };
    };
  },
  grade(results) {
    const isRight = ({ row, answer }: (typeof results)[number]) => answer.label === row.expected;
    const sure = results.filter(({ answer }) => (answer.probability ?? 0) >= SURE);
    return {
      Right: share(count(results, isRight), results.length),
      [`Right at ${SURE} or more`]: sure.length > 0 ? share(count(sure, isRight), sure.length) : "",
    };
  },
});

interface Extracted {
  object: unknown;
  fields?: Record<string, { confidence: number }>;
}

const extract = defineTask({
  row: z.object({ text: z.string(), schema: jsonObject, instructions: z.string().optional(), expected: jsonObject }),
  questionOf: ({ schema, instructions }) => [schema, instructions],
  async plain(runtime, { text, schema, instructions }): Promise<Extracted> {
    const reply = await runtime.chat({
      messages: chatOf(instructions ?? "Extract what the text states, as JSON.", text),
      response_format: { type: "json_schema", json_schema: { name: "record", schema } },
      max_tokens: 256,
      temperature: 0,
    });
    return { object: parseOrNothing(reply.choices[0]?.message.content) };
  },
  builtIn(send) {
    const baselines = new Baselines();
    return ({ text, schema, instructions }) => extractWith(send, baselines, { input: text, schema, instructions });
  },
  grade(results) {
    const records = results.map(({ row, answer }) =>
      compareFields(row.schema, answer.object, row.expected, "").map((field) => ({
        ...field,
        confidence: answer.fields?.[field.pointer]?.confidence,
      })),
    );
    const fields = records.flat();
    const confidences = (isRight: boolean) =>
      fields.filter(({ outcome }) => (outcome === "right") === isRight).flatMap(({ confidence }) => confidence ?? []);
    const withOutcome = (wanted: Outcome) => count(fields, ({ outcome }) => outcome === wanted);
    return {
      "Fields right": share(withOutcome("right"), fields.length),
      Invented: withOutcome("invented"),
      Missed: withOutcome("missed"),
      "Whole records": count(records, (record) => record.every(({ outcome }) => outcome === "right")),
      "Area under the ROC curve": areaUnderCurve(confidences(true), confidences(false)),
    };
  },
});

const infill = defineTask({
  row: z.object({ prompt: z.string(), middle: z.string(), suffix: z.string() }),
  async plain(runtime, { prompt, suffix }) {
    return (await runtime.text({ prompt, suffix, max_tokens: 64, temperature: 0 })).choices[0]?.text ?? "";
  },
  grade(results) {
    const trimLines = (text: string) => text.replace(/[^\S\n]+\n/g, "\n");
    const isRight = ({ row, answer }: (typeof results)[number]) =>
      trimLines(answer + row.suffix) === trimLines(row.middle + row.suffix);
    return { Right: share(count(results, isRight), results.length) };
  },
});

const calls = defineTask({
  row: z.object({
    text: z.string(),
    function: z.looseObject({ name: z.string() }),
    accepted: z.record(z.string(), z.array(z.unknown())),
  }),
  async plain(runtime, row) {
    const reply = await runtime.chat({
      messages: [{ role: "user", content: row.text }],
      tools: [{ type: "function", function: row.function }],
      max_tokens: 256,
      temperature: 0,
    });
    return parseOrNothing(reply.choices[0]?.message.tool_calls?.[0]?.function.arguments);
  },
  grade(results) {
    const isRight = ({ row, answer }: (typeof results)[number]) => isAccepted(answer, row.accepted);
    return { Right: share(count(results, isRight), results.length) };
  },
});

export const TASKS = { classify, extract, infill, calls };

function chatOf(system: string, text: string): ChatRequest["messages"] {
  return [
    { role: "system", content: system },
    { role: "user", content: text },
  ];
}

/** A reply that was cut short is no JSON, and counts as no answer. */
function parseOrNothing(json: string | null | undefined): unknown {
  try {
    return JSON.parse(json ?? "");
  } catch {
    return undefined;
  }
}

const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

type Outcome = "right" | "wrong" | "invented" | "missed";

/** Each property of the schema is a field, and so is each property of a nested object. An array is one field. */
function compareFields(
  schema: unknown,
  found: unknown,
  expected: unknown,
  pointer: string,
): { pointer: string; outcome: Outcome }[] {
  if (isObject(schema) && isObject(schema.properties)) {
    return Object.entries(schema.properties).flatMap(([key, property]) => {
      const valueIn = (object: unknown) => (isObject(object) ? object[key] : undefined);
      const step = key.replaceAll("~", "~0").replaceAll("/", "~1");
      return compareFields(property, valueIn(found), valueIn(expected), `${pointer}/${step}`);
    });
  }
  const [ours, theirs] = [normalize(found), normalize(expected)];
  if (isDeepStrictEqual(ours, theirs)) return [{ pointer, outcome: "right" }];
  return [{ pointer, outcome: theirs === undefined ? "invented" : ours === undefined ? "missed" : "wrong" }];
}

/** Removes what does not count: case, a leading article or preposition, and the ways to say that there is no value. */
function normalize(value: unknown): unknown {
  if (typeof value === "string")
    return (
      value
        .toLowerCase()
        .trim()
        .replace(/^(the|in|at|on) /, "") || undefined
    );
  if (Array.isArray(value)) return value.length > 0 ? value.map(normalize) : undefined;
  if (!isObject(value)) return value ?? undefined;
  const entries = Object.entries(value).map(([key, item]) => [key, normalize(item)]);
  return Object.fromEntries(entries.filter(([, item]) => item !== undefined));
}

/** The chance that a right field has a higher confidence than a wrong one. A tie counts as half. */
function areaUnderCurve(right: number[], wrong: number[]): number | string {
  if (right.length === 0 || wrong.length === 0) return "";
  const wins = right.map((ours) => count(wrong, (other) => ours > other) + count(wrong, (other) => ours === other) / 2);
  return wins.reduce((sum, each) => sum + each) / (right.length * wrong.length);
}

/** Whether each argument is one of those that are accepted for it. `""` accepts its absence. */
function isAccepted(found: unknown, accepted: Record<string, unknown>): boolean {
  if (!isObject(found) || Object.keys(found).some((key) => !Object.hasOwn(accepted, key))) return false;
  return Object.entries(accepted).every(
    ([key, options]) => Array.isArray(options) && options.some((option) => isSameArgument(found[key] ?? "", option)),
  );
}

function isSameArgument(found: unknown, option: unknown): boolean {
  if (isObject(option)) return isAccepted(found, option);
  if (Array.isArray(option)) {
    if (!Array.isArray(found) || found.length !== option.length) return false;
    return option.every((item, at) => isSameArgument(found[at], item));
  }
  const bare = (value: unknown) => (typeof value === "string" ? value.toLowerCase().replace(/[\s\p{P}]/gu, "") : value);
  return bare(found) === bare(option);
}
