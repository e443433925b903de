// The React example, built by Vite on the package from its tarball, with the real model served from loopback.

import assert from "node:assert/strict";
import { cp, readFile, writeFile } from "node:fs/promises";
import { after, test } from "node:test";
import * as vite from "vite";
import { launchChromium } from "../support/chromium.mjs";
import { HUB_NAME, Project } from "../support/installed.mjs";
import { inProject, realModel } from "../support/paths.mjs";
import { serve } from "../support/server.mjs";

const project = await Project.withTarball("react", "react-dom", "ai", "@ai-sdk/react", "@ai-sdk/openai-compatible");
await cp(inProject("examples", "react"), project.path("react"), { recursive: true });
const main = project.path("react", "main.tsx");
await writeFile(main, (await readFile(main, "utf8")).replace(HUB_NAME, "/model/"));
await vite.build({ root: project.path("react"), logLevel: "error" });

const site = await serve({ "/model/": await realModel(), "/": project.path("react", "dist") });
const browser = await launchChromium();
after(() => Promise.all([browser.close(), site.close()]));
const page = await browser.newPage();
page.setDefaultTimeout(300_000);
const complaints = [];
page.on("pageerror", (error) => complaints.push(error));
await page.goto(`${site.url}/index.html`);

test("ghost text finishes the word that is being typed, and Tab accepts it", async () => {
  const box = page.getByLabel("Text");
  await box.fill("The capital of France is");
  await box.pressSequentially(" Par");
  const suggestion = await page.locator("output", { hasText: /\w/ }).textContent();
  assert.match(suggestion, /^is\b/);
  await box.press("Tab");
  assert.equal(await box.inputValue(), `The capital of France is Par${suggestion}`);
  assert.deepEqual(complaints, []);
});

test("useChat streams an answer, and is then ready for the next message", async () => {
  await page.getByLabel("Message").fill("What is the capital of France?");
  await page.getByRole("button", { name: "Send" }).click();
  const answer = page.getByRole("listitem").filter({ hasText: "assistant:" });
  await answer.filter({ hasText: "Paris" }).or(page.getByRole("alert")).waitFor();
  assert.match(await answer.textContent(), /The capital of France is Paris/);
  // The answer may have ended by itself, which disables the button.
  await page.getByRole("button", { name: "Stop" }).dispatchEvent("click");
  await page.getByRole("button", { name: "Send", disabled: false }).waitFor();
  assert.deepEqual(complaints, []);
});
