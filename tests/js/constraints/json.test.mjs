// A model with random weights writes JSON, and the libraries that made the schemas judge it.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import Ajv from "ajv/dist/2020.js";
import { z } from "zod";
import { checkReplies, complete } from "./replies.mjs";

const ajv = new Ajv({ strict: false, validateFormats: false, multipleOfPrecision: 6 });
const asFormat = (schema) => ({ type: "json_schema", json_schema: { name: "reply", schema } });

const tree = z.object({
  leaf: z.boolean(),
  get children() {
    return z.array(tree).max(1);
  },
});

const zodTypes = {
  record: z.record(z.string().max(4), z.boolean()),
  "record of an enum": z.record(z.enum(["a", "b"]), z.int()),
  "partial record": z.partialRecord(z.enum(["a", "é"]), z.null()),
  startsWith: z.string().startsWith("a.b"),
  "several patterns": z.string().startsWith("a").endsWith("z").max(9),
  ulid: z.ulid(),
  email: z.email().max(24),
  uuid: z.uuid(),
  datetime: z.iso.datetime(),
  duration: z.iso.duration(),
  hostname: z.hostname(),
  ipv6: z.ipv6(),
  discriminatedUnion: z.discriminatedUnion("kind", [
    z.object({ kind: z.literal("a"), size: z.number().positive().lt(1) }),
    z.object({ kind: z.literal("b"), note: z.string().optional() }),
  ]),
  nullable: z.object({ name: z.string().min(2).nullable() }),
  numbers: z.tuple([
    z.float64(),
    z.int().min(-5).max(1234),
    z.int().multipleOf(500),
    z.number().multipleOf(0.25).min(0).max(9),
  ]),
  recursion: tree,
};

for (const [name, type] of Object.entries(zodTypes)) {
  test(`Zod's ${name} is enforced`, () => {
    const schema = z.toJSONSchema(type);
    const isValid = (value) => ajv.validate(schema, value) && type.safeParse(value).success;
    return checkReplies({ response_format: asFormat(schema) }, (text) => isValid(JSON.parse(text)));
  });
}

test("a schema from Pydantic is enforced", async () => {
  const schema = JSON.parse(await readFile(new URL("pydantic-owner.json", import.meta.url), "utf8"));
  await checkReplies({ guided_json: schema, max_tokens: 600 }, (text) => ajv.validate(schema, JSON.parse(text)));
});

test("a valid document, cut at any character, completes to a valid one", async () => {
  const type = z.object({
    city: z.enum(["Zürich", "🦀"]),
    url: z.string().max(6),
    at: z.array(z.number().min(-9)).max(2),
  });
  const schema = z.toJSONSchema(type);
  const document = [...'{\r\n  "city" : "Z\\u00fcrich",\t"url":"🦀\\/\\n",  "at": [ -1.50 , 2 ]\n}\n'];
  assert.ok(type.safeParse(JSON.parse(document.join(""))).success);
  for (let cut = 1; cut <= document.length; cut++) {
    const prefix = document.slice(0, cut).join("");
    const validate = (text) => ajv.validate(schema, JSON.parse(prefix + text));
    await checkReplies({ response_format: asFormat(schema), prefix, seed: cut }, validate, 2);
  }
});

test("a reply cut by max_tokens resumes as a prefix", async () => {
  const type = z.object({ city: z.string() });
  const response_format = asFormat(z.toJSONSchema(type));
  const [{ message, finish_reason }] = (await complete({ response_format, max_tokens: 3 })).choices;
  assert.equal(finish_reason, "length");
  const prefix = message.content;
  await checkReplies({ response_format, prefix }, (text) => type.safeParse(JSON.parse(prefix + text)).success);
});

test("long keys need at most 70% as many forward passes as tokens", async () => {
  const keys = ["customer_billing_address_line", "preferred_delivery_time_window", "has_accepted_terms_of_service"];
  const type = z.object(Object.fromEntries(keys.map((key) => [key, z.boolean()])));
  const { choices, usage, incipit } = await complete({ response_format: asFormat(z.toJSONSchema(type)) });
  type.parse(JSON.parse(choices[0].message.content));
  assert.ok(incipit.forward_passes <= 0.7 * usage.completion_tokens, `${incipit.forward_passes} passes`);
});

test("a forced call names a tool and satisfies its schema", () => {
  const types = { weather: z.object({ city: z.string() }), add: z.object({ terms: z.array(z.int()).max(2) }) };
  const tools = Object.entries(types).map(([name, type]) => ({
    type: "function",
    function: { name, parameters: z.toJSONSchema(type) },
  }));
  const isValid = ({ function: call }) => types[call.name].safeParse(JSON.parse(call.arguments)).success;
  const fields = { tools, tool_choice: "required", parallel_tool_calls: false };
  return checkReplies(fields, (_, { tool_calls }) => tool_calls.length === 1 && tool_calls.every(isValid));
});
