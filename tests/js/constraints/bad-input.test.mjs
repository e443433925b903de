// In wasm a panic or a stack overflow is a trap, so each of these must be met before it can cause one.

import assert from "node:assert/strict";
import { test } from "node:test";
import { assertFails } from "../support/expect.mjs";
import { complete } from "./replies.mjs";

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const larkChain = (length) => `start: r0\n${times(length, (n) => `r${n}: "a" r${n + 1}?\n`).join("")}r${length}: "a"`;
const properties = (count) => Object.fromEntries(times(count, (n) => [`k${n}`, {}]));

const invalid = "invalid_constraint";
const past = "limit_exceeded";

for (const [name, fields, code, message] of [
  ["an open group", { guided_regex: "(ab" }, invalid, /offset 3/],
  ["a reference to itself", { guided_json: { $ref: "#" } }, invalid, /\$ref/],
  ["a long string for a number", { guided_json: { minLength: "é".repeat(60) } }, invalid, /"minLength" at #/],
  ["the same in Lark", { guided_grammar: `start: %json {"minLength": "${"é".repeat(60)}"}` }, invalid, /minLength/],
  ["an endless rule", { guided_grammar: 'root ::= "(" root ")"' }, invalid, /never ends/],
  ["an unknown node", { structural_tag: { format: { type: "token" } } }, invalid, /`token`/],
  ["a deep regex", { guided_regex: "(".repeat(50_000) }, past, /64 levels/],
  ["a deep grammar", { guided_grammar: `root ::= ${"(".repeat(50_000)}` }, past, /64 levels/],
  ["a long Lark chain", { guided_grammar: larkChain(2000) }, past, /200 Lark rules/],
  ["a wide object", { guided_json: { properties: properties(10_000) } }, past, /1000 properties/],
]) {
  test(`${name} is a 400, and the next request works`, async () => {
    await assertFails(complete(fields), { status: 400, code, param: Object.keys(fields)[0], message });
    assert.equal((await complete({ guided_choice: ["ok"] })).choices[0].message.content, "ok");
  });
}

test("an empty list of choices is a 400", () => assertFails(complete({ guided_choice: [] }), { status: 400 }));

test("a prefix that cannot start the JSON is a 400 with its offset", () => {
  const request = {
    guided_json: { type: "object", properties: { city: {} }, required: ["city"] },
    prefix: '{"town": 1}',
  };
  return assertFails(complete(request), {
    status: 400,
    code: "prefix_mismatch",
    message: /offset 10.*required key "city".*constraint_scope/,
  });
});

test("what is just within the limits fits the stack", async () => {
  const $defs = Object.fromEntries(times(98, (n) => [`k${n}`, { items: { $ref: `#/$defs/k${(n + 1) % 98}` } }]));
  for (const fields of [
    { guided_grammar: larkChain(199) },
    { guided_grammar: `start: %json ${JSON.stringify({ $ref: "#/$defs/k0", $defs })}` },
    { guided_regex: `${"(b".repeat(64)}${")+".repeat(64)}` },
    { guided_json: { type: "object", properties: properties(1000) } },
  ]) {
    assert.notEqual((await complete({ ...fields, max_tokens: 8 })).choices[0].message.content, "");
  }
});
