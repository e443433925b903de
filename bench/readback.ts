// What WebGPU's readback costs a stream, and how long a submission lasts: in Deno, where each readback can be delayed
// and counted, and in Firefox, which takes 100 ms over one by itself.

import { firefox, runInBrowser } from "../scripts/lib/browsers.js";
import { ensureModel } from "../scripts/lib/model.js";
import { inProject } from "../scripts/lib/paths.js";
import { run as runCommand } from "../scripts/lib/shell.js";
import { ensureAdapter, ensureDeno } from "../scripts/lib/tools.js";
import { bundle } from "./lib/bundle.js";
import { printTable } from "./lib/report.js";
import { tokensASecond } from "./lib/streams.js";

export async function run(): Promise<void> {
  await Promise.all([ensureAdapter(), ensureDeno()]);
  const fixtures = inProject("tests", "fixtures");
  const script = bundle("deno", "readback");
  await runCommand("deno", "run", "--allow-all", "--no-lock", script, `${fixtures}/llama`, await ensureModel());

  const rows = await runInBrowser(firefox(), { "/fixtures/": fixtures }, tokensASecond, "/fixtures/llama");
  printTable("Tokens a second of a tiny model in Firefox", [["", "Alone", "Beside another request"], ...rows]);
}
