// The browsers other than Chromium, each in a page with the engine in its worker.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { tinyEngine, tokens } from "../runtime/tiny.mjs";
import { assertLogprobsMatch } from "../support/expect.mjs";
import { fixture, realModel } from "../support/paths.mjs";
import { script } from "../support/scripts.mjs";
import { unlessSlow } from "../support/slow.mjs";

const { ensureOldFirefox, firefox, runInBrowser, webKit } = await script("browsers");
const mounts = { "/fixtures/": fixture(), "/model/": await realModel() };
const unlessLinux = process.platform !== "linux" && "only Linux has this build of the browser";

async function complete({ createEngine }, [options, requests]) {
  const engine = await createEngine(options);
  const replies = [];
  for (const request of requests) replies.push(await engine.chat.completions.create(request));
  return { info: engine.info, choices: replies.map(({ choices }) => choices[0]) };
}

for (const { name, launcher, backend, skip } of [
  { name: "Firefox", launcher: firefox(), backend: "webgpu" },
  { name: "Firefox 147", launcher: firefox(ensureOldFirefox), backend: "webgpu", skip: unlessSlow || unlessLinux },
  { name: "WebKit", launcher: webKit, backend: "auto", skip: unlessLinux },
]) {
  test(`a tiny model writes what it writes in Node: ${name}`, { skip }, async (t) => {
    const requests = [tokens(6), tokens(6, { temperature: 0.5, top_k: 2, seed: 1, guided_regex: "[a-z ]+" })];
    const options = { model: "/fixtures/llama", backend };
    const { info, choices } = await runInBrowser(launcher, mounts, complete, [options, requests]);
    assert.equal(info.backend, backend === "auto" ? "cpu" : backend);
    if (backend === "auto") assert.match(info.fallbackReason, /no WebGPU adapter/);

    const engine = await tinyEngine(t);
    for (const [index, request] of requests.entries()) {
      assert.deepEqual(choices[index], (await engine.chat.completions.create(request)).choices[0]);
    }
  });
}

for (const { name, launcher, backend, skip } of [
  { name: "Firefox", launcher: firefox(), backend: "webgpu", skip: unlessSlow },
  { name: "WebKit", launcher: webKit, backend: "cpu", skip: unlessSlow || unlessLinux },
]) {
  test(`SmolLM2 continues a code fence as transformers does: ${name}, ${backend}`, { skip }, async () => {
    const [{ messages, steps }] = JSON.parse(await readFile(fixture("smollm2.json"))).chats;
    const request = { messages, temperature: 0, max_tokens: 7, logprobs: true, top_logprobs: 5 };
    const { choices } = await runInBrowser(launcher, mounts, complete, [{ model: "/model/", backend }, [request]]);
    assert.equal(choices[0].message.content, "def quick_sort(arr):");
    for (const [index, { top_logprobs }] of choices[0].logprobs.content.entries()) {
      assertLogprobsMatch(top_logprobs, steps[index]);
    }
  });
}
