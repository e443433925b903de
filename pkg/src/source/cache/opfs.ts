import { FORMAT, type Store } from "./store.js";

/** The store in the origin's private file system. Its asynchronous calls work in a page and in a worker alike. */
export function opfsStore(): Store {
  return {
    folders: async () => namesIn(await directory([])),
    files: async (folder) => namesIn(await directory([folder])),
    size: async (folder, file) => (await snapshot(folder, file)).size,
    async read(folder, file, offset, length) {
      const read = async () => (await snapshot(folder, file)).slice(offset, offset + length).arrayBuffer();
      // A snapshot lapses if another tab writes the same file at that moment.
      return new Uint8Array(await read().catch(read));
    },
    async write(folder, file, bytes) {
      const handle = await (await directory([folder], true)).getFileHandle(file, { create: true });
      // The bytes go to a swap file, which replaces the real one on `close`.
      const writable = await handle.createWritable();
      await writable.write(bytes as BufferSource);
      await writable.close();
    },
    async remove(folder, file) {
      try {
        await (await directory(file ? [folder] : [])).removeEntry(file ?? folder, { recursive: true });
      } catch (error) {
        if ((error as Error).name !== "NotFoundError") throw error;
      }
    },
  };
}

async function directory(path: string[], create = false): Promise<FileSystemDirectoryHandle> {
  let handle = await navigator.storage.getDirectory();
  for (const name of ["incipit", FORMAT, ...path]) handle = await handle.getDirectoryHandle(name, { create });
  return handle;
}

async function snapshot(folder: string, file: string): Promise<File> {
  return (await (await directory([folder])).getFileHandle(file)).getFile();
}

async function namesIn(handle: FileSystemDirectoryHandle): Promise<string[]> {
  const names = [];
  for await (const name of handle.keys()) names.push(name);
  return names;
}
