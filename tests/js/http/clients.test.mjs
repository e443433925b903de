// Other people's clients, unchanged, on the real model.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import Anthropic from "@anthropic-ai/sdk";
import { generateText, Output, streamText } from "ai";
import { createEngine } from "incipit";
import OpenAI from "openai";
import { zodFunction, zodResponseFormat } from "openai/helpers/zod";
import { z } from "zod";
import { collect, contentOf } from "../support/expect.mjs";
import { realModel } from "../support/paths.mjs";
import { QUICK_SORT, QUICK_SORT_START } from "./quick-sort.mjs";

const engine = await createEngine({ model: await realModel(), backend: "cpu", quantize: "q8_0" });
after(() => engine.dispose());

const client = new OpenAI({ fetch: engine.fetch, apiKey: "none" });
const provider = createOpenAICompatible({
  name: "incipit",
  baseURL: "http://incipit/v1",
  fetch: engine.fetch,
  supportsStructuredOutputs: true,
  includeUsage: true,
});

const Place = z.object({ city: z.enum(["Oslo", "Paris", "Rome"]), isCapital: z.boolean() });
const question = "What is the capital of France?";
const ask = { model: "any", messages: [{ role: "user", content: question }], temperature: 0, max_tokens: 60 };

test("openai: a whole reply, and the same text streamed", async () => {
  const reply = await client.chat.completions.create(QUICK_SORT);
  assert.match(reply.choices[0].message.content, QUICK_SORT_START);
  const stream = await client.chat.completions.create({ ...QUICK_SORT, stream: true });
  assert.equal(contentOf(await collect(stream)), reply.choices[0].message.content);
  const gathered = await client.chat.completions.stream(QUICK_SORT).finalContent();
  assert.equal(gathered, reply.choices[0].message.content);
});

test("openai: a text completion", async () => {
  const request = { model: "any", prompt: "One, two, three,", temperature: 0, max_tokens: 1 };
  assert.equal((await client.completions.create(request)).choices[0].text, " four");
});

test("openai: parse with Zod", async () => {
  const reply = await client.chat.completions.parse({ ...ask, response_format: zodResponseFormat(Place, "place") });
  const { parsed, content } = reply.choices[0].message;
  assert.deepEqual(parsed, Place.parse(JSON.parse(content)));
});

for (const stream of [false, true]) {
  test(`openai: runTools calls the function and sends its result back (stream: ${stream})`, async () => {
    const calls = [];
    const describePlace = (place) => {
      calls.push(place);
      return "It lies on the Seine.";
    };
    const tools = [zodFunction({ name: "describe", parameters: Place, function: describePlace })];
    const request = { ...ask, tools, tool_choice: "required", parallel_tool_calls: false, stream };
    const runner = client.chat.completions.runTools(request, { maxChatCompletions: 2 });
    await runner.done();
    assert.deepEqual(
      runner.messages.map(({ role }) => role),
      ["user", "assistant", "tool", "assistant", "tool"],
    );
    assert.deepEqual(calls[0], Place.parse(JSON.parse(runner.messages[1].tool_calls[0].function.arguments)));
    assert.equal(runner.messages[2].tool_call_id, runner.messages[1].tool_calls[0].id);
  });
}

test("openai: an abort, whole or streamed, and the next request works", async () => {
  const endless = { ...ask, max_tokens: 4000, ignore_eos: true };
  const whole = client.chat.completions.create(endless, { signal: AbortSignal.timeout(200) });
  await assert.rejects(whole, OpenAI.APIUserAbortError);

  const stream = await client.chat.completions.create({ ...endless, stream: true });
  const chunks = [];
  for await (const chunk of stream) if (chunks.push(chunk) === 3) stream.controller.abort();
  assert.equal(chunks.at(-1).choices[0].finish_reason, null);
  assert.match((await client.chat.completions.create(QUICK_SORT)).choices[0].message.content, QUICK_SORT_START);
});

test("openai: a 400 is its BadRequestError, also when streaming", async () => {
  for (const stream of [false, true]) {
    const error = await client.chat.completions.create({ ...ask, temprature: 0, stream }).catch((error) => error);
    assert.ok(error instanceof OpenAI.BadRequestError);
    assert.deepEqual(
      [error.type, error.code, error.param],
      ["invalid_request_error", "unknown_parameter", "temprature"],
    );
  }
});

test("Anthropic's SDK: a prefill", async () => {
  const { messages } = new Anthropic({ fetch: engine.fetch, baseURL: "http://incipit", apiKey: "none" });
  const turns = QUICK_SORT.messages.map(({ role, content }) => ({ role, content }));
  const reply = await messages.create({ model: "any", messages: turns, temperature: 0, max_tokens: 12 });
  assert.match(reply.content[0].text, QUICK_SORT_START);
});

test("AI SDK: streamText continues a trailing assistant message", async () => {
  const messages = QUICK_SORT.messages.map(({ role, content }) => ({ role, content }));
  const result = streamText({ model: provider("any"), messages, temperature: 0, maxOutputTokens: 12 });
  assert.match((await collect(result.textStream)).join(""), QUICK_SORT_START);
  assert.deepEqual([await result.finishReason, (await result.usage).outputTokens], ["length", 12]);
});

test("AI SDK: structured output", async () => {
  const output = Output.object({ schema: Place });
  const result = await generateText({ model: provider("any"), prompt: question, output, temperature: 0 });
  assert.deepEqual(result.output, Place.parse(JSON.parse(result.text)));
});
