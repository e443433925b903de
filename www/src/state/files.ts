// Models that the user drops or chooses.

import type { Source } from "./catalogue.js";

export function fromFiles(files: File[]): Source {
  const folder = files[0]?.webkitRelativePath.split("/")[0];
  const weights = files.find((file) => /\.(gguf|safetensors)$/i.test(file.name)) ?? files[0];
  return { name: folder || (weights?.name ?? ""), files };
}

/** Must be called during the drop event, since the browser empties `transfer` after it. */
export async function fromDrop(transfer: DataTransfer): Promise<Source> {
  const folder = [...transfer.items].map((item) => item.webkitGetAsEntry()).find((entry) => entry?.isDirectory);
  if (!folder) return fromFiles([...transfer.files]);
  return { name: folder.name, files: await filesIn(folder as FileSystemDirectoryEntry) };
}

async function filesIn(folder: FileSystemDirectoryEntry): Promise<File[]> {
  const reader = folder.createReader();
  const readSome = () => new Promise<FileSystemEntry[]>((resolve, reject) => reader.readEntries(resolve, reject));
  const entries: FileSystemEntry[] = [];
  for (let some = await readSome(); some.length > 0; some = await readSome()) entries.push(...some);
  const files = entries.filter((entry): entry is FileSystemFileEntry => entry.isFile);
  return Promise.all(files.map((entry) => new Promise<File>((resolve, reject) => entry.file(resolve, reject))));
}
