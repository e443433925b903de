import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { assertFails } from "../support/expect.mjs";
import { fixture } from "../support/paths.mjs";
import { tinyEngine, tokens } from "./tiny.mjs";

const TEXTS = ["", "Hello, world", "a  b\n\n\tc ", "naïve 世界 🦩"];
const post = async (engine, path, body) =>
  (await engine.fetch(path, { method: "POST", body: JSON.stringify(body) })).json();

// Byte-level BPE, and SentencePiece with and without a space before the text.
for (const family of ["llama", "mistral", "gemma3"]) {
  test(`${family}: a text comes back from its ids, and no token is added`, async (t) => {
    const engine = await tinyEngine(t, { model: fixture(family) });
    for (const text of TEXTS) assert.equal(await engine.detokenize(await engine.tokenize(text)), text);
    assert.deepEqual(await engine.tokenize(""), []);
    assert.equal(await engine.detokenize(Uint32Array.from(await engine.tokenize("Hi"))), "Hi");
  });
}

test("a special token has the id that the tokenizer's file gives it", async (t) => {
  const engine = await tinyEngine(t);
  const { added_tokens } = JSON.parse(await readFile(fixture("llama", "tokenizer.json"), "utf8"));
  const { id } = added_tokens.find(({ content }) => content === "<|im_end|>");
  assert.deepEqual([await engine.tokenize("<|im_end|>"), await engine.detokenize([id])], [[id], "<|im_end|>"]);
});

test("a prompt is counted as a reply counts it, and also past the context", async (t) => {
  const [small, large] = [await tinyEngine(t, { contextLength: 64 }), await tinyEngine(t, { contextLength: 512 })];
  const turn = (role) => ({ role, content: "one two ".repeat(4) });
  const messages = ["user", "assistant", "user", "assistant", "user", "assistant", "user"].map(turn);
  const { usage } = await large.chat.completions.create(tokens(1, { messages }));
  assert.ok(usage.prompt_tokens > 64);
  assert.equal(await small.countTokens({ messages }), usage.prompt_tokens);
  const truncated = tokens(1, { messages, truncation: "auto" });
  assert.equal(
    await small.countTokens(truncated),
    (await small.chat.completions.create(truncated)).usage.prompt_tokens,
  );
});

test("over HTTP the two follow vLLM, which adds BOS unless told not to", async (t) => {
  const engine = await tinyEngine(t, { model: fixture("mistral"), contextLength: 64 });
  const [ids, bos] = [await engine.tokenize("Hi"), await engine.tokenize("<s>")];
  const reply = await post(engine, "/tokenize", { model: "any", prompt: "Hi" });
  assert.deepEqual(reply, { count: ids.length + 1, max_model_len: 64, tokens: [...bos, ...ids], token_strs: null });
  const plain = await post(engine, "/tokenize", { prompt: "Hi", add_special_tokens: false, return_token_strs: true });
  assert.deepEqual([plain.tokens, plain.token_strs.join("").trim()], [ids, "Hi"]);
  const { messages } = tokens(1);
  assert.deepEqual((await post(engine, "/tokenize", { messages })).tokens, (await engine.render({ messages })).tokens);
  assert.deepEqual(await post(engine, "/detokenize", { tokens: ids }), { prompt: "Hi" });
});

test("bad input is a 400", async (t) => {
  const engine = await tinyEngine(t);
  await assertFails(engine.tokenize(7), { status: 400, message: /must be a string/ });
  await assertFails(engine.tokenize("a".repeat(2 ** 20 + 1)), { code: "limit_exceeded" });
  for (const ids of [[2 ** 32 + 1], [-1], [0.5], "Hi", undefined])
    await assertFails(engine.detokenize(ids), { status: 400 });
  await assertFails(engine.countTokens({}), { status: 400, param: "messages" });
});
