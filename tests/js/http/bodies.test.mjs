// A body reaches the engine as the client wrote it.

import assert from "node:assert/strict";
import { test } from "node:test";
import { tinyEngine } from "../runtime/tiny.mjs";

/** `JSON.parse` would round the number, and put the key `2024` first. */
const SCHEMA = `{"type": "object", "required": ["reason", "2024"], "additionalProperties": false,
  "properties": {"reason": {"const": "a"}, "2024": {"type": "integer", "enum": [1234567890123456789]}}}`;
const EXACT = /\{\s*"reason":\s*"a",\s*"2024":\s*1234567890123456789\s*\}/;
/** A random model that is sampled may reason until its context is full. */
const GREEDY = `"temperature": 0`;
const HI = `[{"role": "user", "content": "Hi"}]`;

const post = (engine, path, body) => engine.fetch(`/v1${path}`, { method: "POST", body });

test("numbers stay exact, and keys keep their order", async (t) => {
  const format = `{"type": "json_schema", "json_schema": {"schema": ${SCHEMA}}}`;
  const body = `{"messages": ${HI}, ${GREEDY}, "response_format": ${format}}`;
  const reply = await (await post(await tinyEngine(t), "/chat/completions", body)).json();
  assert.match(reply.choices[0].message.content, EXACT);
});

test("the same holds through the adapters, for a call's arguments too", async (t) => {
  const engine = await tinyEngine(t, { contextLength: 2048 });
  const choice = `{"type": "any", "disable_parallel_tool_use": true}`;
  const tools = `[{"name": "f", "input_schema": ${SCHEMA}}]`;
  const call = `{"messages": ${HI}, ${GREEDY}, "tools": ${tools}, "tool_choice": ${choice}}`;
  assert.match(await (await post(engine, "/messages", call)).text(), EXACT);
  const format = `{"type": "json_schema", "name": "x", "schema": ${SCHEMA}}`;
  const output = `{"input": "Hi", ${GREEDY}, "text": {"format": ${format}}}`;
  assert.match((await (await post(engine, "/responses", output)).json()).output[0].content[0].text, EXACT);
});

test("chat/score answers as chat.score does", async (t) => {
  const engine = await tinyEngine(t);
  const request = { messages: JSON.parse(HI), candidates: ["Yes", "No"] };
  const overHttp = await (await post(engine, "/chat/score", JSON.stringify(request))).json();
  for (const [index, { text, logprob }] of (await engine.chat.score(request)).entries()) {
    assert.ok(overHttp[index].text === text && Math.abs(overHttp[index].logprob - logprob) < 0.02);
  }
});

test("a body that is no JSON object is a 400", async (t) => {
  const engine = await tinyEngine(t);
  for (const body of ["{", "[]", null]) {
    for (const path of ["/chat/completions", "/messages", "/responses", "/tokenize", "/detokenize"]) {
      const response = await post(engine, path, body);
      assert.deepEqual([response.status, (await response.json()).error.code], [400, "invalid_request"]);
    }
  }
});
