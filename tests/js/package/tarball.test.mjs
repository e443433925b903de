// What `npm pack` ships. The tests of the examples run it, in Node, Deno and Chromium.

import assert from "node:assert/strict";
import { copyFile, readFile, writeFile } from "node:fs/promises";
import { test } from "node:test";
import { Project } from "../support/installed.mjs";
import { inProject } from "../support/paths.mjs";

const project = await Project.withTarball("openai");
const runTool = (name, ...args) => project.run(inProject("node_modules", ".bin", name), ...args);

test("it installs where there is no Rust", async () => {
  await assert.rejects(project.run("cargo", "--version"), /ENOENT/);
  assert.match(await project.run("npx", "--no", "--", "incipit", "--help"), /incipit serve/);
});

test("beside the build it holds the licence and the README, and nothing else", () => {
  const others = project.tarball.files.filter((path) => !path.startsWith("pkg/dist/"));
  assert.deepEqual(others.sort(), ["LICENSE", "README.md", "package.json"]);
});

test("its wasm names source files without the builder's folders", async () => {
  const wasm = await readFile(project.path("node_modules", "incipit", "pkg", "dist", "incipit.wasm"), "latin1");
  assert.ok(/minijinja-[\d.]+\/src\//.test(wasm), "No dependency's file is named");
  for (const folder of ["/registry/src/", inProject("src")]) assert.ok(!wasm.includes(folder), folder);
});

test("publint finds nothing", async () => {
  assert.match(await runTool("publint", "run", project.tarball.path, "--strict"), /All good/);
});

test("its types resolve for ES modules and bundlers", async () => {
  const report = await runTool("attw", project.tarball.path, "--profile", "esm-only", "--no-definitely-typed");
  assert.match(report, /No problems found|ignoring resolutions/);
});

test("its types take OpenAI's requests, and give its replies", async () => {
  await copyFile(inProject("tests", "js", "package", "types.mts"), project.path("types.mts"));
  const compilerOptions = { strict: true, noEmit: true, module: "nodenext", target: "es2022", types: [] };
  await writeFile(project.path("tsconfig.json"), JSON.stringify({ compilerOptions, files: ["types.mts"] }));
  assert.equal(await runTool("tsc"), "");
});
