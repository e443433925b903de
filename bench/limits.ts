// How soon too much is refused, and how the cost of a request grows with its size, on a model too small to matter.

import { createEngine, type Engine, IncipitError } from "incipit";
import { BUSY_TEMPLATE, CASES, chat, keys, list, TINY } from "../tests/js/limits/cases.js";
import { median, timed } from "./lib/measure.js";
import { printTable } from "./lib/report.js";
import type { Settings } from "./lib/settings.js";

/** The usual size of something, and a request with some size of it. `round` keeps a compiled schema from being reused. */
const GROWING: Record<string, [number, (size: number, round: number) => object]> = {
  "Messages, truncated to fit": [
    99,
    (size) => ({
      messages: list(size | 1, (at) => ({ role: at % 2 ? "assistant" : "user", content: `This is turn ${at}.` })),
      truncation: "auto",
    }),
  ],
  "Properties in a schema": [
    10,
    (size, round) => ({
      guided_json: { type: "object", properties: keys(size, { type: "string" }), title: `${round}` },
    }),
  ],
  "Stop strings": [
    2,
    (size) => ({ stop: list(size, (at) => `the end of part ${at}`), max_tokens: 200, ignore_eos: true }),
  ],
};

export async function run({ rounds }: Settings): Promise<void> {
  await refusals(rounds);
  await growth(rounds);
}

async function refusals(rounds: number): Promise<void> {
  const engine = await createEngine({ ...TINY, chatTemplate: BUSY_TEMPLATE });
  const rows = [];
  for (const [name, { most, words, prepare }] of Object.entries(CASES)) {
    const send = prepare(10 * most);
    const times = await timesOf(rounds, () => refusalOf(send(engine), words));
    rows.push([name, most.toLocaleString("en"), Math.max(...times)]);
  }
  await engine.dispose();
  printTable("Refusing ten times a limit", [["Limit", "Value", "Slowest, ms"], ...rows]);
}

async function growth(rounds: number): Promise<void> {
  const engine = await createEngine(TINY);
  const rows = [];
  for (const [name, [usual, fields]] of Object.entries(GROWING)) {
    const cost = (size: number) => costOf(engine, rounds, (round) => fields(size, round));
    const [once, tenfold, hundredfold] = [await cost(usual), await cost(10 * usual), await cost(100 * usual)];
    rows.push([name, usual, once, tenfold, hundredfold, tenfold / once, hundredfold / tenfold]);
  }
  await engine.dispose();
  const head = ["What grows", "Usual", "1×, ms", "10×, ms", "100×, ms", "10× / 1×", "100× / 10×"];
  printTable("The cost of ten and a hundred times the usual", [head, ...rows]);
}

/** The median time of a request, after a first run that is not counted. */
async function costOf(engine: Engine, rounds: number, fields: (round: number) => object): Promise<number> {
  const times = await timesOf(rounds + 1, (round) => chat(fields(round))(engine));
  return median(times.slice(1));
}

async function timesOf(rounds: number, work: (round: number) => Promise<unknown>): Promise<number[]> {
  const times = [];
  for (let round = 0; round < rounds; round++) times.push((await timed(() => work(round)))[1]);
  return times;
}

async function refusalOf(sent: Promise<unknown>, words: string): Promise<void> {
  const outcome = await sent.catch((error) => error);
  if (outcome instanceof IncipitError && outcome.message.includes(words)) return;
  throw new Error(`Expected a refusal that names "${words}", and got ${outcome}.`);
}
