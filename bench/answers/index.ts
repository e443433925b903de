// How often a model is right on tasks with known answers, and at what cost. docs/answers.md gives the files' format.

import { existsSync, readFileSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import {
  type ChatChunk,
  type ChatRequest,
  createEngine,
  type Engine,
  type ScoreRequest,
  type TextRequest,
} from "incipit";
import { z } from "zod";
import { mean, type Send } from "../../pkg/src/answers/request.js";
import { ensureGranite } from "../../scripts/lib/model.js";
import { ensureGguf } from "../lib/gguf.js";
import { WLLAMA_VERSION } from "../lib/peer-pages.js";
import { printTable } from "../lib/report.js";
import type { Settings } from "../lib/settings.js";
import { type Runtime, TASKS, type Task } from "./tasks.js";
import { withWllama } from "./wllama.js";

const METHODS = ["plain", "built-in", "wllama"];

/** A line of the report, by the headings of its columns. */
type Line = Record<string, string | number>;

export async function run({ answers: options, threads }: Settings): Promise<void> {
  const { data, rows: range } = options;
  if (!data) throw new Error("The answers benchmark needs --data FOLDER. docs/answers.md describes its files.");
  const methods = choose("method", options.methods, METHODS);
  const fileOf = (name: string) => join(data, `${name}.jsonl`);
  const tasks = choose("task", options.tasks, Object.keys(TASKS))
    .filter((name) => options.tasks.length > 0 || existsSync(fileOf(name)))
    .map((name) => {
      const task = TASKS[name as keyof typeof TASKS] as Task<unknown, unknown>;
      return { name, task, rows: slice(readRows(fileOf(name), task.row), range) };
    });
  if (tasks.length === 0) throw new Error(`${data} has none of ${Object.keys(TASKS).join(".jsonl, ")}.jsonl.`);

  for (const model of options.models.length > 0 ? options.models : [await ensureGranite()]) {
    await using engine = await createEngine({ model, backend: "cpu", quantize: "q8_0", threads });
    for (const { name, task, rows } of tasks) {
      const lines: Line[] = [];
      if (methods.includes("plain")) {
        const line = await measureIncipit(engine, task, rows, (runtime) => (row) => task.plain(runtime, row));
        lines.push({ Method: "The plain request", ...line });
      }
      const { builtIn } = task;
      if (methods.includes("built-in") && builtIn) {
        const line = await measureIncipit(engine, task, rows, ({ send }) => builtIn(send));
        lines.push({ Method: `\`engine.${name}\``, ...line });
      }
      if (methods.includes("wllama")) {
        await withWllama(await ggufOf(model), engine, threads, async (runtime) => {
          const line = await measure(task, rows, (row) => task.plain(runtime, row));
          lines.push({ Method: `The plain request in wllama ${WLLAMA_VERSION}`, ...line });
        });
      }
      const headings = [...new Set(lines.flatMap(Object.keys))];
      const cells = lines.map((line) => headings.map((heading) => line[heading] ?? ""));
      printTable(`${name}, ${basename(model)}, ${rows.length} rows`, [headings, ...cells]);
    }
  }
}

/** Starts with an empty cache, so that the costs include those of the first call. */
async function measureIncipit<Row, Answer>(
  engine: Engine,
  task: Task<Row, Answer>,
  rows: Row[],
  method: (runtime: CountingRuntime) => (row: Row) => Promise<Answer>,
): Promise<Line> {
  await engine.clearContext();
  const runtime = new CountingRuntime(engine);
  const answerTo = method(runtime);
  const costs: { seconds: number; isFirst: boolean }[] = [];
  const questions = new Set<string>();
  const line = await measure(task, rows, async (row) => {
    const before = process.cpuUsage();
    const answer = await answerTo(row);
    const { user, system } = process.cpuUsage(before);
    const question = JSON.stringify(task.questionOf?.(row) ?? null);
    costs.push({ seconds: (user + system) / 1e6, isFirst: !questions.has(question) });
    questions.add(question);
    return answer;
  });
  const meanSeconds = (some: typeof costs) => (some.length > 0 ? mean(some.map(({ seconds }) => seconds)) : "");
  return {
    ...line,
    "Forward passes a row": runtime.passes / rows.length,
    "CPU seconds a row": meanSeconds(costs),
    ...(task.questionOf && { "After the first call": meanSeconds(costs.filter(({ isFirst }) => !isFirst)) }),
  };
}

/** An engine that counts the forward passes of its requests. A `chat.score` is one, as its candidates are one batch. */
class CountingRuntime implements Runtime {
  passes = 0;
  readonly #engine: Engine;

  constructor(engine: Engine) {
    this.#engine = engine;
  }

  async chat(request: ChatRequest) {
    return this.#count(await this.#engine.chat.completions.create({ ...request, stream: false }));
  }

  async text(request: TextRequest) {
    return this.#count(await this.#engine.completions.create({ ...request, stream: false }));
  }

  readonly send = (async (method, request) => {
    if (method === "score") {
      this.passes += 1;
      return this.#engine.chat.score(request as ScoreRequest);
    }
    const reply = await this.#engine.chat.completions.create(request);
    return Symbol.asyncIterator in reply ? this.#countChunks(reply) : this.#count(reply);
  }) as Send;

  async *#countChunks(chunks: AsyncIterable<ChatChunk>) {
    for await (const chunk of chunks) yield this.#count(chunk);
  }

  #count<Reply extends { incipit?: { forward_passes: number } }>(reply: Reply): Reply {
    this.passes += reply.incipit?.forward_passes ?? 0;
    return reply;
  }
}

