import { isHubName, parseAddress, portableModel } from "./address.js";
import { hasFileSystem } from "./host.js";
import { openFiles, openPath, pathExists } from "./nearby.js";
import type { Patience } from "./remote/client.js";
import { RemoteSource } from "./remote/source.js";
import { badOption, type ModelSource, type SourceOptions } from "./source.js";

export { portableModel } from "./address.js";
export { type CachedModel, deleteCachedModel, listCachedModels } from "./cache/index.js";
export type { ModelInput, ModelSource, SourceOptions } from "./source.js";

/** Finds the model that the options name. It fetches no more than the start of one file. */
export async function openSource(options: SourceOptions, patience?: Patience): Promise<ModelSource> {
  options.signal?.throwIfAborted();
  const model = portableModel(options.model);
  if (typeof model === "string" && model !== "") {
    // As in transformers, a folder that exists comes before a repository of the same name.
    const isLocal = hasFileSystem() && isHubName(model) && (await pathExists(model));
    const address = isLocal ? undefined : parseAddress(model, options);
    return address ? RemoteSource.open(address, options, patience) : openPath(model);
  }
  const files = [model].flat();
  if (files.every((file) => file instanceof File)) return openFiles(files);
  throw badOption("model", "model must be a name on the Hub (owner/repo), a URL, a path, a File or an array of Files.");
}
