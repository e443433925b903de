// Shaders take another way on the web: through wgpu's web backend, with a directive that native builds leave out.

import assert from "node:assert/strict";
import { test } from "node:test";
import { launchChromium, openPage, serveSite } from "../support/chromium.mjs";

test("Chromium is asked for subgroups, and its self-test keeps them", async (t) => {
  const [site, browser] = await Promise.all([serveSite(), launchChromium()]);
  t.after(() => Promise.all([site.close(), browser.close()]));
  const { run } = await openPage(browser, site.url);

  const { adapter, sums } = await run(async ({ createEngine }) => {
    const sums = [];
    const { createShaderModule } = GPUDevice.prototype;
    GPUDevice.prototype.createShaderModule = function (descriptor) {
      if (descriptor.label === "Matvec") sums.push(descriptor.code.includes("subgroupAdd") ? "subgroup" : "plain");
      return createShaderModule.call(this, descriptor);
    };
    const engine = await createEngine({ model: `${location.origin}/fixtures/llama`, backend: "webgpu", worker: false });
    await engine.dispose();
    return { adapter: engine.info.adapter, sums };
  });
  assert.deepEqual([...new Set(sums)], ["subgroup"]);
  assert.notEqual(adapter, "unknown");
});
