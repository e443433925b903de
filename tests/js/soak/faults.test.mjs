// The mix of requests on hybrid models, threads, stored contexts and shared tabs, with faults injected as it runs.

import assert from "node:assert/strict";
import { readdir, truncate } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { createEngine } from "incipit";
import { seeded } from "../generation/requests.mjs";
import { launchChromium, openPage, serveSite } from "../support/chromium.mjs";
import { temporaryFolder } from "../support/folders.mjs";
import { fixture } from "../support/paths.mjs";
import { check, performAll, randomJob } from "./mix.mjs";
import { watchMemory } from "./watch.mjs";

const REQUESTS = Number(process.env.INCIPIT_SOAK ?? 360);
const ROUNDS = 6;
/** However many requests there are, so many of each round are compared with a run of their own. */
const MOST_CHECKED = 200;
const OPTIONS = { backend: "cpu", contextLength: 512 };

/** Checks a round's outcomes. An error is in order only if it is the fault that was injected. */
async function checkRound(alone, jobs, outcomes, fault, endings) {
  for (const [index, job] of jobs.entries()) {
    const { error } = outcomes[index];
    let ending = "unchecked";
    if (fault && error?.code === fault) ending = fault;
    else if (index < MOST_CHECKED || error) ending = await check(alone, job, outcomes[index]);
    endings[ending] = (endings[ending] ?? 0) + 1;
  }
}

for (const name of ["lfm2", "qwen35"]) {
  test(`${REQUESTS / 2} requests outlive traps and damaged contexts, in level memory: ${name}`, async (t) => {
    const storage = await temporaryFolder(t);
    process.env.INCIPIT_CACHE = storage;
    const alone = await createEngine({ ...OPTIONS, model: fixture(name), threads: 1 });
    const held = watchMemory(t);
    const persistContext = { maxBytes: 2 ** 20 };
    const engine = await createEngine({ ...OPTIONS, model: fixture(name), threads: 2, persistContext });

    async function damageContexts() {
      const paths = await readdir(storage, { recursive: true });
      // The engine may remove a file meanwhile, and a folder cannot be cut short.
      await Promise.allSettled(paths.map((path) => truncate(join(storage, path), 100)));
      await engine.clearContext();
    }
    const [random, endings, sizes] = [seeded(2), {}, []];
    try {
      for (let round = 0; round < ROUNDS; round++) {
        const jobs = Array.from({ length: Math.ceil(REQUESTS / 2 / ROUNDS) }, () => randomJob(random));
        // The last rounds have no trap, which would free all memory and so hide a leak.
        const traps = round < ROUNDS / 2;
        const inject = setTimeout(20).then(traps ? held.overwriteWasm : damageContexts);
        const [outcomes] = await Promise.all([performAll(engine, jobs), inject]);
        await checkRound(alone, jobs, outcomes, traps && "trapped", endings);
        if (!traps) sizes.push(await held());
      }
    } finally {
      await Promise.all([engine.dispose(), alone.dispose()]);
    }
    t.diagnostic(`${JSON.stringify(endings)}, with ${JSON.stringify(sizes)}`);
    assert.ok(endings.trapped > 0 && endings.equal > 0);
    assert.ok(sizes.at(-1).wasm - sizes[0].wasm <= 2 * 2 ** 20, "wasm memory grew");
    assert.ok(sizes.at(-1).heap - sizes[0].heap <= 8 * 2 ** 20, "the heap grew");
  });
}

test("requests from tabs that share an engine settle as they would alone, while owners close", async (t) => {
  const [browser, site] = await Promise.all([launchChromium(), serveSite()]);
  const context = await browser.newContext();
  const alone = await createEngine({ ...OPTIONS, model: fixture("llama"), threads: 1 });
  t.after(() => Promise.all([browser.close(), site.close(), alone.dispose()]));
  const openTab = async () => {
    const tab = await openPage(context, site.url);
    const load = async ({ createEngine }, options) => {
      globalThis.engine = await createEngine(options);
    };
    await tab.run(load, { ...OPTIONS, model: "/fixtures/llama", shared: true });
    return tab;
  };
  const send = (_, jobs) => {
    const call = ({ kind, request }) =>
      (kind === "score" ? engine.chat.score : engine.chat.completions.create)(request);
    const outcome = (job) =>
      call(job).then(
        (reply) => ({ reply }),
        (error) => ({ error: { ...error, message: error.message } }),
      );
    globalThis.outcomes = Promise.all(jobs.map(outcome));
  };

  const [random, endings] = [seeded(3), {}];
  const wholeJob = () => {
    const { kind, request } = randomJob(random);
    return kind === "malformed" ? wholeJob() : { kind, request: { ...request, stream: undefined } };
  };
  for (let round = 0; round < 3; round++) {
    const owner = await openTab();
    const members = [await openTab(), await openTab()];
    for (const closes of [true, false]) {
      const jobs = members.map(() => Array.from({ length: 12 }, wholeJob));
      await Promise.all(members.map((tab, index) => tab.run(send, jobs[index])));
      if (closes) await owner.close();
      const settled = await Promise.all(members.map((tab) => tab.run(() => outcomes)));
      await checkRound(alone, jobs.flat(), settled.flat(), closes && "worker_died", endings);
    }
    await Promise.all(members.map((tab) => tab.close()));
  }
  t.diagnostic(JSON.stringify(endings));
  assert.ok(endings.equal > 10);
});
