// How long a second visit takes to open a cached model on one thread, beside release 0.1.0 if `--baseline` is its clone.

import { basename } from "node:path";
import { inProject } from "../scripts/lib/paths.js";
import { ensureAdapter } from "../scripts/lib/tools.js";
import { ensureGguf, ensureRandomGguf } from "./lib/gguf.js";
import { printTable } from "./lib/report.js";
import type { Settings } from "./lib/settings.js";
import { visitInTurns, withSite } from "./lib/visits.js";

const PLACES = [
  ["CPU in Chromium", "inChromium", "cpu"],
  ["CPU in Node", "inNode", "cpu"],
  ["WebGPU in Node", "inNode", "webgpu"],
] as const;

export async function run({ rounds, ggufs, baseline }: Settings): Promise<void> {
  await ensureAdapter();
  const files = ggufs.length > 0 ? ggufs : [await ensureGguf("Q8_0"), await ensureRandomGguf("Q4_K_M", 16)];
  for (const file of files) {
    const rows = await withSite(file, { ours: inProject(), ...(baseline && { baseline }) }, async (site) => {
      const rows = [];
      for (const [name, place, backend] of PLACES) {
        const kinds = [() => site[place]("ours", { backend, threads: 1 })];
        // It has only one thread, and no such option.
        if (baseline) kinds.push(() => site[place]("baseline", { backend }));
        const [ours, theirs] = await visitInTurns(kinds, rounds);
        if (!ours) continue;
        const compared = theirs ? [theirs.open, theirs.open / ours.open, theirs.weights / ours.weights] : [];
        rows.push([name, ours.open, ours.weights, ours.firstToken, ...compared]);
      }
      return rows;
    });
    const head = [
      "",
      "Opens",
      "Of which weights",
      "First token",
      ...(baseline ? ["The baseline opens", "Ratio", "Ratio for the weights"] : []),
    ];
    printTable(`${basename(file)} from the cache, ms`, [head, ...rows]);
  }
}
