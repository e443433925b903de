// Prefill and decode on the CPU, at one thread and at all: Incipit and wllama in turns in the same Chromium, and native
// llama.cpp, all on the same GGUF.

import { statSync } from "node:fs";
import { basename, resolve } from "node:path";
import type { Browser } from "playwright-core";
import { ensureGguf, ensureRandomGguf, llamaBench } from "./lib/gguf.js";
import { median } from "./lib/measure.js";
import { call, WLLAMA_VERSION, withChromium, withPages } from "./lib/peer-pages.js";
import { printTable } from "./lib/report.js";
import type { Settings } from "./lib/settings.js";

const NAMES = ["Incipit", "wllama"] as const;

export async function run(settings: Settings): Promise<void> {
  const files = [...settings.ggufs];
  for (const type of files.length > 0 ? [] : ["Q8_0", "Q4_K_M"]) {
    files.push(await ensureGguf(type), await ensureRandomGguf(type, 16));
  }
  await withChromium(async (browser) => {
    for (const file of files) await compareOn(browser, resolve(file), settings);
  });
}

async function compareOn(browser: Browser, file: string, { rounds, threads: most }: Settings): Promise<void> {
  // Short on a large model, of which wllama runs about a token a second.
  const sizes = statSync(file).size > 400e6 ? { prefill: 12, decode: 3 } : { prefill: 64, decode: 16 };
  const rows: (string | number)[][] = [];
  await withPages(browser, file, async (pages, url) => {
    for (const threads of new Set([1, most])) {
      for (const name of NAMES) {
        await call(pages[name], "load", name, { url, gpu: false, threads });
        await call(pages[name], "warmUp");
      }
      const native = await llamaBench(file, { ...sizes, rounds, threads, gpu: false });
      for (const trial of ["prefill", "decode"] as const) {
        const speeds = { Incipit: [] as number[], wllama: [] as number[] };
        for (let round = 0; round < rounds; round++) {
          for (const name of NAMES) speeds[name].push(await call(pages[name], trial, round, sizes[trial]));
        }
        const [ours, theirs] = [median(speeds.Incipit), median(speeds.wllama)];
        rows.push([
          `${trial} of ${sizes[trial]}`,
          threads,
          ours,
          theirs,
          ours / theirs,
          native[trial],
          ours / native[trial],
        ]);
      }
    }
  });
  printTable(`${basename(file)}, tokens a second, Chromium ${browser.version()}`, [
    ["", "Threads", "Incipit", `wllama ${WLLAMA_VERSION}`, "Ratio", "llama.cpp", "Ratio"],
    ...rows,
  ]);
}
