// Only Rust can choose a variant, and only the scripts fetch the real model.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { inProject, realModel } from "../support/paths.mjs";
import { unlessSlow } from "../support/slow.mjs";

test("the f16 product keeps the real model within 0.02 of transformers", { skip: unlessSlow }, async () => {
  const command = ["test", "--test", "gpu", "--", "--ignored", "f16_matches_transformers"];
  const env = { ...process.env, INCIPIT_MODEL: await realModel() };
  assert.match(execFileSync("cargo", command, { cwd: inProject(), env, encoding: "utf8" }), /\b1 passed/);
});
