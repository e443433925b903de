// SmolLM2-135M-Instruct, with its weights as stored. The expected values are from transformers in float32.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, describe, test } from "node:test";
import { createEngine } from "incipit";
import { fixture, realModel } from "../support/paths.mjs";
import { areEqualRuns, ask, entriesOf } from "./requests.mjs";

const engine = await createEngine({ model: await realModel(), backend: "cpu" });
const { create } = engine.chat.completions;
const contentOf = async (request) => (await create(request)).choices[0].message.content;
after(() => engine.dispose());

function assertNear(actual, expected, label) {
  assert.ok(Math.abs(actual - expected) <= 0.02, `${label}: ${actual} is not within 0.02 of ${expected}`);
}

describe("token healing", () => {
  for (const [user, prefix, healed, unhealed] of [
    ["What is the capital of France?", "The capital of France is Par", "is.", "ís."],
    ["What colour is the sky?", "The sky is ", "a deep", "100% blue"],
    ["Say that it is unbelievable.", "It is unbeli", "evable.", "ant."],
    ["Give me the address of the Python site.", "See https:", "//www.python.org/", " https://www.python.org/"],
    [
      "Write a Python function that reverses a string.",
      "def reverse_string(s):\n    ",
      "return s[::-1]",
      " return s[::-1]",
    ],
    ["Please write quick sort code", "```python\n", "def quick_sort(arr):", "def quick_sort(arr):"],
  ]) {
    test(`${JSON.stringify(prefix)} goes on with ${JSON.stringify(healed)}`, async () => {
      for (const [token_healing, start] of [
        [true, healed],
        [false, unhealed],
      ]) {
        const content = await contentOf(ask(user, prefix, { token_healing, max_tokens: 10 }));
        assert.equal(content.slice(0, start.length), start);
      }
    });
  }

  test("a prefix that ends on a word keeps the model's logprobs", async () => {
    for (const token_healing of [true, false]) {
      const fields = { token_healing, max_tokens: 1, logprobs: true, top_logprobs: 3 };
      const entries = entriesOf(
        await create(ask("Is Paris the capital of France? Answer yes or no.", "The answer is:", fields)),
      );
      assert.equal(entries.length, 1);
      for (const [token, logprob] of Object.entries({ " Paris": -0.797, ' "': -1.856, " Yes": -1.857 })) {
        assertNear(entries[0].top_logprobs.find((other) => other.token === token)?.logprob, logprob, token);
      }
    }
  });
});

test("every spelling of a prefix gives the same continuation", async () => {
  const user = { role: "user", content: "What is the capital of France?" };
  const content = "The capital of France is Par";
  const ending = (flags) => [user, { role: "assistant", content, ...flags }];
  for (const [spelling, expected] of [
    [{ messages: ending({ prefix: true }) }, "is."],
    [{ messages: ending({ partial: true }) }, "is."],
    [{ messages: ending(), continue_final_message: true, add_generation_prompt: false }, "is."],
    [{ messages: ending() }, "is."],
    [{ messages: [user], prefix: content }, "is."],
    [{ messages: [user], response_prefix: content }, `${content}is.`],
    [{ messages: ending({ prefix: true }), echo: true }, `${content}is.`],
  ]) {
    assert.equal(await contentOf({ ...spelling, temperature: 0, max_tokens: 2 }), expected);
  }
});

test("chat.score is as transformers computes it, for candidates of several tokens too", async () => {
  const { scores } = JSON.parse(readFileSync(fixture("smollm2.json"), "utf8"));
  assert.ok(scores.length > 0);
  for (const { messages, candidates, healed, unhealed } of scores) {
    for (const [token_healing, expected] of [
      [true, healed],
      [false, unhealed],
    ]) {
      const results = await engine.chat.score({ messages, candidates, token_healing });
      assert.deepEqual(
        results.map((result) => result.text),
        candidates,
      );
      for (const [index, result] of results.entries()) assertNear(result.logprob, expected[index], result.text);
    }
  }
});

test("a keystroke runs no token that an earlier one ran", async () => {
  const typed = "It is unbelievable that the lighthouse";
  const earlier = [];
  for (let length = 1; length <= typed.length; length++) {
    const request = ask("Write about the sea.", typed.slice(0, length), { max_tokens: 1 });
    const { tokens } = await engine.render(request);
    const { cached_tokens } = (await create(request)).usage.prompt_tokens_details;
    const firstRun = tokens.slice(0, cached_tokens + 1).join();
    const ranBefore = earlier.some((other) => other.slice(0, cached_tokens + 1).join() === firstRun);
    assert.ok(cached_tokens === tokens.length || !ranBefore, typed.slice(0, length));
    earlier.push(tokens);
  }
});

