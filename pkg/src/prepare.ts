// What an application can do with a model before it loads it.

import { recipeOf } from "./client/recipe.js";
import { runTask } from "./client/task.js";
import type { EngineOptions, ModelInspection } from "./types.js";

/** Tells what `createEngine` would download and take with these options. It reads only small files and headers. */
export async function inspectModel(options: EngineOptions): Promise<ModelInspection> {
  const { recipe, signal } = recipeOf(options);
  return runTask("inspect", recipe, signal);
}

/** Fills the cache with a model, and loads nothing. Afterwards the model opens offline. */
export async function downloadModel(options: EngineOptions): Promise<void> {
  const { recipe, signal } = recipeOf(options);
  // Where the model will run does not matter yet, so no GPU is opened.
  await runTask("download", { ...recipe, options: { ...recipe.options, backend: "cpu" } }, signal);
}
