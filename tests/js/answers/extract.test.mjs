import assert from "node:assert/strict";
import { test } from "node:test";
import { toStandardJsonSchema } from "@valibot/to-json-schema";
import Ajv from "ajv/dist/2020.js";
import { type } from "arktype";
import * as v from "valibot";
import { z } from "zod";
import { tinyEngine } from "../runtime/tiny.mjs";
import { assertFails } from "../support/expect.mjs";
import { Baselines, extract, Mentions, writing } from "./scripted.mjs";

const [string, integer, number] = ["string", "integer", "number"].map((type) => ({ type }));
const object = (properties, required = Object.keys(properties)) => ({ type: "object", properties, required });
const input = "Dinner at Luigi's, 42.50 euros.";
const CONTEXT = { contextLength: 2048 };

test("a value that the text lacks is left out or null, and later fields do not see it", async () => {
  const schema = z.object({
    date: z.iso.date().optional(),
    waiter: z.string().nullable(),
    merchant: z.string(),
    total: z.number(),
    payment: z.enum(["cash", "card"]).optional(),
    shared: z.boolean().optional(),
  });
  const truth = { merchant: "Luigi's", total: 42.5 };
  const send = writing({ ...truth, date: "2021-04-23", waiter: "Unknown", payment: "cash", shared: true }, { truth });
  const partials = [];
  const { object, fields, truncated } = await extract(send, {
    input,
    schema,
    onPartial: (each) => partials.push(each),
  });
  assert.deepEqual(object, { waiter: null, merchant: "Luigi's", total: 42.5 });
  assert.equal(truncated, false);
  assert.deepEqual(Object.keys(fields), ["/date", "/waiter", "/merchant", "/total", "/payment", "/shared"]);
  assert.deepEqual(
    [fields["/merchant"].source, fields["/total"].source],
    [
      [10, 17],
      [19, 24],
    ],
  );
  assert.ok(Object.values(fields).every(({ confidence }) => confidence > 0.5 && confidence <= 1));
  assert.match(send.requests.at(-1).prefix, /^\{"date": null, "waiter": null, "merchant": "Luigi's", /);
  for (const partial of [{ waiter: "Unk" }, { waiter: null, merchant: "Lui" }]) {
    assert.ok(partials.some((each) => JSON.stringify(each) === JSON.stringify(partial)));
  }
  assert.deepEqual(partials.at(-1), object);
});

test("a required value that the text lacks is kept, with a low confidence", async () => {
  const { object: found, fields } = await extract(writing({ tip: 5 }), { input, schema: object({ tip: number }) });
  assert.deepEqual(found, { tip: 5 });
  assert.ok(fields["/tip"].confidence < 0.5 && !fields["/tip"].source);
});

test("one mention fills one field, and two mentions fill two", async () => {
  const schema = object({ rating: integer, out_of: integer }, []);
  const ask = (input) => extract(writing({ rating: 5, out_of: 5 }), { input, schema });
  assert.deepEqual((await ask("I give it five stars")).object, { rating: 5 });
  const { object: found, fields } = await ask("5 out of 5");
  assert.deepEqual([found, fields["/out_of"].source], [{ rating: 5, out_of: 5 }, [9, 10]]);
});

test("words in the wrong field lower its confidence, and that of the field which they belong to", async () => {
  const schema = object({ city: string, state: string, day: string }, []);
  const confidences = async (truth) => {
    const send = writing({ city: "New York", state: "null", day: "null" }, { truth, probability: 0.65, decline: 0.3 });
    const { object: found, fields } = await extract(send, { input: "Rain in New York?", schema });
    assert.deepEqual(found, { city: "New York" });
    return Object.values(fields).map(({ confidence }) => confidence > 0.5);
  };
  assert.deepEqual(await confidences({ city: "New York" }), [true, true, true]);
  assert.deepEqual(await confidences({ state: "New York" }), [false, false, true]);
});

test("a value is less sure if a later field wanted its words", async () => {
  const schema = object({ city: string, state: string }, []);
  const confidence = async (state) => {
    const send = writing({ city: "Ohio", state }, { truth: { city: "Ohio" } });
    return (await extract(send, { input: "Rain in Ohio?", schema })).fields["/city"].confidence;
  };
  assert.ok((await confidence("Ohio")) < (await confidence("null")));
});

test("the cross-check names fields by their paths, leaves out lists, and scores its likings once", async () => {
  const schema = object({
    paidTo: object({ shop_name: { ...string, description: "As on the sign" } }),
    total: number,
    notes: { type: "array", items: string },
  });
  const [send, baselines] = [writing({ shop_name: "Luigi's", total: 42.5, notes: "" }), new Baselines()];
  const request = { input, schema, instructions: "It is a receipt.", cache_salt: "a" };
  await extract(send, request, baselines);
  assert.deepEqual(send.checks[0].candidates, [" paid to shop name", " total"]);
  assert.match(send.checks[0].messages.at(-1).content, /It is a receipt\.\n.*As on the sign\nText: "Dinner/);
  assert.ok(send.checks.every(({ cache_salt }) => cache_salt === "a"));
  send.checks.length = 0;
  await extract(send, request, baselines);
  assert.deepEqual(
    send.checks.map(({ prefix }) => prefix),
    ['"Luigi\'s" is the', '"42.50" is the', "paid to shop name:", "total:"],
  );
});

test("the cross-check of a long record grows no faster than the record", async () => {
  const values = Object.fromEntries(Array.from({ length: 41 }, (_, at) => [`field${at}`, at]));
  const send = writing(values);
  const schema = object(Object.fromEntries(Object.keys(values).map((key) => [key, integer])));
  await extract(send, { input: Object.values(values).join(" or "), schema });
  assert.equal(send.checks.length, 3 * 41);
  assert.ok(send.checks.every(({ candidates }) => candidates.length <= 9));
});

test("nested objects and lists keep what is stated, and a list ends at an invented or repeated item", async () => {
  const schema = object({
    coupon: { anyOf: [object({ code: string }), { type: "null" }] },
    items: { type: "array", items: { $ref: "#/$defs/item" } },
    guests: { type: "array", items: string },
    notes: { type: "array", items: string },
  });
  schema.$defs = { item: object({ product: string, quantity: integer }, ["product"]) };
  const send = writing({
    code: "none",
    product: ["tea", "bun", "null"],
    quantity: [2, 1],
    guests: ["Ann", "Bo"],
    notes: "",
  });
  const { object: found, fields } = await extract(send, { input: "Ann and Bo had two cups of tea and a bun.", schema });
  const items = [{ product: "tea", quantity: 2 }, { product: "bun" }];
  assert.deepEqual(found, { coupon: null, items, guests: ["Ann", "Bo"], notes: [] });
  assert.deepEqual(fields["/items/1/product"].source, [37, 40]);
  assert.ok(fields["/items/1/quantity"] && !fields["/items/2"] && !fields["/guests/2"]);
});

test("a number that ended at the text's comma, or a date that the format bent, is recovered", async () => {
  const found = async (input, written, schema, probability) =>
    (await extract(writing({ a: written }, { probability }), { input, schema: object({ a: schema }) })).object.a;
  assert.equal(await found("It came to 1,230.10.", 1, number), 1230.1);
  assert.equal(await found("Das macht 42,50 €.", 42, number), 42.5);
  assert.equal(await found("Paid on 15/08/2025.", "1508-08-20", { ...string, format: "date" }, 0.001), "2025-08-15");
});

test("a value that the text only implies is kept if the text made it likely, or the model is sure", async () => {
  const schema = object({ payment: { enum: ["cash", "card"] }, tickets: integer }, []);
  const values = { payment: "card", tickets: 3 };
  const ask = (withEmptyInput) => extract(writing(values, { withEmptyInput }), { input: "Drei, mit Visa.", schema });
  assert.deepEqual((await ask({ payment: "cash", tickets: 1 })).object, values);
  assert.deepEqual((await ask(values)).object, {});

  const judged = { input: "Call me at once!", schema: object({ urgent: { type: "boolean" } }, []) };
  assert.deepEqual((await extract(writing({ urgent: true }, { decline: 0.001 }), judged)).object, { urgent: true });
  assert.deepEqual((await extract(writing({ urgent: true }, { decline: 0.05 }), judged)).object, {});
});

test("a value is found in other spellings, and not inside another word or number", () => {
  for (const [text, value, expected] of [
    ["at CAFÉ Sicilia.", "Cafe sicilia", "CAFÉ Sicilia"],
    ["call +47 555-0134 now", "+47 555 0134", "+47 555-0134"],
    ["😀 我住在北京市", "北京", "北京"],
    ["a public house", "pub", undefined],
    ["on 15/08/2025.", "2025-08-15", "15/08/2025"],
    ["on 8/15/25.", "2025-08-15", "8/15/25"],
    ["the 3rd of March, 2024", "2024-03-03", "3rd of March, 2024"],
    ["am 2. Mär 2026", "2026-03-02", "2. Mär 2026"],
    ["Oct. 16, 2036?", "2036-10-16T00:00:00Z", "Oct. 16, 2036"],
    ["2025年8月15日", "2025-08-15", "2025年8月15"],
    ["on 15/08/2025.", "1508-08-20", undefined],
    ["€1.230,10", 1230.1, "1.230,10"],
    ["12 500 kr", 12500, "12 500"],
    ["sizes 3,4,5", 4, "4"],
    ["pays 55k", 55000, "55k"],
    ["up 8%", 0.08, "8%"],
    ["forty-two years", 42, "forty-two"],
    ["134 people", 1, undefined],
    ["4.5 stars", 5, undefined],
  ]) {
    const [span] = new Mentions(text).find(value);
    assert.equal(span && text.slice(...span), expected, `${value} in ${text}`);
  }
});

test("known values are kept and shown first, and the model writes the rest", async () => {
  const schema = object({ total: number, place: object({ name: string, city: string }), paid: { type: "boolean" } });
  const send = writing({ total: 42.5, name: "Luigi's" });
  const known = { paid: false, place: { city: "Oslo" } };
  const { object: found, fields } = await extract(send, { input, schema, known, cache_salt: "a" });
  assert.equal(JSON.stringify(found), '{"total":42.5,"place":{"name":"Luigi\'s","city":"Oslo"},"paid":false}');
  assert.equal(fields["/place/city"].confidence, 1);
  assert.equal(send.requests.at(-1).prefix, '{"place": {"city": "Oslo", "name": "Luigi\'s"}, "paid": false, "total":');
  assert.ok(send.requests.every(({ cache_salt }) => cache_salt === "a"));
});

test("a validator parses the result, and a value that it refuses is left out or reported", async () => {
  const send = () => writing({ merchant: "Luigi's", total: 42.5, currency: "USD" });
  const merchant = z.string().transform((name) => name.toUpperCase());
  const total = z.number().refine(Number.isInteger, "It must be whole");
  const schema = z.object({ merchant, total: total.optional(), currency: z.enum(["USD", "NOK"]).default("NOK") });
  const { object, fields } = await extract(send(), { input, schema });
  assert.deepEqual([object, fields["/total"]], [{ merchant: "LUIGI'S", currency: "NOK" }, { confidence: 0 }]);
  const refused = extract(send(), { input, schema: z.object({ total }) });
  await assertFails(refused, { status: 422, code: "validation_failed", message: /"\/total": It must be whole/ });
});

test("with an image, the model's own judgment decides", async () => {
  const image = { type: "image", image: new Blob([]) };
  const send = writing({ merchant: "Luigi's", waiter: "null" });
  const { object: found, fields } = await extract(send, {
    input: [image],
    schema: object({ merchant: string, waiter: string }, []),
  });
  assert.deepEqual(found, { merchant: "Luigi's" });
  // The model gives this value 90% of the time, and some value 95% of the time.
  const { confidence } = fields["/merchant"];
  assert.ok(confidence >= 0.9 && confidence <= 0.95, `${confidence}`);
  assert.ok(send.requests.at(-1).messages.at(-1).content.includes(image));
});

const SCHEMAS = [
  object({ a: string, b: { ...integer, minimum: 10, maximum: 99 }, c: { enum: ["x", 1, null] }, d: { const: [1] } }),
  object({ "a/b": { ...string, minLength: 3, maxLength: 5 }, 'q"': { ...string, pattern: "^[a-c]{4}$" }, no: false }, [
    "a/b",
    'q"',
  ]),
  object({ list: { type: "array", items: object({ day: { ...string, format: "date" } }), minItems: 2, maxItems: 3 } }),
  object({ set: { type: "array", items: { enum: ["a", "b", "c"] }, uniqueItems: true, minItems: 2 } }),
  object({ pair: { type: "array", prefixItems: [{ type: "boolean" }, { type: "null" }], items: false, minItems: 2 } }),
  object({ name: { ...string, maxLength: 4 }, next: { anyOf: [{ $ref: "#" }, { type: "null" }] } }),
  object({ either: { oneOf: [object({ a: { const: 1 } }), { type: "boolean" }] }, text: { type: ["string", "null"] } }),
  {
    ...object({
      inner: { ...object({ a: { $ref: "#/$defs/a" } }), $id: "urn:example:inner", $defs: { a: { const: 1 } } },
    }),
    $defs: { a: { const: 2 } },
  },
  object({ any: { type: "object", additionalProperties: string, minProperties: 1 }, n: number }),
  object({ word: { ...string, pattern: "^a.*z$" } }),
  { type: "array", items: { type: "boolean" }, minItems: 1, maxItems: 2 },
  { ...object({ a: { type: "boolean" }, b: { type: "boolean" } }, []), minProperties: 2 },
];

test("whatever a random model writes, and wherever the limit falls, the object is valid", async (t) => {
  const engine = await tinyEngine(t, CONTEXT);
  const ajv = new Ajv({ strict: false, validateFormats: false });
  for (const schema of SCHEMAS) {
    for (const max_tokens of [1, 9, 60]) {
      const { object, fields } = await engine.extract({ input, schema, max_tokens });
      assert.ok(ajv.validate(schema, object), `${JSON.stringify(object)}: ${ajv.errorsText()}`);
      assert.ok(Object.values(fields).every(({ confidence }) => confidence >= 0 && confidence <= 1));
    }
  }
  const cut = await engine.extract({
    input,
    schema: object({ a: { ...string, minLength: 9 }, b: string }, []),
    max_tokens: 1,
  });
  assert.deepEqual(cut, { object: {}, fields: { "/a": { confidence: 0 }, "/b": { confidence: 0 } }, truncated: true });
});

test("a context that fills up cuts the object short", async (t) => {
  const engine = await tinyEngine(t, CONTEXT);
  const schema = object({
    flags: { type: "array", items: object({ ["key ".repeat(40)]: { type: "boolean" } }), minItems: 30 },
  });
  const { object: found, truncated } = await engine.extract({ input, schema });
  assert.deepEqual([found.flags.length, truncated], [30, true]);
});

test("Zod, Valibot and ArkType schemas serve in extract and in any request", async (t) => {
  const engine = await tinyEngine(t, CONTEXT);
  const messages = [{ role: "user", content: "Hi" }];
  for (const schema of [
    z.object({ size: z.enum(["S", "M"]) }),
    toStandardJsonSchema(v.object({ size: v.picklist(["S", "M"]) })),
    type({ size: "'S' | 'M'" }),
  ]) {
    assert.match((await engine.extract({ input, schema })).object.size, /^[SM]$/);
    const reply = await engine.chat.completions.create({ messages, guided_json: schema, temperature: 0 });
    assert.match(JSON.parse(reply.choices[0].message.content).size, /^[SM]$/);
  }
});

test("bad input names its field", async (t) => {
  const engine = await tinyEngine(t, CONTEXT);
  const schema = object({ year: { ...integer, minimum: 10 }, tags: { type: "array", items: string } });
  const wide = object(Object.fromEntries(Array.from({ length: 600 }, (_, at) => [`key${at}`, string])));
  for (const [fields, param, message] of [
    [{ schema: undefined }, "schema", /a JSON schema/],
    [{ schema: object({ a: { type: "array", contains: string } }) }, "schema", /contains/],
    [{ schema: object({ a: { $ref: "#/$defs/missing" } }) }, "schema", /#\/properties\/a/],
    [{ schema: wide }, "schema", /limit of 512 fields/],
    [{ schema: object({ a: { type: "array", items: string, minItems: 600 } }) }, "schema", /limit of 512 fields/],
    [{ schema: { anyOf: [{ $ref: "#" }, { type: "null" }] } }, "schema", /\$ref/],
    [{ known: { tags: Array(9000).fill("a") } }, "known", /limit of 16384/],
    [{ schema: v.object({}) }, "schema", /toStandardJsonSchema/],
    [{ schema: z.object({ when: z.date() }) }, "schema", /has no JSON schema/],
    [{ known: { year: 1 } }, "known", /`known\/year` does not satisfy/],
    [{ known: { year: null } }, "known", /`known\/year` does not satisfy/],
    [{ known: { tags: [1] } }, "known", /`known\/tags` does not satisfy/],
    [{ known: { yaer: 1979 } }, "known", /`yaer`/],
    [{ max_tokens: 0 }, "max_tokens", /positive/],
    [{ input: "word ".repeat(9000) }, "input", /Shorten `input`/],
  ]) {
    await assertFails(engine.extract({ input, schema, ...fields }), { status: 400, param, message });
  }
});

test("the signal ends a call, and so does a failure in onPartial", async (t) => {
  const engine = await tinyEngine(t, CONTEXT);
  const schema = object({ a: { type: "boolean" }, b: string });
  const controller = new AbortController();
  const onPartial = () => controller.abort(new Error("Enough"));
  await assert.rejects(engine.extract({ input, schema, onPartial }, { signal: controller.signal }), /Enough/);
  await assert.rejects(engine.extract({ input, schema, onPartial: () => assert.fail("Mine") }), /Mine/);
});
