// What threads give the CPU backend in Node, on a quiet machine and beside a busy process.

import { spawn } from "node:child_process";
import { Session } from "node:inspector/promises";
import { basename } from "node:path";
import { createEngine, type Engine } from "incipit";
import { ensureGguf } from "./lib/gguf.js";
import { median } from "./lib/measure.js";
import { printTable } from "./lib/report.js";
import type { Settings } from "./lib/settings.js";
import { decodeSpeed, prefillSpeed } from "./lib/speed.js";

const TRIALS = {
  "Prefill of 96": (engine: Engine) => prefillSpeed(engine, 96),
  "Decode of 24": (engine: Engine) => decodeSpeed(engine, 24),
};
type Trial = (engine: Engine) => Promise<number>;

export async function run({ rounds, threads, ggufs }: Settings): Promise<void> {
  const model = ggufs[0] ?? (await ensureGguf("Q8_0"));
  const one = await createEngine({ model, backend: "cpu", threads: 1 });
  const all = await createEngine({ model, backend: "cpu", threads });

  /** The two engines take turns. On a shared host, only their fastest turns are sure to have had whole cores. */
  async function compare(trial: Trial) {
    const pairs = [];
    for (let round = 0; round < rounds; round++) pairs.push({ one: await trial(one), all: await trial(all) });
    const fastest = [Math.max(...pairs.map(({ one }) => one)), Math.max(...pairs.map(({ all }) => all))] as const;
    return { fastest, ratio: fastest[1] / fastest[0], medianRatio: median(pairs.map(({ one, all }) => all / one)) };
  }

  const rows = [];
  for (const [name, trial] of Object.entries(TRIALS)) {
    for (const engine of [one, all]) await trial(engine);
    const { fastest, ratio, medianRatio } = await compare(trial);
    const busy = await besideBusyProcess(() => compare(trial));
    rows.push([name, ...fastest, ratio, medianRatio, busy.medianRatio, 100 * (await serialShare(() => trial(one)))]);
  }
  await Promise.all([one.dispose(), all.dispose()]);
  printTable(`${basename(model)}, tokens a second in the fastest turns`, [
    [
      "",
      "1 thread",
      `${all.info.threads} threads`,
      "Ratio",
      "Median ratio",
      "Beside a busy process",
      "Serial share, %",
    ],
    ...rows,
  ]);
}

async function besideBusyProcess<T>(work: () => Promise<T>): Promise<T> {
  const busy = spawn(process.execPath, ["--eval", "for (;;);"]);
  return work().finally(() => busy.kill());
}

/** The share of a profile's samples that are outside the kernels, which are all that runs in parallel. */
async function serialShare(work: () => Promise<unknown>): Promise<number> {
  const session = new Session();
  session.connect();
  await session.post("Profiler.enable");
  await session.post("Profiler.start");
  await work();
  const { nodes } = (await session.post("Profiler.stop")).profile;
  session.disconnect();

  const byId = new Map(nodes.map((node) => [node.id, node]));
  const samplesUnder = (id: number): number => {
    const { hitCount = 0, children = [] } = byId.get(id) ?? {};
    return children.reduce((sum, child) => sum + samplesUnder(child), hitCount);
  };
  const samplesIn = (name: string) =>
    nodes.filter((node) => node.callFrame.functionName === name).reduce((sum, { id }) => sum + samplesUnder(id), 0);
  // The kernels are a wasm module of their own, and the hottest function is one of them.
  const [hottest] = [...nodes].sort((a, b) => (b.hitCount ?? 0) - (a.hitCount ?? 0));
  if (!hottest?.callFrame.url.startsWith("wasm:")) throw new Error("The profile's hottest function is not a kernel.");
  const parallel = nodes
    .filter((node) => node.callFrame.scriptId === hottest.callFrame.scriptId)
    .reduce((sum, { hitCount = 0 }) => sum + hitCount, 0);
  // The profiler's own commands run under `post`.
  return 1 - parallel / (samplesIn("(root)") - samplesIn("post"));
}
