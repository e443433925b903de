// The settings, the editor, and the page's manners, on a tiny model.

import assert from "node:assert/strict";
import { after, afterEach, describe, test } from "node:test";
import { openDemo, tinySite } from "./driver.mjs";

/** Runs in the page, and makes it deaf to a worker that has used up its allowance of messages. */
function meterWorkers() {
  globalThis.workers = [];
  globalThis.Worker = class extends Worker {
    allowance = Infinity;
    constructor(...options) {
      super(...options);
      globalThis.workers.push(this);
      this.addEventListener("message", (event) => this.allowance-- <= 0 && event.stopImmediatePropagation());
    }
  };
}

function allowMessages(allowance) {
  return page.evaluate((allowance) => {
    for (const worker of globalThis.workers) worker.allowance = allowance;
  }, allowance);
}

const demo = await openDemo(tinySite, (context) => context.addInitScript(meterWorkers));
const { page, button, field, reply, text, limit, ask, press, constrain } = demo;
const alert = page.getByRole("alert");

async function shownBy(name) {
  await press(name);
  const shown = await page.locator("dialog pre").textContent();
  await button("Close").click();
  return shown;
}

/** Starts a reply that stalls after a few tokens, since a tiny model would finish before a test could act. */
async function startEndless(prefix = "") {
  await demo.reload();
  await allowMessages(20);
  await limit(2000);
  await constrain("Regex", "([a-z] ){1000}");
  await demo.write("Go on", prefix);
  await button("Send").dblclick();
  await demo.tokens.first().waitFor();
}

describe("the demo's controls", () => {
  after(demo.close);
  afterEach(async () => {
    await allowMessages(Infinity);
    await page.setViewportSize({ width: 1280, height: 720 });
    await demo.reset();
  });

  test("send the system prompt, and show a seed that gives the same reply again", async () => {
    await limit(6);
    await field("System prompt").fill("Be brief.");
    await page.getByLabel("Temperature").fill("1");
    await ask("Hello");
    const first = await text();
    assert.match(await shownBy("Prompt"), /system\s+Be brief\./);
    const [, seed] = /seed: (\d+)/.exec(await shownBy("Code"));
    await field("Seed").fill(seed);
    await press("Again");
    assert.equal(await text(), first);
  });

  test("resume a call that the limit cut off, and send its result", async () => {
    const parameters = { type: "object", properties: { city: { const: "Llanfairpwllgwyngyll" } }, required: ["city"] };
    await page.getByRole("radio", { name: "Must call" }).check();
    await field("Functions").fill(JSON.stringify({ name: "f", parameters }));
    await limit(4);
    await ask("Weather?");
    const call = page.locator(".call");
    while ((await call.count()) === 0) await press("Continue");
    assert.doesNotMatch(await call.textContent(), /}$/);
    await limit(99);
    await press("Continue");
    assert.match(await call.first().textContent(), /^f {\s*"city":\s*"Llanfairpwllgwyngyll"\s*}$/);
    await limit(1);
    for (const result of await page.getByLabel("Result of f").all()) await result.fill("Drizzle");
    await press("Send the result");
    assert.match(await shownBy("Prompt"), /Llanfairpwllgwyngyll.*Drizzle/s);
  });

  test("offer ghost text, which Tab accepts and Escape dismisses", async () => {
    await button("Editor").click();
    const ghost = page.locator(".ghost").filter({ hasText: /./ });
    await field("Document").fill("Once upon a");
    await ghost.waitFor();
    await page.keyboard.press("Escape");
    await ghost.waitFor({ state: "detached" });
    await page.keyboard.type(" time");
    const offered = await ghost.textContent();
    await page.keyboard.press("Tab");
    assert.ok((await field("Document").inputValue()).startsWith(`Once upon a time${offered}`));
    await page.keyboard.press("Control+Home");
    await page.keyboard.type("So ");
    await page.getByText("This model reads only the text before the cursor.").waitFor();
  });

  test("refuse a bad number at its field, until it is mended", async () => {
    for (const number of ["0", "-3", "2.5"]) {
      await limit(number);
      await ask("Hello");
      assert.match(
        await page.getByRole("region", { name: "Sampling" }).getByRole("alert").textContent(),
        /whole number/,
      );
      assert.equal(await page.getByRole("article").count(), 0);
    }
    await limit(2);
    await alert.waitFor({ state: "detached" });
  });

  test("speak of themselves in a refusal, and tell of a lead-in", async () => {
    await constrain("Schema", '{"type":"array"}');
    await ask("Colour?", "Bl");
    assert.match(await page.locator(".composer").getByRole("alert").textContent(), /“Constrain only the continuation”/);
    await constrain("Choice", "red\nyellow\nblue");
    await press("Send");
    assert.match(await reply.textContent(), /“Bl” was taken as a lead-in/);
  });

  test("go on after a lead-in from a reply that was stopped", async () => {
    await startEndless("LIST: ");
    await press("Stop");
    const stopped = await text();
    await allowMessages(Infinity);
    await limit(2);
    await press("Continue");
    assert.ok((await text()).length > stopped.length);
    assert.equal(await alert.count(), 0);
  });

  test("score after a start alone, beside the reply, and tell of a missing space", async () => {
    await limit(2);
    await ask("How was it?");
    await field("Answer starts").fill("It was");
    await press("Score the candidates");
    assert.equal(await page.getByRole("article", { name: "Answer" }).count(), 1);
    assert.match(await reply.textContent(), /“waspositive”/);
    await press("Add the space");
    assert.equal(await demo.given(), "It was ");
  });

  test("mark the turns that no longer fit the context", async () => {
    await limit(1);
    await ask("¤".repeat(600));
    await ask("¥".repeat(600));
    assert.deepEqual(
      await page.locator(".turn").evaluateAll((turns) => turns.map((turn) => /no longer sees/.test(turn.textContent))),
      [true, false],
    );
  });

  test("take a double click as one, ignore Enter during a reply, and stop on Escape anywhere", async () => {
    await startEndless();
    await field("Message").fill("Too soon");
    await page.keyboard.press("Enter");
    await field("Seed").press("Escape");
    await demo.settled();
    assert.equal(await page.getByRole("article").count(), 1);
    assert.match(await reply.textContent(), /Stopped/);
  });

  test("let a reply go on while another model loads", async () => {
    await startEndless();
    await demo.modelButton.click();
    await button("Reload tiny").click();
    await page.getByRole("dialog").waitFor({ state: "detached" });
    await page.keyboard.press("Escape");
    await demo.settled();
    assert.equal(await alert.count(), 0);
    assert.match(await reply.textContent(), /Stopped/);
  });

  test("fit a phone's first screen, and keep the focus after an example", async () => {
    await page.setViewportSize({ width: 320, height: 640 });
    const box = await page.locator(".composer").boundingBox();
    assert.ok(box.y + box.height <= 640);
    await page.getByRole("button", { name: "Classify a review" }).press("Enter");
    await demo.settled();
    assert.equal(await page.evaluate(() => document.activeElement.tagName), "MAIN");
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 320);
    assert.ok(await demo.modelButton.evaluate((element) => element.scrollWidth <= element.clientWidth));
  });
});
