// Service workers, which have no `import()` and no workers of their own, with the package's files as they are.

import assert from "node:assert/strict";
import { cp, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { chromium } from "playwright-core";
import { tinyEngine, tokens } from "../runtime/tiny.mjs";
import { temporaryFolder } from "../support/folders.mjs";
import { fixture, inProject } from "../support/paths.mjs";
import { script } from "../support/scripts.mjs";
import { serve } from "../support/server.mjs";

const { ensureChromium } = await script("tools");

test("an engine runs in a page's service worker, and in an extension's worker and page", async (t) => {
  const folder = await temporaryFolder(t);
  await cp(inProject("tests", "js", "tabs", "extension"), folder, { recursive: true });
  await cp(inProject("pkg", "dist"), join(folder, "incipit"), { recursive: true });
  await writeFile(join(folder, "index.html"), "<!doctype html>");
  const site = await serve({ "/fixtures/": fixture(), "/": folder });
  const context = await chromium.launchPersistentContext("", {
    executablePath: await ensureChromium(),
    args: [`--load-extension=${folder}`],
    ignoreDefaultArgs: ["--disable-extensions"],
  });
  t.after(() => context.close().finally(site.close));
  const request = tokens(5);
  const expected = (await (await tinyEngine(t)).chat.completions.create(request)).choices;

  const background = context.serviceWorkers()[0] ?? (await context.waitForEvent("serviceworker"));
  const complete = async ([model, request]) => {
    const { createEngine, renderPrompt } = globalThis.incipit ?? (await import("./incipit/index.js"));
    const engine = await createEngine({ model });
    const prompt = await renderPrompt(request, { chatTemplate: "{{ messages[0].content }}" });
    return [(await engine.chat.completions.create(request)).choices, prompt];
  };
  const argument = [`${site.url}/fixtures/llama`, request];
  assert.deepEqual(await background.evaluate(complete, argument), [expected, "Hello"]);

  const page = await context.newPage();
  await page.goto(new URL("index.html", background.url()).href);
  assert.deepEqual(await page.evaluate(complete, argument), [expected, "Hello"]);

  await page.goto(site.url);
  const reply = await page.evaluate(async (request) => {
    const controlled = new Promise((resolve) => navigator.serviceWorker.addEventListener("controllerchange", resolve));
    await navigator.serviceWorker.register("/service-worker.js", { type: "module" });
    await controlled;
    const headers = { "content-type": "application/json" };
    return (await fetch("/v1/chat/completions", { method: "POST", headers, body: JSON.stringify(request) })).json();
  }, request);
  assert.deepEqual(reply.choices, expected, JSON.stringify(reply));
});
