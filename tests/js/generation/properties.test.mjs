// Seeded properties of whole requests, on a tiny model with random weights.

import assert from "node:assert/strict";
import { test } from "node:test";
import { createEngine } from "incipit";
import { fixture } from "../support/paths.mjs";
import { areEqualRuns, ask, entriesOf, essenceOf, gather, seeded } from "./requests.mjs";

const openTiny = () => createEngine({ model: fixture("llama"), backend: "cpu", contextLength: 128 });

function randomRequest(random) {
  const pick = (options) => options[random(options.length)];
  const user = pick(["Hi. ", "The tide is out. ", "Zürich 東京 "]).repeat(1 + random(6));
  return ask(user, pick(["", "The", "It is unbeli", "def f():\n    ", "<think>\nSo"]), {
    max_tokens: pick([1, 2, 7, 30, 200]),
    stop: pick([null, ["e"], [" a", "in", "he t"]]),
    include_stop_str_in_output: random(2) === 0,
    logprobs: true,
    top_logprobs: 2,
  });
}

test("streamed equals whole, the limit holds, and logprob bytes join to the content", async (t) => {
  const engine = await openTiny();
  t.after(() => engine.dispose());
  const random = seeded(1);
  for (let seed = 0; seed < 150; seed++) {
    const request = { ...randomRequest(random), temperature: random(2), seed, n: 1 + random(2) };
    const whole = await engine.chat.completions.create(request);
    const stream = await engine.chat.completions.create({
      ...request,
      stream: true,
      stream_options: { include_usage: true },
    });

    const streamed = await gather(stream);
    const choices = whole.choices.map(essenceOf);
    assert.deepEqual(streamed.choices.map(essenceOf), choices, `seed ${seed}`);
    assert.equal(streamed.usage.completion_tokens, whole.usage.completion_tokens);
    assert.ok(whole.usage.completion_tokens <= request.max_tokens * request.n);
    for (const { content, entries } of choices) {
      assert.ok(entries.length <= request.max_tokens);
      assert.equal(Buffer.from(entries.flat()).toString(), content, `seed ${seed}`);
    }
  }
});

test("a cached run equals a cold one after any mix of stops, limits and aborts", async (t) => {
  const used = await openTiny();
  t.after(() => used.dispose());
  const random = seeded(2);
  let cached = 0;
  for (let round = 0; round < 40; round++) {
    const earlier = randomRequest(random);
    let [written, chunks] = ["", random(12)];
    for await (const chunk of await used.chat.completions.create({ ...earlier, stream: true })) {
      written += chunk.choices[0].delta.content ?? "";
      if (chunks-- === 0) break;
    }

    const [user, prefix] = earlier.messages.map((message) => message.content);
    const request = ask(user, (prefix ?? "") + written.slice(0, random(20)).toWellFormed(), {
      max_tokens: 8,
      logprobs: true,
      top_logprobs: 2,
    });
    const cold = await openTiny();
    const [warmReply, coldReply] = await Promise.all(
      [used, cold].map((engine) => engine.chat.completions.create(request)),
    );
    await cold.dispose();
    assert.ok(areEqualRuns(coldReply, warmReply), `round ${round}`);
    assert.equal(coldReply.usage.prompt_tokens_details.cached_tokens, 0);
    cached += Math.sign(warmReply.usage.prompt_tokens_details.cached_tokens * entriesOf(warmReply).length);
  }
  assert.ok(cached >= 25, `only ${cached} rounds compared cached text`);
});
