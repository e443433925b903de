// A text that takes long to tokenize holds up no other request. `npm run bench -- work` has the times.

import assert from "node:assert/strict";
import { test } from "node:test";
import { fixture } from "../support/paths.mjs";
import { tinyEngine, tokens } from "./tiny.mjs";

const LONG = Array.from({ length: 120_000 }, (_, at) => ` ${at}`).join("");
const SPACES = `a${" ".repeat(2 ** 20 - 2)}a`;

test("a request that is sent after a long text is answered before it", async (t) => {
  const engine = await tinyEngine(t);
  await engine.chat.completions.create(tokens(1));
  const order = [];
  const [ids] = await Promise.all([
    engine.tokenize(LONG).finally(() => order.push("long")),
    engine.chat.completions.create(tokens(1)).then(() => order.push("short")),
  ]);
  assert.deepEqual(order, ["short", "long"]);
  assert.equal(await engine.detokenize(ids.slice(-200_000)).then((end) => LONG.endsWith(end)), true);
});

test("more long texts than are read at once all get their own ids", async (t) => {
  const engine = await tinyEngine(t);
  const texts = Array.from({ length: 7 }, (_, at) => `${at}${LONG.slice(0, 70_000 + at)}`);
  const replies = await Promise.all(texts.map((text) => engine.tokenize(text)));
  assert.deepEqual(await Promise.all(replies.map((ids) => engine.detokenize(ids))), texts);
});

test("a request that is aborted while it is tokenized gives its place back", async (t) => {
  const engine = await tinyEngine(t, { model: fixture("bert") });
  // More than the queue holds.
  for (let count = 0; count < 260; count++) {
    const controller = new AbortController();
    const reply = engine.embeddings.create({ input: SPACES }, { signal: controller.signal });
    await new Promise(setImmediate);
    controller.abort();
    await assert.rejects(reply, { name: "AbortError" });
  }
  assert.equal((await engine.embeddings.create({ input: "a" })).data.length, 1);
});
