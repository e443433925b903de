// A worker of Chromium reads the cache through handles that lock their files.

import assert from "node:assert/strict";
import { test } from "node:test";
import { faultyServer, under } from "./faulty-server.mjs";
import { assertLoaded, inChromium, MODEL } from "./realms.mjs";

async function cachedModel(t) {
  const server = await faultyServer(t, under("/m", MODEL));
  const [realm, options] = [await inChromium(t), { model: `${server.url}/m/` }];
  assertLoaded(await loadInWorker(realm, options));
  return { realm, server, options };
}

/** As the realm's `load`. It counts the handles that are opened, and collects garbage while each is opening. */
function loadInWorker({ page }, ...args) {
  return page.evaluate((args) => {
    const code = `import { load } from "${location.origin}/loader.mjs";
      const { createSyncAccessHandle } = FileSystemFileHandle.prototype;
      let handles = 0;
      FileSystemFileHandle.prototype.createSyncAccessHandle = function (options) {
        handles++;
        gc({ type: "major", execution: "async" });
        return createSyncAccessHandle.call(this, options);
      };
      postMessage({ ...(await load(...${JSON.stringify(args)})), handles });`;
    const worker = new Worker(URL.createObjectURL(new Blob([code], { type: "text/javascript" })), { type: "module" });
    return new Promise((resolve, reject) => {
      worker.onmessage = ({ data }) => resolve(data);
      worker.onerror = reject;
    });
  }, args);
}

test("the workers of three tabs read one cached model at once, offline", async (t) => {
  const { realm, server, options } = await cachedModel(t);
  server.stop();
  const realms = [realm, await realm.another(), await realm.another()];
  for (const result of await Promise.all(realms.map((each) => loadInWorker(each, options)))) {
    assertLoaded(result);
    assert.ok(result.handles >= 3);
  }
});

test("a worker replaces a damaged block that it has open", async (t) => {
  const { realm, server, options } = await cachedModel(t);
  await realm.flipBit(".1", 5);
  assertLoaded(await loadInWorker(realm, options));
  server.stop();
  assertLoaded(await loadInWorker(realm, options));
});

test("a tab deletes a model while a worker is reading it, and the worker loads all the same", async (t) => {
  const { realm, options } = await cachedModel(t);
  const other = await realm.another();
  const loading = loadInWorker(realm, options, { range: 20_000, refuse: "after" });
  await other.page.evaluate(async () => {
    while (!(await navigator.locks.query()).held.some(({ mode }) => mode === "shared"));
  });
  assert.equal(await other.deleteCachedModel(options.model), true);
  assertLoaded(await loading);
});
