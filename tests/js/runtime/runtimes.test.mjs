import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { assertLogprobsMatch } from "../support/expect.mjs";
import { fixture } from "../support/paths.mjs";
import { places } from "./places.mjs";

const { Chromium, Deno, Node } = await places();
const reference = JSON.parse(await readFile(fixture("expected.json"))).find(({ name }) => name === "llama");

async function firstToken({ createEngine }, [options, prompt]) {
  const globalsBefore = Object.getOwnPropertyNames(globalThis);
  const engine = await createEngine(options);
  const request = { prompt, max_tokens: 1, logprobs: 5, temperature: 0, token_healing: false, ignore_eos: true };
  const { choices, usage } = await engine.completions.create(request);
  await engine.dispose();
  const newGlobals = Object.getOwnPropertyNames(globalThis).filter((name) => !globalsBefore.includes(name));
  return { info: engine.info, top: choices[0].logprobs.top_logprobs[0], promptTokens: usage.prompt_tokens, newGlobals };
}

for (const [name, place, options, backends] of [
  ["Chromium, in a worker", Chromium, {}, ["cpu", "webgpu"]],
  ["Chromium, in the page", Chromium, { worker: false }, ["cpu"]],
  ["Deno", Deno, {}, ["cpu", "webgpu"]],
  ["Deno, in a worker", Deno, { worker: true }, ["cpu"]],
  ["Node", Node, {}, ["cpu", "webgpu"]],
]) {
  for (const backend of backends) {
    test(`the tiny model agrees with transformers after a long prompt: ${name}, ${backend}`, async () => {
      const seen = await place.run(firstToken, [{ model: place.tiny, backend, ...options }, reference.text]);
      assert.equal(seen.info.backend, backend);
      assert.equal(seen.info.adapter === null, backend === "cpu");
      assert.equal(seen.promptTokens, reference.ids.length);
      const top = Object.entries(seen.top).map(([token, logprob]) => ({ token, logprob }));
      assertLogprobsMatch(top, reference.steps.at(-1).top);
      assert.deepEqual(seen.newGlobals, []);
    });
  }
}

for (const [name, place] of Object.entries({ Chromium, Deno, Node })) {
  test(`"auto" takes WebGPU only on a hardware adapter: ${name}`, async () => {
    const [backend, isSoftware] = await place.run(async ({ createEngine }, model) => {
      const engine = await createEngine({ model });
      await engine.dispose();
      globalThis.gpu = globalThis.navigator?.gpu ?? (await import("webgpu")).create([]);
      const { info } = await gpu.requestAdapter();
      // Deno does not flag lavapipe.
      return [engine.info.backend, info.isFallbackAdapter || info.description.includes("llvmpipe")];
    }, place.tiny);
    assert.equal(backend, isSoftware ? "cpu" : "webgpu");
  });
}

for (const [name, place] of Object.entries({ Deno, Node })) {
  test(`an idle engine does not keep the process alive: ${name}`, async () => {
    const count = await place.run(async ({ createEngine }, model) => {
      globalThis.engine = await createEngine({ model, backend: "cpu" });
      return (await engine.completions.create({ prompt: "Hi", max_tokens: 2, ignore_eos: true })).usage
        .completion_tokens;
    }, place.tiny);
    assert.equal(count, 2);
  });
}
