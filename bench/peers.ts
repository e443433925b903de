// Prefill and decode on the CPU, at one thread and at all: Incipit and wllama in turns in the same Chromium, and native
// llama.cpp, all on the same GGUF. With a GPU, Incipit and wllama on WebGPU as well.

import { statSync } from "node:fs";
import { basename, resolve } from "node:path";
import type { Browser, Page } from "playwright-core";
import { ensureGguf, ensureRandomGguf, llamaBench } from "./lib/gguf.js";
import { requireGpu } from "./lib/gpu-use.js";
import { median } from "./lib/measure.js";
import { call, WLLAMA_VERSION, withChromium, withPages } from "./lib/peer-pages.js";
import { printTable } from "./lib/report.js";
import type { Settings } from "./lib/settings.js";

const NAMES = ["Incipit", "wllama"] as const;

const GPU_SIZES = { prefill: 512, decode: 128 };
/** On a GPU, Incipit aims at this many times wllama's speed. */
const GPU_AIM = 1.5;

export async function run(settings: Settings): Promise<void> {
  const files = [...settings.ggufs];
  for (const type of files.length > 0 ? [] : ["Q8_0", "Q4_K_M"]) {
    files.push(await ensureGguf(type), await ensureRandomGguf(type, 16));
  }
  await withChromium(async (browser) => {
    for (const file of files) {
      await compareOn(browser, resolve(file), settings);
      await compareOnGpu(browser, resolve(file), settings);
    }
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
        const [ours, theirs] = await timeInTurns(pages, trial, sizes[trial], rounds);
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

async function compareOnGpu(browser: Browser, file: string, { rounds }: Settings): Promise<void> {
  await withPages(browser, file, async (pages, url) => {
    if (!(await call(pages.Incipit, "hasGpu"))) return console.log("\nThere is no GPU, so WebGPU is not compared.");
    for (const name of NAMES) {
      await call(pages[name], "load", name, { url, gpu: true, threads: 1 });
      await requireGpu(name, pages[name]);
    }
    const rows = [];
    for (const trial of ["prefill", "decode"] as const) {
      const [ours, theirs] = await timeInTurns(pages, trial, GPU_SIZES[trial], rounds);
      rows.push([`${trial} of ${GPU_SIZES[trial]}`, ours, theirs, ours / theirs, GPU_AIM]);
    }
    printTable(`${basename(file)} on WebGPU, tokens a second, Chromium ${browser.version()}`, [
      ["", "Incipit", `wllama ${WLLAMA_VERSION}`, "Ratio", "Aim"],
      ...rows,
    ]);
  });
}

/** The median speeds of Incipit and of wllama. */
async function timeInTurns(
  pages: Record<(typeof NAMES)[number], Page>,
  trial: "prefill" | "decode",
  tokens: number,
  rounds: number,
): Promise<[number, number]> {
  const speeds = { Incipit: [] as number[], wllama: [] as number[] };
  for (let round = 0; round < rounds; round++) {
    for (const name of NAMES) speeds[name].push(await call(pages[name], trial, round, tokens));
  }
  return [median(speeds.Incipit), median(speeds.wllama)];
}
