// Replies go on after a fault. The reference is the reply of an engine that meets none.

import assert from "node:assert/strict";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { ask, gather } from "../generation/requests.mjs";
import { assertFails, collect } from "../support/expect.mjs";
import { fixture } from "../support/paths.mjs";
import { copyOfTiny, tinyEngine, tokens } from "./tiny.mjs";

const lostDevice = () => new DOMException("The device was lost.", "OperationError");

/**
 * Calls `listener(call, host)` before each step of any engine, and as it starts a request. What that throws is a fault
 * of the host. `host.hasWritten` says whether it has reported a token.
 */
function interceptHosts(t, listener) {
  const { instantiate } = WebAssembly;
  t.after(() => Object.assign(WebAssembly, { instantiate }));
  WebAssembly.instantiate = async (...args) => {
    const instance = await instantiate(...args);
    const { exports } = instance;
    if (!exports?.session_step) return instance;
    const host = { hasWritten: false };
    const intercepted =
      (call) =>
      (...args) => {
        listener(call, host);
        return exports[`session_${call}`](...args);
      };
    function session_takeReports(...args) {
      const reports = exports.session_takeReports(...args);
      host.hasWritten ||= reports.some(({ entry }) => entry?.actions.length > 0);
      return reports;
    }
    const calls = { session_step: intercepted("step"), session_start: intercepted("start"), session_takeReports };
    return { exports: { ...exports, ...calls } };
  };
}

/** Splits what a reply says of its faults from the rest, and leaves out what it says of time and work. */
function comparable(reply) {
  let resumed;
  const text = JSON.stringify(reply, (key, value) => {
    if (key === "resumed") resumed = value;
    return /^(resumed|forward_passes|prefill_ms|decode_ms|completed_at)$/.test(key) ? undefined : value;
  });
  return { resumed, rest: JSON.parse(text) };
}

const CITY = {
  type: "object",
  properties: { city: { enum: ["Oslo", "Bergen"] } },
  required: ["city"],
  additionalProperties: false,
};
const SAMPLED = { temperature: 1, max_tokens: 6, logprobs: true, top_logprobs: 2 };
const CALLS = { tools: [{ type: "function", function: { name: "look", parameters: CITY } }], tool_choice: "required" };
const chat = (request) => (engine) => engine.chat.completions.create(request);
const streamed = (request) => async (engine) => collect(await chat({ ...request, stream: true })(engine));
const posted = (path, body) => async (engine) => {
  const request = { method: "POST", body: JSON.stringify({ model: "m", stream: true, temperature: 1, ...body }) };
  const events = await (await engine.fetch(`http://localhost/v1/${path}`, request)).text();
  return [...events.matchAll(/^data: (.*)$/gm)].map(([, data]) => JSON.parse(data));
};

const REPLIES = {
  "sampled choices after a healed prefix": streamed(
    ask("Hi", "It is unbeli", {
      ...SAMPLED,
      n: 3,
      echo: true,
      frequency_penalty: 1,
      stream_options: { include_usage: true },
    }),
  ),
  "a whole reply with reasoning and a constraint": chat(
    ask("Hi", "<think>\nSo", { ...SAMPLED, max_tokens: 12, thinking_token_budget: 2, guided_regex: "[é-ü]{2}[a-z]" }),
  ),
  "choices that are closed at their limit": chat(
    ask("Hi", "", { ...SAMPLED, max_tokens: 8, n: 3, guided_regex: "[a-z]{1,200}(!|;;;)", on_length: "close" }),
  ),
  "calls of a tool": streamed(
    ask("Hi", "", { ...CALLS, temperature: 1, max_tokens: 40, n: 2, parallel_tool_calls: false }),
  ),
  "a list of prompts with their logprobs": (engine) =>
    engine.completions.create({
      prompt: ["Once upon", "The ti"],
      echo: true,
      logprobs: 1,
      temperature: 1,
      max_tokens: 4,
    }),
  "Anthropic's events": posted("messages", { messages: ask("Hi").messages, max_tokens: 4 }),
  "the Responses API's events": posted("responses", { input: "Hi", max_output_tokens: 4 }),
};

for (const [model, names] of [
  ["llama", Object.keys(REPLIES)],
  ["qwen35", Object.keys(REPLIES).slice(0, 1)],
]) {
  test(`with a fault at every step, a reply equals an unbroken one, ids and usage too: ${model}`, async (t) => {
    t.mock.method(crypto, "getRandomValues", (array) => array.fill(typeof array[0] === "bigint" ? 7n : 7));
    t.mock.method(Date, "now", () => 1e12);
    let faults;
    interceptHosts(t, (call, host) => {
      // The first fault comes before anything has run.
      if (faults === undefined || call !== "step" || !(faults === 0 || host.hasWritten)) return;
      faults++;
      throw lostDevice();
    });
    const engine = await tinyEngine(t, { model: fixture(model), threads: 1 });
    for (const name of names) {
      await engine.clearContext();
      const unbroken = comparable(await REPLIES[name](engine));
      await engine.clearContext();
      faults = 0;
      const broken = comparable(await REPLIES[name](engine));
      const met = faults;
      faults = undefined;
      assert.deepEqual(broken.rest, unbroken.rest, name);
      assert.ok(met >= 4 && broken.resumed === met && unbroken.resumed === undefined, `${name}: ${met}`);
      if (name === "calls of a tool") assert.match(JSON.stringify(broken.rest), /"id":"\w{9}","type":"function"/);
    }
  });
}

