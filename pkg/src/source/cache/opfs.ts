import { FORMAT, type Store } from "./store.js";

/** The store in the origin's private file system. Its asynchronous calls work in a page and in a worker alike. */
export function opfsStore(): Store {
  // Opening a file takes longer than reading a tensor from it, so reads use the snapshot that was last taken.
  const snapshots = new Map<string, File>();
  const snapshot = async (folder: string, file: string) => {
    const taken = await (await (await directory([folder])).getFileHandle(file)).getFile();
    snapshots.set(`${folder}/${file}`, taken);
    return taken;
  };
  return {
    folders: async () => namesIn(await directory([])),
    files: async (folder) => namesIn(await directory([folder])),
    size: async (folder, file) => (await snapshot(folder, file)).size,
    async read(folder, file, offset, length) {
      const read = (from: File) => from.slice(offset, offset + length).arrayBuffer();
      const last = snapshots.get(`${folder}/${file}`) ?? (await snapshot(folder, file));
      // A snapshot lapses when another tab writes the same file.
      return new Uint8Array(await read(last).catch(async () => read(await snapshot(folder, file))));
    },
    async write(folder, file, bytes) {
      const handle = await (await directory([folder], true)).getFileHandle(file, { create: true });
      // The bytes go to a swap file, which replaces the real one on `close`.
      const writable = await handle.createWritable();
      await writable.write(bytes as BufferSource);
      await writable.close();
      snapshots.delete(`${folder}/${file}`);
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

async function namesIn(handle: FileSystemDirectoryHandle): Promise<string[]> {
  const names = [];
  for await (const name of handle.keys()) names.push(name);
  return names;
}
