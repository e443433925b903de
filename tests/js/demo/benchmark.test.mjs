// The benchmark page, on the tiny shape, which is the one that it offers a software adapter.

import assert from "node:assert/strict";
import { test } from "node:test";
import { script } from "../support/scripts.mjs";
import { openDemo } from "./driver.mjs";

const { buildPage } = await script("page");

test("the benchmark page measures a shape with no download, and copies its report", async (t) => {
  const build = async (folder) => {
    await buildPage(folder);
    return { "/": folder };
  };
  const { page, button, close } = await openDemo(build);
  t.after(close);
  const requested = [];
  const address = new URL("benchmark.html", page.url());
  await page.goto("about:blank");
  page.on("request", (request) => requested.push(request.url()));
  await page.goto(address.href);

  await page.getByRole("checkbox", { name: /^Tiny/ }).check();
  for (const name of [/^0.6B/, /^1B/, /^8B/]) await page.getByRole("checkbox", { name }).uncheck();
  await button("Run").click();
  await button("Stop").waitFor();
  await button("Run").waitFor();
  assert.equal(await page.getByRole("status").textContent(), "Finished.");
  await button("Copy the report").click();
  await page.getByText("The report is on the clipboard.").waitFor();

  const report = await page.evaluate(() => navigator.clipboard.readText());
  const cellOf = (label) =>
    report
      .split("\n")
      .find((line) => line.startsWith(`| ${label}`))
      ?.split(" | ")[1];
  const labels = ["Copy bandwidth", "Prefill", "Greedy decode,", "Sampled", "Constrained", "Greedy decode's share"];
  for (const label of [...labels, "norm + gate, up", "attention"]) {
    assert.ok(Number.parseFloat(cellOf(label)) > 0, `${label} has no figure in:\n${report}`);
  }
  assert.match(report, /Kernels of one decode step.*Kernels of one prompt.*\| matmul \| \d+ tokens/s);
  assert.deepEqual(
    requested.filter((url) => !url.startsWith(address.origin) || /\.(gguf|safetensors)/.test(url)),
    [],
  );
});
