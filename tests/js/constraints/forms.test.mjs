// Forms, exact schemas and tools that are not strict, from a request to its reply.

import assert from "node:assert/strict";
import { test } from "node:test";
import Ajv from "ajv/dist/2020.js";
import { z } from "zod";
import { assertFails } from "../support/expect.mjs";
import { checkReplies, complete, engine } from "./replies.mjs";

const ajv = new Ajv({ strict: false, validateFormats: false });
const messages = [{ role: "user", content: "Go" }];

test("a form with its keys in any order is finished, valid and with no key twice", async () => {
  const person = z.object({ first: z.enum(["a", "b"]), last: z.enum(["c", "d"]), alive: z.boolean().optional() });
  const guided_json = z.toJSONSchema(z.object({ ok: z.boolean(), lead: person, seats: z.int().min(0).max(9) }));
  for (const prefix of ['{"seats": 3,', '{"seats": 3, "lead": {"last": "c"', '{"lead": {"alive": true, "la', '{ "se']) {
    await checkReplies({ guided_json, prefix }, (text) => {
      const keys = (prefix + text).match(/"\w+":/g);
      return ajv.validate(guided_json, JSON.parse(prefix + text)) && new Set(keys).size === keys.length;
    });
  }
});

test("unique items, multiples, URLs and tokens satisfy Ajv and Zod", async () => {
  const set = { type: "array", items: { enum: ["a", "b", "c"] }, uniqueItems: true, minItems: 2 };
  const step = (multipleOf) => ({ type: "integer", multipleOf, minimum: 0, maximum: 1_000_000 });
  for (const guided_json of [set, step(1000), step(1024), step(86_400)]) {
    await checkReplies({ guided_json }, (text) => ajv.validate(guided_json, JSON.parse(text)));
  }
  for (const format of ["url", "jwt"]) {
    const guided_json = { type: "string", format, maxLength: 50 };
    await checkReplies({ guided_json }, (text) => z[format]().safeParse(JSON.parse(text)).success);
  }
});

test("over HTTP, numbers are exact and keys keep their order", async () => {
  const big = "1234567890123456789012345678901";
  const schema = `{"properties": {"reason": {"const": ${big}}, "2024": {"const": 1}}, "required": ["2024", "reason"]}`;
  // A random model that may reason can spend all its tokens on that.
  const fields = '"seed": 1, "reasoning_effort": "none", "max_tokens": 200';
  const body = `{"messages": ${JSON.stringify(messages)}, ${fields}, "guided_json": ${schema}}`;
  const response = await engine.fetch("http://localhost/v1/chat/completions", { method: "POST", body });
  const { choices } = await response.json();
  assert.equal(choices[0].message.content.replace(/\s/g, ""), `{"reason":${big},"2024":1}`);
});

test("a keyword that cannot be enforced is named, and refused only in a strict tool", async () => {
  const parameters = { type: "object", properties: { tags: { type: "array", uniqueItems: true } } };
  const ask = (strict) =>
    complete({ max_tokens: 2, tools: [{ type: "function", function: { name: "f", parameters, strict } }] });
  assert.deepEqual((await ask()).incipit.unenforced, ["tools[0].function.parameters#/properties/tags/uniqueItems"]);
  await assertFails(ask(true), { status: 400, code: "invalid_constraint", message: /uniqueItems/ });
  assert.equal((await complete({ max_tokens: 1 })).incipit.unenforced, undefined);
});

test("choices whose masks are costly take turns, and each is the same as without the others", async () => {
  const fields = { guided_regex: "(?=.*a.{9})(?=.*b.{9})[a-z ]{30,40}", max_tokens: 6 };
  const [few, many] = [await complete({ ...fields, n: 2 }), await complete({ ...fields, n: 32 })];
  assert.deepEqual(many.choices.slice(0, 2), few.choices);
  assert.equal(many.usage.completion_tokens, 32 * 6);
});
