// What the step loop and the cache save, on the CPU backend at Q8_0.

import { setTimeout as sleep } from "node:timers/promises";
import { createEngine, type Engine } from "incipit";
import { ensureModel } from "../scripts/lib/model.js";
import { ask, contentOf, forgetLogits } from "./lib/chat.js";
import { filler, median, STEADY, timed } from "./lib/measure.js";
import { watchWasmMemory } from "./lib/memory.js";
import { printTable } from "./lib/report.js";
import type { Settings } from "./lib/settings.js";

const open = async () => createEngine({ model: await ensureModel(), backend: "cpu", quantize: "q8_0" });

export async function run({ rounds }: Settings): Promise<void> {
  const engine = await open();
  await together(engine, rounds);
  await drafts(engine, rounds);
  await typing(engine);
  await engine.dispose();
  await memory();
}

async function together(engine: Engine, rounds: number): Promise<void> {
  const speed = async (requests: number, n: number) => {
    const one = (_: unknown, at: number) =>
      engine.chat.completions.create(ask(`Tell story ${at}.`, "", { ...STEADY, n, max_tokens: 64 }));
    await forgetLogits(engine);
    const [, time] = await timed(() => Promise.all(Array.from({ length: requests }, one)));
    return (requests * n * 64_000) / time;
  };
  await speed(4, 1);
  const speeds: [number, number, number][] = [];
  for (let round = 0; round < rounds; round++) speeds.push([await speed(1, 1), await speed(4, 1), await speed(1, 4)]);
  const row = (name: string, at: 0 | 1 | 2) => [
    name,
    median(speeds.map((all) => all[at])),
    median(speeds.map((all) => all[at] / all[0])),
  ];
  printTable("Replies at once", [
    ["", "Tokens a second", "To one"],
    row("One", 0),
    row("Four requests", 1),
    row("n: 4", 2),
  ]);
}

const CODE = `def summarize_orders(orders, tax_rate):
    total = 0
    for order in orders:
        if order.status == "cancelled":
            continue
        subtotal = order.quantity * order.unit_price
        total += subtotal + subtotal * tax_rate
    average = total / len(orders) if orders else 0
    return {"total": round(total, 2), "average": round(average, 2)}
`;
const PROSE = `The ferry leaves the north pier at a quarter past seven, calls at two small islands, and reaches the mainland \
shortly before noon. Passengers with bicycles should arrive twenty minutes early, because the lower deck is loaded first.`;

async function drafts(engine: Engine, rounds: number): Promise<void> {
  const tasks = [
    ["Copy prose", `Repeat this text exactly:\n\n${PROSE}`, "The ferry"],
    [
      "Edit code",
      `Rename the function to report_orders and change nothing else:\n\n${CODE}`,
      "```python\ndef report_orders",
    ],
    ["Explain", "Explain why the sky is blue.", ""],
    ["Tell a story", "Write a short story about a lighthouse keeper.", ""],
    ["Write code", "Write a Python function that merges two sorted lists.", ""],
  ] as const;
  const rows = [];
  for (const [name, user, prefix] of tasks) {
    const request = ask(user, prefix, { max_tokens: 96, stop: ["```\n"] });
    // So cold a sampler writes the greedy text, and gets no drafts.
    const undrafted = { ...request, temperature: 1e-4, top_k: 2 };
    const afresh = (fields: typeof request) => forgetLogits(engine).then(() => engine.chat.completions.create(fields));
    const reply = await afresh(request);
    const speedups = [];
    let same = true;
    for (let round = 0; round < rounds; round++) {
      const [plain, drafted] = [await afresh(undrafted), await afresh(request)];
      speedups.push(plain.incipit.decode_ms / drafted.incipit.decode_ms);
      same &&= contentOf(plain) === contentOf(drafted);
    }
    const passes = reply.incipit.forward_passes;
    rows.push([name, reply.usage.completion_tokens, passes, median(speedups), same ? "yes" : "no"]);
  }
  printTable("Drafts from the prompt", [
    ["Task", "Tokens", "Forward passes", "Speed to no drafts", "Same text"],
    ...rows,
  ]);
}

/** Each keystroke starts a request and aborts the one before. */
async function typing(engine: Engine): Promise<void> {
  const [start, typed] = [filler(1000, 0), " and then the old keeper climbed the stairs slowly"];
  const request = (length: number) => ask("Go on.", start + typed.slice(0, length), { max_tokens: 1 });
  const [, cold] = await timed(() => engine.chat.completions.create(request(0)));

  const times: number[] = [];
  const cachedOf = new Map([[0, 0]]);
  for (let length = 1; length <= typed.length; length++) {
    const keystroke = new AbortController();
    const answered = timed(() => engine.chat.completions.create(request(length), { signal: keystroke.signal })).then(
      ([{ usage }, time]) => {
        times.push(time);
        cachedOf.set(length, usage.prompt_tokens_details.cached_tokens);
      },
      (error) => (keystroke.signal.aborted ? undefined : Promise.reject(error)),
    );
    await (length < typed.length ? sleep(80) : answered);
    keystroke.abort();
  }

  const earlier: number[][] = [];
  let [run, again] = [0, 0];
  for (const [length, cached] of cachedOf) {
    const { tokens } = await engine.render(request(length));
    if (length > 0) run += tokens.length - cached;
    again += Math.max(0, ...earlier.map((other) => commonLength(tokens, other) - cached));
    earlier.push(tokens);
  }
  printTable(`Typing ${typed.length} characters, 80 ms apart, onto a 1,000-token prefix`, [
    ["Cold, ms", "Answered before the next key", "First token, median ms", "Prompt tokens run", "Had run before"],
    [cold, times.length, median(times), run, again],
  ]);
}

function commonLength(tokens: number[], others: number[]): number {
  const first = tokens.findIndex((token, at) => token !== others[at]);
  return first < 0 ? tokens.length : first;
}

async function memory(): Promise<void> {
  const wasmBytes = watchWasmMemory();
  const engine = await open();
  const rows = [];
  for (const tokens of [1, 400, 4000]) {
    await engine.completions.create({ prompt: filler(tokens, 0), max_tokens: 1 });
    rows.push([tokens, wasmBytes() / 1e6]);
  }
  await engine.dispose();
  printTable("Memory against the prompt's length", [["Tokens", "Wasm memory, MB"], ...rows]);
}
