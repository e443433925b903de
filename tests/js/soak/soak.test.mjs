// A long mix of requests on the tiny model. `npm test -- --slow` runs it at full length on WebGPU too.

import assert from "node:assert/strict";
import { test } from "node:test";
import { createEngine } from "incipit";
import { ask, seeded } from "../generation/requests.mjs";
import { fixture } from "../support/paths.mjs";
import { script } from "../support/scripts.mjs";
import { wantsSlow } from "../support/slow.mjs";
import { check, performAll, randomJob } from "./mix.mjs";
import { watchMemory } from "./watch.mjs";

await (await script("tools")).ensureAdapter();

const MIB = 2 ** 20;
const openTiny = (backend) => createEngine({ model: fixture("llama"), backend, contextLength: 512 });

for (const [backend, count] of Object.entries({ cpu: 2000, webgpu: wantsSlow ? 2000 : 120 })) {
  test(`${count} mixed requests settle as they would alone, in level memory: ${backend}`, async (t) => {
    const alone = await openTiny(backend);
    const held = watchMemory(t);
    const engine = await openTiny(backend);
    t.after(() => Promise.all([engine.dispose(), alone.dispose()]));
    const random = seeded(1);
    const jobs = Array.from({ length: count }, () => randomJob(random));

    const outcomes = await performAll(engine, jobs.slice(0, count / 4));
    const warm = await held();
    outcomes.push(...(await performAll(engine, jobs.slice(count / 4))));
    const end = await held();
    t.diagnostic(`bytes of wasm: ${warm.wasm}, then ${end.wasm}; of GPU buffers: ${warm.gpu}, then ${end.gpu}`);

    const endings = {};
    for (const [index, job] of jobs.entries()) {
      const ending = await check(alone, job, outcomes[index]).catch((cause) => {
        throw new Error(`Job ${index}, ${JSON.stringify(job)}: ${cause.message}`, { cause });
      });
      endings[ending] = (endings[ending] ?? 0) + 1;
    }
    t.diagnostic(JSON.stringify(endings));
    for (const ending of ["abandoned", "refused", "sampled", "scored"]) assert.ok(endings[ending] > 0, ending);
    assert.ok(endings.equal >= count / 5, "too few replies were compared whole");

    assert.deepEqual([warm.wasm > 0, warm.gpu > 0], [true, backend === "webgpu"]);
    assert.ok(end.wasm - warm.wasm <= MIB, "wasm memory grew");
    assert.ok(end.gpu <= warm.gpu, "GPU memory grew");
  });
}

for (const [backend, count] of Object.entries({ cpu: 50, webgpu: wantsSlow ? 50 : 3 })) {
  test(`${count} engines, each disposed in mid-request, leave nothing behind: ${backend}`, async (t) => {
    const held = watchMemory(t);
    // Kept, as a careless caller would keep them.
    const disposed = [];
    async function tryOne() {
      const engine = await openTiny(backend);
      const stream = await engine.chat.completions.create(
        ask("Hi", "The", { guided_regex: "The.{400}", stream: true }),
      );
      await stream.next();
      await engine.dispose();
      disposed.push(engine);
    }

    await tryOne();
    const first = await held();
    const resources = process.getActiveResourcesInfo();
    while (disposed.length < count) await tryOne();
    const last = await held();
    t.diagnostic(`bytes of heap: ${first.heap}, then ${last.heap}`);
    assert.deepEqual([last.wasm, last.gpu], [0, 0]);
    assert.ok(last.heap - first.heap <= 2 * MIB, "the heap grew");
    assert.deepEqual(process.getActiveResourcesInfo(), resources);
  });
}