test("scores, embeddings and rankings are worked out again", async (t) => {
  let isArmed = false;
  interceptHosts(t, (call) => {
    if (!isArmed || call !== "step") return;
    isArmed = false;
    throw lostDevice();
  });
  for (const [model, send] of [
    ["llama", (engine) => engine.chat.score({ messages: ask("Hi").messages, candidates: ["a", " the tide"] })],
    ["bert", (engine) => engine.embeddings.create({ input: ["the tide", "is out"] })],
    ["encoders/bert-reranker", (engine) => engine.rerank({ query: "the tide", documents: ["is out", "a"] })],
  ]) {
    const engine = await tinyEngine(t, { model: fixture(model), threads: 1 });
    const unbroken = await send(engine);
    isArmed = true;
    const broken = await send(engine);
    const withoutIncipit = (reply) => [reply].flat().map(({ incipit: _, ...rest }) => rest);
    assert.deepEqual(withoutIncipit(broken), withoutIncipit(unbroken));
    for (const reply of [broken].flat()) assert.deepEqual(reply.incipit, { resumed: 1 });
    for (const reply of [unbroken].flat()) assert.equal(reply.incipit, undefined);
  }
});

test("a reply goes on from what was delivered, even if the new engine would have written something else", async (t) => {
  const model = await copyOfTiny(t);
  let isArmed = false;
  interceptHosts(t, (call, host) => {
    if (call === "start") host.hasWritten = false;
    if (!isArmed || !host.hasWritten) return;
    isArmed = false;
    throw lostDevice();
  });
  const engine = await tinyEngine(t, { model, threads: 1 });
  const request = tokens(20, { guided_regex: "[a-z]+" });
  const textOf = async (reply) => (await reply).choices[0].message.content;
  const before = await textOf(engine.chat.completions.create(request));
  const warm = (await engine.chat.completions.create(request)).usage;

  // The next host reads weights that have their two halves swapped.
  const file = await readFile(join(model, "model.safetensors"));
  const start = 8 + file.readUInt32LE();
  const middle = start + 4 * ((file.length - start) >> 3);
  await writeFile(join(model, "model.safetensors"), [
    file.subarray(0, start),
    file.subarray(middle),
    file.subarray(start, middle),
  ]);
  const stream = await engine.chat.completions.create({
    ...request,
    stream: true,
    stream_options: { include_usage: true },
  });
  isArmed = true;
  const mixed = await gather(stream);
  const [text, after] = [await textOf(mixed), await textOf(engine.chat.completions.create(request))];
  assert.ok(before[0] !== after[0] && text[0] === before[0] && text !== before, `${before}, ${after}, ${text}`);
  assert.deepEqual(mixed.usage, warm);
});

test("a request that causes a fault each time fails with its code, and the others go on", async (t) => {
  const { encode, encodeInto } = TextEncoder.prototype;
  let isPoisoned = false;
  // The glue encodes a text that is not ASCII just before it hands it to wasm.
  for (const [name, original] of Object.entries({ encode, encodeInto })) {
    t.mock.method(TextEncoder.prototype, name, function (text, ...rest) {
      isPoisoned ||= text.includes("☠");
      return original.call(this, text, ...rest);
    });
  }
  let traps = 0;
  interceptHosts(t, (call) => {
    if (!isPoisoned || call !== "step") return;
    isPoisoned = false;
    traps++;
    throw new WebAssembly.RuntimeError("unreachable");
  });
  const engine = await tinyEngine(t, { threads: 1 });
  const send = (content) => engine.chat.completions.create(tokens(4, { messages: [{ role: "user", content }] }));
  const { choices } = await send("Hello");
  const [first, poisoned, last] = [send("Hello"), send("☠"), send("Hello")];
  await assertFails(poisoned, { code: "trapped" });
  for (const reply of await Promise.all([first, last])) assert.deepEqual(reply.choices, choices);
  assert.equal(traps, 3);
});

test("a request can be aborted, and an engine disposed, while the engine is rebuilt", async (t) => {
  let onRebuild;
  let isArmed = false;
  interceptHosts(t, (call) => {
    if (!isArmed || call !== "step") return;
    isArmed = false;
    throw lostDevice();
  });
  const engine = await tinyEngine(t, { threads: 1, onProgress: () => onRebuild?.() });
  const controller = new AbortController();
  [isArmed, onRebuild] = [true, () => controller.abort("enough")];
  const [aborted, other] = [controller, undefined].map((options) => engine.chat.completions.create(tokens(4), options));
  await assert.rejects(aborted, (reason) => reason === "enough");
  assert.equal((await other).incipit.resumed, 1);

  [isArmed, onRebuild] = [true, () => engine.dispose()];
  await assertFails(engine.chat.completions.create(tokens(4)), { code: "engine_disposed" });
});

test("a stream that nobody reads rebuilds no engine until it is read again", async (t) => {
  let [steps, starts, isArmed] = [0, 0, false];
  interceptHosts(t, (call) => {
    if (call === "step") steps++;
    else starts++;
    if (!isArmed) return;
    isArmed = false;
    throw lostDevice();
  });
  const engine = await tinyEngine(t, { threads: 1 });
  const request = tokens(100, { temperature: 1, seed: 1, guided_regex: "[a-z]+" });
  const { choices } = await engine.chat.completions.create(request);
  const stream = await engine.chat.completions.create({ ...request, stream: true });
  for (let before; before !== steps; await setTimeout(100)) before = steps;
  isArmed = true;
  await engine.tokenize("This is followed by a step.");
  await setTimeout(300);
  assert.deepEqual([isArmed, starts], [false, 2]);
  assert.equal((await gather(stream)).choices[0].message.content, choices[0].message.content);
});
