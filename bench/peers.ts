// Incipit and wllama in the same Chromium on the same GGUF, in turns. With a GPU, on WebGPU as well.

import { basename, dirname, resolve } from "node:path";
import { type Browser, chromium, type Page } from "playwright-core";
import { inProject } from "../scripts/lib/paths.js";
import { serve } from "../scripts/lib/server.js";
import { outputOf } from "../scripts/lib/shell.js";
import { ensureChromium } from "../scripts/lib/tools.js";
import { bundle } from "./lib/bundle.js";
import { ensureGguf } from "./lib/gguf.js";
import { median } from "./lib/measure.js";
import { printTable } from "./lib/report.js";
import type { Settings } from "./lib/settings.js";
import type { trials } from "./page/trials.js";

type Trial = keyof typeof trials;

const ROWS: [Trial | "memory", string][] = [
  ["load", "Load from the cache, ms"],
  ["prefill", "Prefill of 256, tokens a second"],
  ["decode", "Decode, tokens a second"],
  ["constrained", "Decode under a schema, tokens a second"],
  ["memory", "Resident memory of the tab after these, MB"],
  ["decodeLong", "Decode at 2,048, tokens a second"],
  ["continuation", "First token of a cached continuation, ms"],
];

/** wllama's threads need an isolated page. Incipit does not. */
const ISOLATION = { "Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Embedder-Policy": "require-corp" };
const FLAGS = ["--enable-unsafe-webgpu", "--enable-features=Vulkan"];

export async function run(settings: Settings): Promise<void> {
  const files = settings.ggufs.length > 0 ? settings.ggufs : [await ensureGguf("Q8_0"), await ensureGguf("Q4_0")];
  const browser = await chromium.launch({ executablePath: await ensureChromium(), args: FLAGS });
  try {
    for (const file of files) await compareOn(browser, resolve(file), settings);
  } finally {
    await browser.close();
  }
}

async function compareOn(browser: Browser, file: string, { rounds, threads }: Settings): Promise<void> {
  const mounts = {
    "/incipit/": inProject("pkg", "dist"),
    "/wllama/": inProject("node_modules", "@wllama", "wllama", "esm"),
    "/models/": dirname(file),
    "/": inProject("bench", "page"),
  };
  const server = await serve(mounts, { headers: ISOLATION });
  try {
    const pages = { Incipit: await openPage(browser, server.url), wllama: await openPage(browser, server.url) };
    const url = `${server.url}/models/${encodeURIComponent(basename(file))}`;
    for (const gpu of (await call(pages.Incipit, "hasGpu")) ? [false, true] : [false]) {
      const take = async (name: keyof typeof pages, trial: Trial | "memory", round: number) => {
        if (trial === "memory") return residentMegabytes(browser, pages[name]);
        return call(pages[name], trial, ...(trial === "load" ? [name, { url, gpu, threads }] : [round]));
      };
      // The first load fills each one's cache.
      for (const name of ["Incipit", "wllama"] as const) await take(name, "load", 0);

      const rows = [];
      for (const [trial, label] of ROWS) {
        const [ours, theirs]: [number[], number[]] = [[], []];
        for (let round = 0; round < rounds; round++) {
          ours.push(await take("Incipit", trial, round));
          theirs.push(await take("wllama", trial, round));
        }
        rows.push([label, median(ours), median(theirs), median(ours) / median(theirs)]);
      }
      const device = gpu ? "WebGPU" : `the CPU (wllama's threads: ${threads})`;
      printTable(`${basename(file)} on ${device}, Chromium ${browser.version()}`, [
        ["", "Incipit", "wllama", "Ratio"],
        ...rows,
      ]);
    }
    for (const page of Object.values(pages)) await page.close();
  } finally {
    server.close();
  }
}

async function openPage(browser: Browser, url: string): Promise<Page> {
  const page = await browser.newPage();
  await page.goto(url);
  await page.addScriptTag({ type: "module", path: bundle("page", "trials") });
  await page.waitForFunction("globalThis.trials");
  return page;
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

function call(page: Page, trial: Trial, ...args: unknown[]): Promise<number> {
  return page.evaluate(`trials.${trial}(...${JSON.stringify(args)})`);
}