test("a reply that is cut off and sent back goes on as the uncut one, from the cache", async () => {
  const fields = { logprobs: true, top_logprobs: 2, token_healing: false };
  const user = "Name three rivers of Europe.";
  const start = await contentOf(ask(user, "", { max_tokens: 6 }));
  const rest = await create(ask(user, start, { ...fields, max_tokens: 6 }));
  assert.equal(rest.usage.prompt_tokens_details.cached_tokens, rest.usage.prompt_tokens - 1);

  const whole = await create(ask(user, "", { ...fields, max_tokens: 12 }));
  entriesOf(whole).splice(0, 6);
  assert.ok(areEqualRuns(whole, rest));
});

test("an indented grammar with blank lines constrains the answer", async () => {
  const grammar = `
        root ::= query

        query ::= "SELECT " field_name " from " table_name
        field_name ::= "id " | "email "
        table_name ::= "users " | "orders "
    `;
  const reply = await create(
    ask("Write SQL that lists the users' emails.", "", { response_format: { type: "vllm_grammar", grammar } }),
  );
  assert.match(reply.choices[0].message.content, /^SELECT (id|email) {2}from (users|orders) $/);
  assert.equal(reply.choices[0].finish_reason, "stop");
});

test("the model thinks in one request and answers in a fixed shape in another", async () => {
  const user = { role: "user", content: "Is the sky blue?" };
  const thinking = { stop: ["</think>"], include_stop_str_in_output: true, echo: true, thinking_token_budget: 6 };
  const thought = await contentOf(ask(user.content, "<think>\nThe sky", thinking));
  assert.match(thought, /^<think>\nThe sky.+<\/think>$/s);

  const messages = [user, { role: "assistant", content: thought }];
  const answering = { messages, continue_final_message: true, add_generation_prompt: false, temperature: 0 };
  assert.match(await contentOf({ ...answering, guided_choice: ["Yes", "No"] }), /^(Yes|No)$/);
  const schema = {
    type: "object",
    properties: { blue: { type: "boolean" } },
    required: ["blue"],
    additionalProperties: false,
  };
  assert.equal(typeof JSON.parse(await contentOf({ ...answering, guided_json: schema })).blue, "boolean");

  const opened = [user, { role: "assistant", reasoning_content: "The sky", prefix: true }];
  const atOnce = await create({
    messages: opened,
    temperature: 0,
    thinking_token_budget: 6,
    guided_choice: ["Yes", "No"],
  });
  assert.match(atOnce.choices[0].message.content, /^(Yes|No)$/);
  assert.equal(`<think>\nThe sky${atOnce.choices[0].message.reasoning_content}</think>`, thought);
});

test("a tool loop takes two steps, and response_prefix applies to the first alone", async () => {
  const parameters = {
    type: "object",
    properties: { city: { type: "string" } },
    required: ["city"],
    additionalProperties: false,
  };
  const messages = [{ role: "user", content: "What is the weather in Oslo?" }];
  const request = {
    messages,
    tools: [{ type: "function", function: { name: "get_weather", description: "The weather in a city.", parameters } }],
    response_prefix: "Let me look that up.",
    parallel_tool_calls: false,
    temperature: 0,
    max_tokens: 40,
  };
  const [first] = (await create({ ...request, tool_choice: "required" })).choices;
  assert.equal(first.finish_reason, "tool_calls");
  assert.equal(first.message.content, "Let me look that up.");
  const [call] = first.message.tool_calls;
  assert.deepEqual([call.function.name, JSON.parse(call.function.arguments)], ["get_weather", { city: "Oslo" }]);

  messages.push(first.message, { role: "tool", tool_call_id: call.id, content: "Snow, and 7 degrees below zero." });
  const [second] = (await create(request)).choices;
  assert.deepEqual([second.finish_reason, second.message.tool_calls], ["stop", undefined]);
  assert.match(second.message.content, /Oslo/);
  assert.doesNotMatch(second.message.content, /Let me look/);
  assert.match((await engine.render(request)).text, /Snow, and 7 degrees below zero.*assistant\n$/s);
});

test("an echoed prompt has the logprobs that transformers gives", async () => {
  const request = { prompt: [[504, 6376, 314, 4461]], echo: true, logprobs: 1 };
  for (const max_tokens of [0, 1]) {
    const [first, ...rest] = (await engine.completions.create({ ...request, max_tokens })).choices[0].logprobs
      .token_logprobs;
    assert.deepEqual([first, rest.length], [null, 3 + max_tokens]);
    for (const [index, expected] of [-8.94, -1.69, -3.99].entries()) assertNear(rest[index], expected, index);
  }
});
