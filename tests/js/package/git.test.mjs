import assert from "node:assert/strict";
import { resolve } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { QUICK_SORT, QUICK_SORT_START } from "../http/quick-sort.mjs";
import { HUB_NAME, Project } from "../support/installed.mjs";
import { inProject } from "../support/paths.mjs";
import { unlessSlow } from "../support/slow.mjs";

test("from a git URL, the last commit builds and continues a prefix", { skip: unlessSlow }, async () => {
  // npm builds in a clone of its own, which can reuse the dependencies that this checkout has compiled.
  const CARGO_TARGET_DIR = resolve(inProject(), process.env.CARGO_TARGET_DIR ?? "target");
  const project = await Project.create({ PATH: process.env.PATH, CARGO_TARGET_DIR });
  const commit = await project.run("git", "-C", inProject(), "rev-parse", "HEAD");
  await project.install(`git+${pathToFileURL(resolve(inProject()))}#${commit.trim()}`);

  const program = `import { createEngine } from "incipit";
    const engine = await createEngine({ model: "${HUB_NAME}" });
    console.log((await engine.chat.completions.create(${JSON.stringify(QUICK_SORT)})).choices[0].message.content);`;
  assert.match(await project.run("node", "--input-type=module", "--eval", program), QUICK_SORT_START);
});
