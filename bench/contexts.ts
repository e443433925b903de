// What `persistContext` saves after a reload, and what storing costs a stream beside it.

import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type ChatMessage, createEngine, type Engine } from "incipit";
import { ensureModel } from "../scripts/lib/model.js";
import { median, timed } from "./lib/measure.js";
import { printTable } from "./lib/report.js";

const log = Array.from(
  { length: 108 },
  (_, day) => `On day ${day + 1} the ferry left at ${(day * 7) % 12} with ${day + 20} people.`,
);
const first: ChatMessage[] = [{ role: "user", content: `${log.join(" ")} What is this text about?` }];
const greedy = { temperature: 0, max_tokens: 16 };

/** The time between the chunks of a stream, in ms. */
async function gaps(engine: Engine, prompt: string): Promise<number[]> {
  const times: number[] = [];
  for await (const _ of await engine.completions.create({ prompt, max_tokens: 60, ignore_eos: true, stream: true })) {
    times.push(performance.now());
  }
  return times.slice(1).map((time, index) => time - (times[index] ?? time));
}

export async function run(): Promise<void> {
  const options = { model: await ensureModel(), backend: "cpu", quantize: "q8_0" } as const;
  const storage = await mkdtemp(join(tmpdir(), "incipit-contexts-"));
  process.env.INCIPIT_CACHE = storage;

  const before = await createEngine({ ...options, persistContext: true });
  const alone = await gaps(before, "Once");
  const { choices } = await before.chat.completions.create({ messages: first, ...greedy });
  const whileSaving = await gaps(before, "Twice");
  await before.dispose();

  const answer = choices[0]?.message.content ?? "";
  const messages: ChatMessage[] = [...first, { role: "assistant", content: answer }, { role: "user", content: "Why?" }];
  const nextTurn = async (persistContext: boolean) => {
    await using engine = await createEngine({ ...options, persistContext });
    const [{ usage }, time] = await timed(() => engine.chat.completions.create({ messages, ...greedy, max_tokens: 1 }));
    const reply = await engine.chat.completions.create({ messages, ...greedy });
    return { time, tokens: usage.prompt_tokens, text: reply.choices[0]?.message.content };
  };
  const [resumed, cold] = [await nextTurn(true), await nextTurn(false)];
  printTable(`The first token of the next turn, after ${cold.tokens} tokens, in a new engine`, [
    ["Cold, ms", "Resumed, ms", "Ratio", "The same reply"],
    [cold.time, resumed.time, cold.time / resumed.time, `${cold.text === resumed.text}`],
  ]);
  printTable("Between the chunks of a stream, ms", [
    ["", "Median", "Longest"],
    ["Alone", median(alone), Math.max(...alone)],
    ["While that context is being stored", median(whileSaving), Math.max(...whileSaving)],
  ]);
  delete process.env.INCIPIT_CACHE;
  await rm(storage, { recursive: true });
}
