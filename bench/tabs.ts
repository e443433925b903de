// The memory that a second tab adds, with and without `shared`. It reads the sizes of processes as Linux gives them.

import { readFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { type Browser, chromium } from "playwright-core";
import { ensureModel } from "../scripts/lib/model.js";
import { inProject } from "../scripts/lib/paths.js";
import { serve } from "../scripts/lib/server.js";
import { ensureChromium } from "../scripts/lib/tools.js";
import { printTable } from "./lib/report.js";

/** The proportional set size of all the browser's processes, in MB. */
async function memoryOf(browser: Browser): Promise<number> {
  await setTimeout(2000);
  const { processInfo } = await (await browser.newBrowserCDPSession()).send("SystemInfo.getProcessInfo");
  const kilobytes = (id: number) =>
    Number(/^Pss:\s+(\d+)/m.exec(readFileSync(`/proc/${id}/smaps_rollup`, "utf8"))?.[1]);
  return (processInfo.reduce((sum, { id }) => sum + kilobytes(id), 0) * 1024) / 1e6;
}

export async function run(): Promise<void> {
  const page = inProject("tests", "js", "support", "page");
  const site = await serve({ "/incipit/": inProject("pkg", "dist"), "/model/": await ensureModel(), "/": page });
  const rows = [];
  for (const shared of [true, false]) {
    const browser = await chromium.launch({ executablePath: await ensureChromium() });
    const context = await browser.newContext();
    const sizes = [];
    for (let tab = 0; tab < 2; tab++) {
      const page = await context.newPage();
      await page.goto(site.url);
      sizes.push(await memoryOf(browser));
      await page.evaluate(`import("/incipit/index.js").then(async ({ createEngine }) => {
        globalThis.engine = await createEngine({ model: "/model/", backend: "cpu", shared: ${shared} });
        await engine.completions.create({ prompt: "Once upon a time", max_tokens: 4 });
      })`);
      sizes.push(await memoryOf(browser));
    }
    const [, oneTab = 0, blankTab = 0, twoTabs = 0] = sizes;
    rows.push([`shared: ${shared}`, twoTabs - oneTab, twoTabs - blankTab]);
    await browser.close();
  }
  site.close();
  printTable("MB that a second tab adds, with the real model on the CPU", [
    ["", "In all", "Beyond a blank tab"],
    ...rows,
  ]);
}
