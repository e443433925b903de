// `runInNode(body, argument)` and `runInDeno` call `body(incipit, argument)` in a new process, which must then exit by
// itself, and give back its result as JSON. `body` is sent as source, so it cannot use the variables around it.

import { execFile } from "node:child_process";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { inProject } from "./paths.mjs";
import { script } from "./scripts.mjs";

const { ensureAdapter, ensureDeno } = await script("tools");
const TIMEOUT_MS = 300_000;

export function runInNode(body, argument) {
  const args = ["--expose-gc", "--input-type=module", "--eval", program(body, argument)];
  return outputOf(process.execPath, args).then(lastLineAsJson);
}

export function runInDeno(body, argument) {
  return deno(["eval", "--no-config", "--no-lock", program(body, argument)]).then(lastLineAsJson);
}

/** Runs Deno with a WebGPU adapter, and gives what it printed. */
export async function deno(args, options) {
  await ensureDeno();
  return outputOf("deno", args, options);
}

async function outputOf(command, args, options) {
  await ensureAdapter();
  const env = { ...process.env, NO_COLOR: "1", DENO_NO_UPDATE_CHECK: "1" };
  const { stdout } = await promisify(execFile)(command, args, {
    cwd: inProject(),
    env,
    timeout: TIMEOUT_MS,
    ...options,
  });
  return stdout;
}

function program(body, argument) {
  return `import * as incipit from "${pathToFileURL(inProject("pkg", "dist", "index.js"))}";
    console.log(JSON.stringify((await (${body})(incipit, ${JSON.stringify(argument)})) ?? null));`;
}

function lastLineAsJson(output) {
  return JSON.parse(output.trimEnd().split("\n").at(-1));
}
