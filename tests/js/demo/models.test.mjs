// The static build, with a stand-in for the Hub that serves a tiny model under every name but one.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { after, describe, test } from "node:test";
import { fixture } from "../support/paths.mjs";
import { script } from "../support/scripts.mjs";
import { openDemo } from "./driver.mjs";

const { buildPage } = await script("page");

const hub = { requests: [], isStalled: false };

async function build(folder) {
  await buildPage(folder);
  return { "/tiny/": fixture("llama"), "/": folder };
}

function standInForHub(context, site) {
  return context.route("https://huggingface.co/**", async (route) => {
    const path = new URL(route.request().url()).pathname;
    hub.requests.push(path);
    if (hub.isStalled && path.endsWith(".safetensors")) return;
    const folder = path.includes("/misspelt/") ? "nothing" : "tiny";
    const response = await route.fetch({ url: `${site}/${folder}/${path.split("/").at(-1)}` });
    const cors = { "access-control-allow-origin": "*", "access-control-expose-headers": "*" };
    await route.fulfill({ response, headers: { ...response.headers(), ...cors } });
  });
}

const demo = await openDemo(build, standInForHub);
const { page, button, field, modelButton, reply } = demo;
const picker = page.getByRole("dialog", { name: "Model" });
const row = (name) => picker.getByRole("listitem").filter({ hasText: name });
const inUse = (name) =>
  modelButton
    .filter({ hasText: name })
    .filter({ hasText: /CPU|WebGPU/ })
    .waitFor();

async function loadNamed(name) {
  await field("A Hugging Face name").fill(name);
  await page.keyboard.press("Enter");
}

describe("the demo's static build", () => {
  after(demo.close);

  test("says the size and asks first, shows progress, and can be cancelled", async () => {
    await button("Download 271 MB").waitFor();
    assert.deepEqual(hub.requests, []);

    hub.isStalled = true;
    await button("Download 271 MB").click();
    await page.getByRole("progressbar", { name: /SmolLM2-135M-Instruct/ }).waitFor();
    await button("Cancel").click();
    await button("Download 271 MB").waitFor();
    assert.equal(await page.getByRole("alert").count(), 0);
    hub.isStalled = false;
  });

  test("answers a message that was waiting for the model", async () => {
    await demo.limit(3);
    await demo.write("Hello", "Well");
    await button("Send").click();
    await button("Download 271 MB").click();
    await demo.settled();
    assert.match(await reply.textContent(), /new token/);
    assert.ok(hub.requests.includes("/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/main/model.safetensors"));
  });

  test("loads a cached model at the next visit, with no network", async () => {
    hub.requests = [];
    await page.reload();
    await inUse("SmolLM2-135M-Instruct");
    assert.deepEqual(hub.requests, []);
  });

  test("folds reasoning away, and continues it", async () => {
    const thought = reply.locator("details p");
    await demo.limit(4);
    await demo.ask("Why?", "<think>\nFirst,");
    assert.equal(await thought.isVisible(), false);
    await reply.getByText("Reasoning").click();
    const start = await thought.textContent();
    assert.match(start, /^First,./s);

    await demo.press("Continue");
    const whole = await thought.textContent();
    assert.ok(whole.startsWith(start) && whole !== start);
    assert.equal(await demo.text(), "");
  });

  test("keeps its model when a name is wrong, and loads one that is right", async () => {
    await modelButton.click();
    await loadNamed("someone/misspelt");
    assert.match(await picker.getByRole("alert").textContent(), /someone\/misspelt/);
    await inUse("SmolLM2-135M-Instruct");
    await loadNamed("someone/tiny");
    await inUse("tiny");
  });

  test("lists sizes and what is cached, and deletes a model", async () => {
    await modelButton.click();
    await row("tiny")
      .filter({ hasText: /\d+ [kM]B cached/ })
      .waitFor();
    assert.match(await row("360M").textContent(), /726 MB to download/);
    await button("Delete SmolLM2-135M-Instruct").click();
    await row("135M").filter({ hasText: "271 MB to download" }).waitFor();
    await page.keyboard.press("Escape");
  });

  test("loads a chosen GGUF, and says what is wrong with another file", async () => {
    await modelButton.click();
    const chooser = picker.getByLabel("Drop a GGUF file here");
    await chooser.setInputFiles({
      name: "notes.gguf",
      mimeType: "text/plain",
      buffer: Buffer.from("Not a model at all."),
    });
    assert.match(await picker.getByRole("alert").textContent(), /notes\.gguf/);
    await chooser.setInputFiles(fixture("gguf", "llama.gguf"));
    await inUse("llama.gguf");
  });

  test("loads a dropped GGUF, with the options that are set", async () => {
    await modelButton.click();
    await picker.getByRole("radio", { name: "CPU" }).check();
    await picker.getByRole("radio", { name: "4-bit" }).check();
    await page.keyboard.press("Escape");
    const bytes = (await readFile(fixture("gguf", "qwen3-q4_0.gguf"))).toString("base64");
    const dataTransfer = await page.evaluateHandle((bytes) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File([Uint8Array.from(atob(bytes), (byte) => byte.charCodeAt(0))], "dropped.gguf"));
      return transfer;
    }, bytes);
    await page.getByRole("main").dispatchEvent("drop", { dataTransfer });
    await inUse("dropped.gguf");
    await demo.press("New chat");
    await demo.ask("Hello", "Well");
    assert.match(await reply.textContent(), /new token/);
    await demo.press("Code");
    assert.match(await page.locator("pre").textContent(), /"\.\/dropped\.gguf",\s+backend: "cpu",\s+quantize: "q4_0"/);
  });
});
