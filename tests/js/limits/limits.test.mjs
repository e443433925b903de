// `npm run bench -- limits` times the same refusals.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { test } from "node:test";
import { promisify } from "node:util";
import { assertFailure } from "../support/expect.mjs";
import { inProject } from "../support/paths.mjs";

const CAP_MIB = 256;
const CAPS = [`--max-old-space-size=${CAP_MIB}`, `--wasm-max-mem-pages=${CAP_MIB * 16}`];
const runCapped = (...args) => promisify(execFile)(process.execPath, [...CAPS, ...args], { cwd: inProject() });

const { stdout } = await runCapped("--import", "tsx", "tests/js/limits/attempts.mjs");

test(`the cap holds a wasm memory to ${CAP_MIB} MiB`, async () => {
  const grow = `new WebAssembly.Memory({ initial: 1 }).grow(${CAP_MIB * 16})`;
  await assert.rejects(runCapped("--eval", grow), /RangeError/);
});

for (const { name, words, status, refusal, next } of JSON.parse(stdout)) {
  test(`ten times ${name} is refused by name, and the next request works`, () => {
    const code = status === 429 ? "queue_full" : "limit_exceeded";
    assertFailure(refusal, { status, code, message: new RegExp(words) });
    assert.equal(next, 1);
  });
}
