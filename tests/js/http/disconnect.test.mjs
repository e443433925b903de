import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { test } from "node:test";
import { promisify } from "node:util";
import { build } from "esbuild";
import { inProject } from "../support/paths.mjs";
import { script } from "../support/scripts.mjs";

await (await script("tools")).ensureDeno();
const entryPoints = [inProject("tests", "js", "http", "disconnect.mjs")];
const { outputFiles } = await build({ entryPoints, bundle: true, format: "esm", platform: "node", write: false });
const DENO = ["deno", "run", "--no-config", "--no-lock", "--allow-all", "--ext=js", "-"];

for (const [server, [program, ...args]] of Object.entries({
  "incipit serve in Node": [process.execPath, "--input-type=module"],
  "incipit serve in Deno": DENO,
  "Deno.serve": [...DENO, "Deno.serve"],
})) {
  test(`a client that disconnects ends its request, and nothing is logged: ${server}`, async () => {
    const running = promisify(execFile)(program, args, { timeout: 60_000 });
    running.child.stdin.end(outputFiles[0].text);
    assert.deepEqual(await running, { stdout: "whole\nstreamed\n", stderr: "" });
  });
}
