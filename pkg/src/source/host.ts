import { borrowBytes } from "./buffers.js";

/** Whether this is Node or Deno, which have a file system, and not a browser. */
export function hasFileSystem(): boolean {
  return typeof globalThis.process?.getBuiltinModule === "function";
}

/** One of Node's modules. No bundler takes this for an import, so none tries to bring the module to a browser. */
export const builtin = ((id: string) => globalThis.process.getBuiltinModule(id)) as typeof process.getBuiltinModule;

/** Up to `length` bytes of a file on disk: fewer only where the file ends. */
export async function readRange(path: string, offset: number, length: number): Promise<Uint8Array> {
  const file = await builtin("node:fs/promises").open(path);
  try {
    const bytes = borrowBytes(length);
    let filled = 0;
    while (filled < length) {
      const { bytesRead } = await file.read(bytes, filled, length - filled, offset + filled);
      if (bytesRead === 0) break;
      filled += bytesRead;
    }
    return bytes.subarray(0, filled);
  } finally {
    await file.close();
  }
}
