import assert from "node:assert/strict";
import { createHook } from "node:async_hooks";
import { getEventListeners } from "node:events";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { assertFails, collect, contentOf } from "../support/expect.mjs";
import { fixture } from "../support/paths.mjs";
import { runInNode } from "../support/processes.mjs";
import { tinyEngine, tokens } from "./tiny.mjs";

const reason = new Error("no longer wanted");
const isReason = (error) => error === reason;

/** The engine yields through an immediate before each step, so immediates count steps. */
async function countSteps(work) {
  let steps = 0;
  const hook = createHook({ init: (_, type) => (steps += Number(type === "Immediate")) }).enable();
  await work().finally(() => hook.disable());
  return steps;
}

async function assertComesToRest() {
  const steps = await countSteps(() => sleep(200));
  assert.ok(steps <= 2, `${steps} more steps`);
}

test("a request that runs is seen by the count of steps", async (t) => {
  const engine = await tinyEngine(t);
  let reply;
  const steps = await countSteps(async () => (reply = await engine.chat.completions.create(tokens(30))));
  assert.ok(steps >= reply.incipit.forward_passes);
});

test("a program's fake timers do not stop the engine", async (t) => {
  const engine = await tinyEngine(t);
  t.mock.timers.enable();
  assert.equal((await engine.chat.completions.create(tokens(5))).usage.completion_tokens, 5);
});

test("an abort rejects with its reason and stops the work", async (t) => {
  const { create } = (await tinyEngine(t)).chat.completions;
  await assert.rejects(create(tokens(1), { signal: AbortSignal.abort(reason) }), isReason);

  const controller = new AbortController();
  const whole = assert.rejects(create(tokens(2000), { signal: controller.signal }), isReason);
  const stream = await create(tokens(2000, { stream: true }), { signal: controller.signal });
  for (let count = 0; count < 5; count++) await stream.next();
  controller.abort(reason);
  await assert.rejects(stream.next(), isReason);
  await whole;
  await assertComesToRest();

  const { usage } = await create(tokens(1));
  assert.ok(usage.prompt_tokens_details.cached_tokens > 0, "what had run stays cached");
});

test("leaving a stream stops the work, whether or not it was read", async (t) => {
  const { create } = (await tinyEngine(t)).chat.completions;
  await (await create(tokens(2000, { stream: true }))).return();
  for await (const chunk of await create(tokens(2000, { stream: true }))) if (chunk.choices[0].delta.content) break;
  await assertComesToRest();
});

test("an unread stream waits, holds up nobody, and loses nothing", async (t) => {
  const engine = await tinyEngine(t);
  const { create } = engine.chat.completions;
  const [readLater, neverRead] = await Promise.all([0, 1].map(() => create(tokens(150, { stream: true }))));
  await create(tokens(400));
  await assertComesToRest();
  assert.equal(contentOf(await collect(readLater)), (await create(tokens(150))).choices[0].message.content);

  await engine.dispose();
  await assertFails(collect(neverRead), { code: "engine_disposed" });
});

test("a stream that is dropped unread gives up its request", async () => {
  const listeners = await runInNode(
    async ({ createEngine }, [model, request]) => {
      const { getEventListeners } = await import("node:events");
      const engine = await createEngine({ model, backend: "cpu" });
      const { signal } = new AbortController();
      await engine.chat.completions.create(request, { signal }).then(() => {});
      const before = getEventListeners(signal, "abort").length;
      for (let turn = 0; turn < 5; turn++) {
        await new Promise((resolve) => setTimeout(resolve, 20));
        gc();
      }
      return [before, getEventListeners(signal, "abort").length];
    },
    [fixture("llama"), tokens(2000, { stream: true })],
  );
  assert.deepEqual(listeners, [1, 0]);
});

test("a signal that outlives its requests keeps no listener", async (t) => {
  const { signal } = new AbortController();
  const { create } = (await tinyEngine(t, { signal })).chat.completions;
  await create(tokens(2), { signal });
  await collect(await create(tokens(2, { stream: true }), { signal }));
  await assertFails(create({}, { signal }), { status: 400 });
  assert.deepEqual(getEventListeners(signal, "abort"), []);
});
