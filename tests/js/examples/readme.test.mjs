// The README's samples, run on the package from its tarball. `// → text` is a line of output, and `…` is any text.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { readFile, writeFile } from "node:fs/promises";
import { test } from "node:test";
import { Project } from "../support/installed.mjs";
import { inProject } from "../support/paths.mjs";

const project = await Project.withTarball("openai");
const readme = await readFile(inProject("README.md"), "utf8");
const blocks = [...readme.matchAll(/^```(.*)\n([\s\S]*?)\n```$/gm)].map(([, language, code]) => ({ language, code }));
const inLanguage = (name) => blocks.filter(({ language }) => language === name).map(({ code }) => code);
const samples = inLanguage("js");
const commands = inLanguage("sh").flatMap((code) => code.split("\n").map((line) => line.replace(/ *#.*/, "")));

function assertPrintsWhatItShows(sample, printed) {
  const shown = [...sample.matchAll(/\/\/ → (.*)/g)].map(([, line]) => line).join("\n");
  const pattern = shown.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&").replaceAll("…", ".*");
  assert.match(printed.trimEnd(), new RegExp(`^${pattern}$`, "s"));
}

test("every sample prints what it shows", async (t) => {
  assert.deepEqual(new Set(blocks.map(({ language }) => language)), new Set(["js", "sh"]));
  const [start, self, serve, ...others] = commands;
  // The first two are the checkout's own, and one of them is running.
  assert.deepEqual([start, self, others], ["npm start", "npm test", []]);
  const address = await project.start(t, `${serve} --port 0`);

  // Each is a module of its own, and those after the first use its engine.
  const sources = samples.with(0, `${samples[0]}\nglobalThis.engine = engine;`);
  for (const [index, source] of sources.entries()) {
    await writeFile(project.path(`${index}.js`), source.replace("http://127.0.0.1:8000/v1", address));
  }
  const program = sources.map((_, index) => `await import("./${index}.js");`).join('process.stdout.write("\\f");');
  const outputs = (await project.run("node", "--input-type=module", "--eval", program)).split("\f");
  assert.ok(samples.length > 1);
  for (const [index, sample] of samples.entries()) assertPrintsWhatItShows(sample, outputs[index]);
});

test("the first sample also runs in Deno", async () => {
  await writeFile(project.path("first.js"), samples[0]);
  assertPrintsWhatItShows(samples[0], await project.run("deno", "run", "--allow-read", "first.js"));
});

test("the tarball has the name that the README gives it", () => {
  assert.ok(existsSync(project.path(/incipit-\S+\.tgz/.exec(readme)[0])));
});
