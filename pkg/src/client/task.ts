import { abortable } from "../abort.js";
import { IncipitError } from "../error.js";
import { compileModule } from "../module.js";
import type { Task } from "../protocol.js";
import type { ModelInspection } from "../types.js";
import type { Recipe } from "./connection.js";

/** Brings up a host for one task. However the task ends, the host is freed. */
export async function runTask(task: Task, recipe: Recipe, signal: AbortSignal | undefined): Promise<ModelInspection> {
  signal?.throwIfAborted();
  const module = await abortable(compileModule(), signal);
  let caller: { resolve(inspection: ModelInspection): void; reject(reason: unknown): void } | undefined;
  const link = await recipe.link((report) => {
    try {
      if (report.type === "crashed") throw new IncipitError(report.error);
      if (report.type === "inspected") caller?.resolve(report.inspection);
      if (report.type === "progress" && caller) recipe.onProgress?.(report.progress);
    } catch (error) {
      caller?.reject(error);
    }
  });
  try {
    const done = new Promise<ModelInspection>((resolve, reject) => {
      caller = { resolve, reject };
    });
    link.send({ type: "load", module, options: recipe.options, task });
    return await abortable(done, signal);
  } finally {
    caller = undefined;
    await link.close();
  }
}
