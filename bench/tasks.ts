// Whole tasks in Incipit and wllama, in the same Chromium on the same GGUF, in turns. With a GPU, on WebGPU as well.

import { basename, resolve } from "node:path";
import type { Browser, Page } from "playwright-core";
import { outputOf } from "../scripts/lib/shell.js";
import { ensureGguf } from "./lib/gguf.js";
import { requireGpu } from "./lib/gpu-use.js";
import { median } from "./lib/measure.js";
import { call, type Trial, WLLAMA_VERSION, withChromium, withPages } from "./lib/peer-pages.js";
import { printTable } from "./lib/report.js";
import type { Settings } from "./lib/settings.js";

const ROWS: [Trial | "memory", string][] = [
  ["load", "Load from the cache, ms"],
  ["prefill", "Prefill of 256, tokens a second"],
  ["decode", "Decode, tokens a second"],
  ["constrained", "Decode under a schema, tokens a second"],
  ["memory", "Resident memory of the tab after these, MB"],
  ["decodeLong", "Decode at 2,048, tokens a second"],
  ["continuation", "First token of a cached continuation, ms"],
];

export async function run(settings: Settings): Promise<void> {
  const files = settings.ggufs.length > 0 ? settings.ggufs : [await ensureGguf("Q8_0")];
  await withChromium(async (browser) => {
    for (const file of files) await compareOn(browser, resolve(file), settings);
  });
}

function compareOn(browser: Browser, file: string, { rounds, threads }: Settings): Promise<void> {
  return withPages(browser, file, async (pages, url) => {
    for (const gpu of (await call(pages.Incipit, "hasGpu")) ? [false, true] : [false]) {
      const take = async (name: keyof typeof pages, trial: Trial | "memory", round: number) => {
        if (trial === "memory") return residentMegabytes(browser, pages[name]);
        return call(pages[name], trial, ...(trial === "load" ? [name, { url, gpu, threads }] : [round]));
      };
      // The first load fills each one's cache.
      for (const name of ["Incipit", "wllama"] as const) await take(name, "load", 0);
      if (gpu) for (const [name, page] of Object.entries(pages)) await requireGpu(name, page);

      const rows = [];
      for (const [trial, label] of ROWS) {
        const [ours, theirs]: [number[], number[]] = [[], []];
        for (let round = 0; round < rounds; round++) {
          ours.push(await take("Incipit", trial, round));
          theirs.push(await take("wllama", trial, round));
        }
        rows.push([label, median(ours), median(theirs), median(ours) / median(theirs)]);
      }
      const device = gpu ? "WebGPU" : `${threads} CPU threads`;
      printTable(`${basename(file)} on ${device}, Chromium ${browser.version()}`, [
        ["", "Incipit", `wllama ${WLLAMA_VERSION}`, "Ratio"],
        ...rows,
      ]);
    }
  });
}

/** That of the page's process, which its workers share. The browser's own measure leaves out a worker's wasm memory. */
async function residentMegabytes(browser: Browser, page: Page): Promise<number> {
  await browser.startTracing(page, { categories: ["blink.user_timing"] });
  await page.evaluate("performance.mark('here').name");
  const { traceEvents } = JSON.parse(`${await browser.stopTracing()}`) as {
    traceEvents: { name: string; pid: number }[];
  };
  const pid = traceEvents.find((event) => event.name === "here")?.pid;
  return (Number(outputOf("ps", "-o", "rss=", "-p", `${pid}`)) * 1024) / 1e6;
}
