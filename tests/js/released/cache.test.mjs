// A model cache that version 0.1.0 wrote. Users keep theirs for ever, so never edit the fixture.

import assert from "node:assert/strict";
import { cp, readFile } from "node:fs/promises";
import { test } from "node:test";
import { createEngine, deleteCachedModel, listCachedModels } from "incipit";
import { temporaryFolder } from "../support/folders.mjs";
import { fixture } from "../support/paths.mjs";

const { request, replies, listed } = JSON.parse(await readFile(fixture("cache-0.1.0", "expected.json")));

/** Makes a copy of the fixture the cache, and takes the network away. Gives the record of calls to `fetch`. */
async function offlineWithReleasedCache(t) {
  process.env.INCIPIT_CACHE = await temporaryFolder(t);
  await cp(fixture("cache-0.1.0"), process.env.INCIPIT_CACHE, { recursive: true });
  return t.mock.method(globalThis, "fetch", () => Promise.reject(new TypeError("offline"))).mock;
}

test("its models are listed as they were, and can be deleted", async (t) => {
  await offlineWithReleasedCache(t);
  assert.deepEqual(await listCachedModels(), listed);
  for (const { model } of listed) assert.equal(await deleteCachedModel(model), true);
  assert.deepEqual(await listCachedModels(), []);
});

for (const [model, expected] of Object.entries(replies)) {
  test(`${model} opens with no request, again and again, and answers as it did`, async (t) => {
    const fetches = await offlineWithReleasedCache(t);
    for (let load = 0; load < 2; load++) {
      const engine = await createEngine({ model, backend: "cpu" });
      const { content } = (await engine.chat.completions.create(request)).choices[0].logprobs;
      await engine.dispose();
      assert.equal(content.length, expected.length);
      for (const [index, { bytes, logprob }] of expected.entries()) {
        assert.deepEqual(content[index].bytes, bytes);
        assert.ok(Math.abs(content[index].logprob - logprob) <= 0.02, `${content[index].logprob} for ${logprob}`);
      }
    }
    assert.equal(fetches.callCount(), 0);
    assert.ok((await listCachedModels()).every(({ complete }) => complete));
  });
}
