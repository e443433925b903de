// Models that need no download: a path on disk, or files that the user picked.

import { failure, IncipitError } from "../error.js";
import { builtin, readRange } from "./host.js";
import { chooseGguf, ggufEntry, isModelFile, partsOf } from "./names.js";
import { checkRange, type ModelSource, notFound, reasonOf } from "./source.js";

/** The model at a path or a `file:` URL: a folder, or a file in one. */
export async function openPath(model: string): Promise<ModelSource> {
  const fs = builtin("node:fs/promises");
  const { basename, dirname, join } = builtin("node:path");
  const { path, isFolder, names } = await reading(model, async () => {
    const path = toPath(model);
    const isFolder = (await stat(path))?.isDirectory();
    return { path, isFolder, names: isFolder ? await fs.readdir(path) : [] };
  });
  if (isFolder === undefined) {
    throw notFound(`There is no file or folder ${path}. Give a path, a URL, or a name on the Hub as owner/repo.`);
  }

  const folder = isFolder ? path : dirname(path);
  const pathOf = (file: string) => join(folder, ...partsOf(file));
  return nearby({
    name: model,
    gguf: isFolder ? chooseGguf(names, path) : entryOfFile(basename(path)),
    size: async (file) => (await stat(pathOf(file)))?.size,
    read: (file, offset, length) => readRange(pathOf(file), offset, length),
  });
}

/** Whether something is at this path. Where Deno may not look, nothing is. */
export async function pathExists(path: string): Promise<boolean> {
  return (await stat(path).catch(() => undefined)) !== undefined;
}

/** The model in files from a picker or a drop: a GGUF file, its parts, or all that a folder holds. */
export function openFiles(picked: File[]): ModelSource {
  const partsOfPicked = (file: File) => (file.webkitRelativePath || file.name).split("/");
  // Subfolders (onnx/, original/) repeat names, so the shallowest file of each name is set last, and wins.
  const deepestFirst = [...picked].sort((a, b) => partsOfPicked(b).length - partsOfPicked(a).length);
  const files = new Map(deepestFirst.map((file) => [file.name, file]));
  const only = picked.length === 1 ? picked[0] : undefined;
  const gguf = (only && entryOfFile(only.name)) ?? chooseGguf([...files.keys()], "the files given");
  const find = (file: string) => files.get(partsOf(file).at(-1) ?? file);
  return nearby({
    name: gguf ?? deepestFirst.map(partsOfPicked).at(-1)?.at(-2) ?? "model",
    gguf,
    size: async (file) => find(file)?.size,
    read: async (file, offset, length) =>
      new Uint8Array(
        (await find(file)
          ?.slice(offset, offset + length)
          .arrayBuffer()) ?? [],
      ),
  });
}

/** A file named outright is taken for a GGUF whatever it is called: Ollama's have no extension. */
function entryOfFile(name: string): string | undefined {
  return isModelFile(name) ? ggufEntry(name) : name;
}

function nearby(files: Pick<ModelSource, "name" | "gguf" | "size" | "read">): ModelSource {
  const size = (file: string) => reading(file, () => files.size(file));
  const nothingToDo = async () => {};
  return {
    ...files,
    size,
    async read(file, offset, length) {
      checkRange(file, await size(file), offset, length);
      const bytes = await reading(file, () => files.read(file, offset, length));
      checkRange(file, offset + bytes.length, offset, length);
      return bytes;
    },
    download: nothingToDo,
    keep: nothingToDo,
    close: nothingToDo,
  };
}

async function reading<T>(file: string, read: () => Promise<T>): Promise<T> {
  try {
    return await read();
  } catch (cause) {
    if (cause instanceof IncipitError) throw cause;
    const message = `Could not read ${file}: ${reasonOf(cause)}. Check that it is still there and may be read.`;
    throw failure(500, "read_failed", message, { param: "model", cause });
  }
}

function toPath(model: string): string {
  if (/^file:/i.test(model)) return builtin("node:url").fileURLToPath(model);
  return builtin("node:path").resolve(model.replace(/^~(?=[/\\]|$)/, () => builtin("node:os").homedir()));
}

async function stat(path: string) {
  try {
    return await builtin("node:fs/promises").stat(path);
  } catch (error) {
    if (["ENOENT", "ENOTDIR"].includes((error as NodeJS.ErrnoException).code ?? "")) return undefined;
    throw error;
  }
}
