// The CPU's two builds of its kernels. Each is forced in turn, so that both run on any processor.

import assert from "node:assert/strict";
import { test } from "node:test";
import { sharedChromium } from "../support/chromium.mjs";

const newPage = sharedChromium();

/** The logprobs of a prompt and of three replies, which make batches of one, of a few and of many tokens. */
async function logprobsWith({ createEngine }, { relaxed, options }) {
  const { validate, compile } = WebAssembly;
  const { customSections } = WebAssembly.Module;
  let kernels;
  WebAssembly.compile = (bytes) => {
    kernels = compile(bytes);
    return kernels;
  };
  if (relaxed) WebAssembly.Module.customSections = (module) => customSections(module, "cpu-kernels-relaxed");
  else WebAssembly.validate = () => false;
  const engine = await createEngine({ backend: "cpu", worker: false, ...options });
  const prompt = "The tide is out, and the gulls walk over the wet sand in search of what it has left.";
  const request = { prompt, max_tokens: 4, seed: 1, echo: true, logprobs: 5 };
  const replies = [await engine.completions.create(request), await engine.completions.create({ ...request, n: 3 })];
  await engine.dispose();
  WebAssembly.Module.customSections = customSections;
  Object.assign(WebAssembly, { validate, compile });
  const exports = WebAssembly.Module.exports(await kernels);
  const logprobs = replies.flatMap(({ choices }) => choices.map((choice) => choice.logprobs));
  return { isRelaxed: exports.some(({ name }) => name === "probe_dot"), logprobs };
}

for (const options of [
  { model: "/fixtures/gguf/qwen3-q4_0.gguf" },
  { model: "/fixtures/gguf/block-quants.gguf" },
  { model: "/fixtures/gguf/k-quants.gguf" },
  { model: "/model/", quantize: "q4_0" },
]) {
  test(`${options.model} has the same logprobs, to the bit, with and without relaxed SIMD`, async (t) => {
    const { run, close } = await newPage();
    t.after(close);
    const plain = await run(logprobsWith, { relaxed: false, options });
    const relaxed = await run(logprobsWith, { relaxed: true, options });
    assert.deepEqual([plain.isRelaxed, relaxed.isRelaxed], [false, true]);
    assert.ok(plain.logprobs[0].tokens.length > 20);
    assert.deepEqual(relaxed.logprobs, plain.logprobs);
  });
}