/** Answers the rows one at a time, as a page would. */
async function measure<Row, Answer>(
  task: Task<Row, Answer>,
  rows: Row[],
  answerTo: (row: Row) => Promise<Answer>,
): Promise<Line> {
  const start = performance.now();
  const results = [];
  for (const row of rows) results.push({ row, answer: await answerTo(row) });
  const seconds = (performance.now() - start) / 1000;
  return { ...task.grade(results), "Seconds a row": seconds / rows.length };
}

async function ggufOf(model: string): Promise<string> {
  if (!existsSync(model))
    throw new Error("wllama needs the model as a local folder or GGUF. Or leave it out: --method.");
  return model.endsWith(".gguf") ? resolve(model) : ensureGguf("Q8_0", resolve(model));
}

/** The names that an option chose, or all of them. */
function choose(option: string, chosen: string[], known: string[]): string[] {
  const unknown = chosen.find((name) => !known.includes(name));
  if (unknown) throw new Error(`There is no ${option} "${unknown}". Choose from ${known.join(", ")}.`);
  return chosen.length > 0 ? chosen : known;
}

function readRows<Row>(path: string, row: z.ZodType<Row>): Row[] {
  const lines = new TextDecoder().decode(readFileSync(path)).split("\n");
  return lines.flatMap((line, at) => {
    try {
      return line.trim() === "" ? [] : [row.parse(JSON.parse(line))];
    } catch (error) {
      const cause = error instanceof z.ZodError ? z.prettifyError(error) : `It is not JSON in UTF-8. ${error}`;
      throw new Error(`Line ${at + 1} of ${path} cannot be read.\n${cause}`);
    }
  });
}

/** `range` is `START:END:STEP`, as in Python's slices. */
function slice<Row>(rows: Row[], range: string): Row[] {
  const match = /^(\d*):(\d*)(?::(\d*))?$/.exec(range);
  if (!match)
    throw new Error(`--rows takes START:END:STEP, such as :20 for the first 20 rows or ::4 for every fourth.`);
  const [start, end, step] = [Number(match[1]), Number(match[2] || rows.length), Number(match[3] || 1)];
  const chosen = rows.slice(start, end).filter((_, at) => at % step === 0);
  if (chosen.length === 0) throw new Error(`--rows ${range} chooses none of the ${rows.length} rows.`);
  return chosen;
}
