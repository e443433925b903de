/**
 * Folders of files, in one area of a platform's storage. A write that is interrupted may leave a file short, and any
 * file may be damaged later, so readers check what they read. Any call may throw.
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

/** Whether a write failed for lack of room. Chromium sometimes reports a write past the quota as aborted. */
export function isOutOfRoom(error: unknown): boolean {
  const { name, code } = error as NodeJS.ErrnoException;
  return name === "QuotaExceededError" || name === "AbortError" || code === "ENOSPC" || code === "EDQUOT";
}
