// What WebGPU's readback costs a stream. It runs in Deno, where a round trip is slow and every one can be counted.

import { ensureModel } from "../scripts/lib/model.js";
import { inProject } from "../scripts/lib/paths.js";
import { run as runCommand } from "../scripts/lib/shell.js";
import { ensureAdapter, ensureDeno } from "../scripts/lib/tools.js";
import { bundle } from "./lib/bundle.js";

export async function run(): Promise<void> {
  await Promise.all([ensureAdapter(), ensureDeno()]);
  const script = bundle("deno", "readback");
  await runCommand(
    "deno",
    "run",
    "--allow-all",
    "--no-lock",
    script,
    inProject("tests", "fixtures", "llama"),
    await ensureModel(),
  );
}
