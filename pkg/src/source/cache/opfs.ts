import { withLock } from "./lock.js";
import type { Store } from "./store.js";

/** What a file's handle has in a dedicated worker, and the DOM's types lack. */
interface WorkerFileHandle extends FileSystemFileHandle {
  createSyncAccessHandle(): Promise<{
    truncate(size: number): void;
    write(bytes: Uint8Array, options: { at: number }): number;
    flush(): void;
    close(): void;
  }>;
}

/** The store in the origin's private file system. Its asynchronous calls work in a page and in a worker alike. */
export function opfsStore(area: string[]): Store {
  const directory = (path: string[], create = false) => directoryAt(["incipit", ...area, ...path], create);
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
      if (typeof handle.createWritable === "function") await replace(handle, bytes);
      else await withLock(`write-${folder}/${file}`, () => overwrite(handle as WorkerFileHandle, bytes));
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

/** The bytes go to a swap file, which replaces the real one on `close`. */
async function replace(handle: FileSystemFileHandle, bytes: Uint8Array): Promise<void> {
  const writable = await handle.createWritable();
  await writable.write(bytes as BufferSource);
  await writable.close();
}

/** The only way to write in Safari before 26. It works in a worker alone, and for one writer at a time. */
async function overwrite(handle: WorkerFileHandle, bytes: Uint8Array): Promise<void> {
  const access = await handle.createSyncAccessHandle();
  try {
    // Never emptied first: another tab may be reading the same bytes.
    if (access.write(bytes, { at: 0 }) < bytes.length) throw new DOMException("No room is left.", "QuotaExceededError");
    access.truncate(bytes.length);
    access.flush();
  } finally {
    access.close();
  }
}

async function directoryAt(path: string[], create: boolean): Promise<FileSystemDirectoryHandle> {
  let handle = await navigator.storage.getDirectory();
  for (const name of path) handle = await handle.getDirectoryHandle(name, { create });
  return handle;
}

async function namesIn(handle: FileSystemDirectoryHandle): Promise<string[]> {
  const names = [];
  for await (const name of handle.keys()) names.push(name);
  return names;
}
