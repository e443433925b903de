// The Prompt API in a page, with a model that has to be downloaded.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { launchChromium, openPage, serveSite } from "../support/chromium.mjs";

const [browser, site] = await Promise.all([launchChromium(), serveSite()]);
after(() => Promise.all([browser.close(), site.close()]));

test("availability follows the download, whose progress goes from 0 to 1", async () => {
  const { run } = await openPage(browser, site.url, { from: "/incipit/prompt-api.js" });
  const seen = await run(async ({ createLanguageModel }) => {
    const [options, global] = [{ model: "/fixtures/llama/", backend: "cpu" }, globalThis.LanguageModel];
    const LanguageModel = createLanguageModel(options);
    const [before, progress] = [await LanguageModel.availability(), []];
    const monitor = (monitor) => monitor.addEventListener("downloadprogress", ({ loaded }) => progress.push(loaded));
    const session = await LanguageModel.create({ monitor });
    const answer = await session.prompt("Yes?", {
      responseConstraint: { type: "boolean" },
      omitResponseConstraintInput: true,
    });
    const Missing = createLanguageModel({ model: "/fixtures/absent/" });
    return {
      states: [before, await createLanguageModel(options).availability(), await Missing.availability()],
      failure: await Missing.create().catch(({ name }) => name),
      setsGlobal: globalThis.LanguageModel !== global,
      progress,
      answer,
    };
  });
  assert.deepEqual(seen.states, ["downloadable", "available", "unavailable"]);
  assert.deepEqual([seen.failure, seen.setsGlobal, typeof JSON.parse(seen.answer)], ["NetworkError", false, "boolean"]);
  assert.deepEqual(
    seen.progress,
    [...new Set(seen.progress)].sort((a, b) => a - b),
  );
  assert.deepEqual([seen.progress[0], seen.progress.at(-1), seen.progress.length > 2], [0, 1, true]);
});

test("a page that imports the main entry downloads none of it", async () => {
  const { page, run } = await openPage(browser, site.url);
  const scripts = [];
  page.on("response", (response) => response.url().endsWith(".js") && scripts.push(response.text()));
  await run(() => {});
  const loaded = (await Promise.all(scripts)).join("");
  assert.match(loaded, /createEngine/);
  assert.doesNotMatch(loaded, /responseConstraint/);
});
