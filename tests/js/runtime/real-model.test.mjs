import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { assertLogprobsMatch } from "../support/expect.mjs";
import { fixture } from "../support/paths.mjs";
import { unlessSlow } from "../support/slow.mjs";
import { places } from "./places.mjs";

const { Chromium, Deno } = await places();
const [quickSort] = JSON.parse(await readFile(fixture("smollm2.json"))).chats;

async function complete({ createEngine }, [options, request]) {
  const engine = await createEngine(options);
  const { choices } = await engine.chat.completions.create(request);
  await engine.dispose();
  return choices[0];
}

for (const { name, place, backend, count, start, skip } of [
  { name: "Chromium", place: Chromium, backend: "cpu", count: 7, start: "def quick_sort(arr):" },
  { name: "Deno", place: Deno, backend: "webgpu", count: 7, start: "def quick_sort(arr):" },
  { name: "Chromium", place: Chromium, backend: "webgpu", count: 1, start: "def", skip: unlessSlow },
]) {
  test(`SmolLM2 continues a code fence as transformers does: ${name}, ${backend}`, { skip }, async () => {
    const { messages, steps } = quickSort;
    const request = { messages, stop: ["```"], temperature: 0, max_tokens: count, logprobs: true, top_logprobs: 5 };
    const { message, logprobs } = await place.run(complete, [{ model: place.real, backend }, request]);
    assert.equal(message.content, start);
    assert.equal(logprobs.content.length, count);
    for (const [index, { top_logprobs }] of logprobs.content.entries()) {
      assertLogprobsMatch(top_logprobs, steps[index]);
    }
  });
}
