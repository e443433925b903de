// A body reaches the engine as the client wrote it.

import assert from "node:assert/strict";
import { test } from "node:test";
import { tinyEngine } from "../runtime/tiny.mjs";

/** `JSON.parse` would round the number, and put the key `2024` first. */
const SCHEMA = `{"type": "object", "required": ["reason", "2024"], "additionalProperties": false,
  "properties": {"reason": {"const": "a"}, "2024": {"type": "integer", "enum": [1234567890123456789]}}}`;
const EXACT = /\{\s*"reason":\s*"a",\s*"2024":\s*1234567890123456789\s*\}/;
const HI = `[{"role": "user", "content": "Hi"}]`;

const post = (engine, path, body) => engine.fetch(`/v1${path}`, { method: "POST", body });

test("numbers stay exact, and keys keep their order", async (t) => {
  const body = `{"messages": ${HI}, "response_format": {"type": "json_schema", "json_schema": {"schema": ${SCHEMA}}}}`;
  const reply = await (await post(await tinyEngine(t), "/chat/completions", body)).json();
  assert.match(reply.choices[0].message.content, EXACT);
});

test("a body that is no JSON object is a 400", async (t) => {
  const engine = await tinyEngine(t);
  for (const body of ["{", "[]", null]) {
    const response = await post(engine, "/chat/completions", body);
    assert.deepEqual([response.status, (await response.json()).error.code], [400, "invalid_request"]);
  }
});
