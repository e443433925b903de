import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { script } from "../support/scripts.mjs";

const { inCache } = await script("paths");
const run = promisify(execFile);

/** Runs a program with Python's `openai` package, which is installed in the tool cache on first use. */
export async function runPython(program, ...args) {
  const folder = inCache("python-openai");
  const python = join(folder, "bin", "python");
  await run(python, ["-c", "import openai"]).catch(async () => {
    await run("python3", ["-m", "venv", "--clear", folder]);
    await run(python, ["-m", "pip", "install", "--quiet", "openai"]);
  });
  return (await run(python, ["-c", program, ...args])).stdout;
}
