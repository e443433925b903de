import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { cp, readdir, readFile, symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { after, test } from "node:test";
import { promisify } from "node:util";
import { gzipSync } from "node:zlib";
import * as vite from "vite";
import { launchChromium } from "../support/chromium.mjs";
import { temporaryFolder } from "../support/folders.mjs";
import { fixture, inProject } from "../support/paths.mjs";
import { serve } from "../support/server.mjs";

const browser = await launchChromium();
after(() => browser.close());

/** An app outside the checkout, with the package installed and a model among its public files. */
async function installedApp(t) {
  const root = await temporaryFolder(t);
  await cp(inProject("tests", "js", "runtime", "app"), root, { recursive: true });
  await cp(fixture("llama"), join(root, "public", "model"), { recursive: true });
  for (const part of ["package.json", "pkg/dist"]) {
    await cp(inProject(part), join(root, "node_modules", "incipit", part), { recursive: true });
  }
  return root;
}

async function assertAppRuns(t, url) {
  const page = await browser.newPage();
  t.after(() => page.close());
  await page.goto(url);
  assert.equal(await page.locator("output:not(:empty)").textContent(), "3 tokens");
  assert.equal(page.workers().length, 1);
}

/** Fails on a warning too, such as that of a Node module in a browser's bundle. */
function strictLogger() {
  return { ...vite.createLogger("silent"), warn: assert.fail, warnOnce: assert.fail };
}

test("an app runs on Vite's dev server with no configuration", async (t) => {
  const options = { root: await installedApp(t), customLogger: strictLogger(), server: { host: "127.0.0.1", port: 0 } };
  const server = await (await vite.createServer(options)).listen();
  await assertAppRuns(t, server.resolvedUrls.local[0]).finally(() => server.close());
});

test("an app runs from Vite's production build, which holds the wasm once", async (t) => {
  const root = await installedApp(t);
  await vite.build({ root, customLogger: strictLogger() });
  const assets = await readdir(join(root, "dist", "assets"));
  assert.equal(assets.filter((name) => name.endsWith(".wasm")).length, 1);
  const site = await serve({ "/": join(root, "dist") });
  t.after(site.close);
  await assertAppRuns(t, site.url);
});

test("the published types take OpenAI's requests, and give its replies", async (t) => {
  const root = await installedApp(t);
  await symlink(inProject("node_modules", "openai"), join(root, "node_modules", "openai"));
  const compilerOptions = { strict: true, noEmit: true, module: "nodenext", target: "es2022", types: [] };
  await writeFile(join(root, "tsconfig.json"), JSON.stringify({ compilerOptions, files: ["types.mts"] }));
  const tsc = inProject("node_modules", ".bin", "tsc");
  const { stdout } = await promisify(execFile)(tsc, ["--project", root]).catch((failed) => failed);
  assert.equal(stdout, "");
});

const skip = process.env.INCIPIT_PROFILE !== "release" && "it is the release build that has a budget: run `npm test`";
test("all that a page can download before the model is at most 1.8 MB gzipped", { skip }, async (t) => {
  const names = (await readdir(inProject("pkg", "dist"))).filter(
    (name) => /\.(js|wasm)$/.test(name) && name !== "cli.js",
  );
  let bytes = 0;
  for (const name of names) bytes += gzipSync(await readFile(inProject("pkg", "dist", name)), { level: 9 }).length;
  t.diagnostic(`${bytes} bytes`);
  assert.ok(bytes <= 1_800_000, `${bytes} bytes`);
});
