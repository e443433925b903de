/**
 * Folders of files, in the part of a platform's storage that belongs to one version of the cache's format. A file
 * appears whole or, at worst, empty; so readers and writers need no lock. Any call may throw.
 */
export interface Store {
  folders(): Promise<string[]>;
  files(folder: string): Promise<string[]>;
  size(folder: string, file: string): Promise<number>;
  /** Fewer bytes than asked for where the file ends. */
  read(folder: string, file: string, offset: number, length: number): Promise<Uint8Array>;
  write(folder: string, file: string, bytes: Uint8Array): Promise<void>;
  /** Removes a file, or the whole folder. What is already gone is no error. */
  remove(folder: string, file?: string): Promise<void>;
}

/** A change to the layout that older releases would misread takes a new folder. */
export const FORMAT = "v1";
