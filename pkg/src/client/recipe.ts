import { checkEngineOptions } from "../options.js";
import { portableModel } from "../source/address.js";
import type { EngineOptions } from "../types.js";
import type { Recipe } from "./connection.js";
import { linkInThread, linkToWorker } from "./links.js";

/** Checks a caller's options, and turns them into the way to bring up a host. */
export function recipeOf(options: EngineOptions): { recipe: Recipe; signal: AbortSignal | undefined } {
  const inPage = typeof document !== "undefined" && typeof Worker !== "undefined";
  const { model, hubUrl, worker = inPage, onProgress, signal, ...rest } = checkEngineOptions(options);
  const addresses = { model: portableModel(model), hubUrl: hubUrl && portableHub(hubUrl) };
  const link = worker ? linkToWorker : linkInThread;
  return { recipe: { link, options: { ...rest, ...addresses }, onProgress }, signal };
}

/** Resolved against the page, since a worker has another base address. The source refuses one that is malformed. */
function portableHub(hubUrl: string | URL): string {
  const base = globalThis.document?.baseURI;
  return URL.canParse(hubUrl, base) ? new URL(hubUrl, base).href : `${hubUrl}`;
}
