import { failure } from "../error.js";
import type { Task } from "../protocol.js";
import type { ModelSource } from "../source/index.js";
import type { ModelInspection, Progress } from "../types.js";
import type { Findings } from "./glue.js";

/** Does what is left of a task once Rust has found the model sound. */
export async function finishTask(
  task: Task,
  source: ModelSource,
  { weightFiles, ...findings }: Findings,
  onProgress: (progress: Progress) => void,
): Promise<ModelInspection> {
  if (task === "download") {
    await source.download(weightFiles, (loaded, total) => onProgress({ phase: "download", loaded, total }));
    if (!(await source.keep())) {
      const advice = "Free some storage, or call `createEngine`, which runs a model without caching it.";
      const message = `${source.name} could not be cached, because storage is full or unavailable. ${advice}`;
      throw failure(507, "cache_unavailable", message);
    }
  }
  return { ...findings, ...(await source.sizes()) };
}
