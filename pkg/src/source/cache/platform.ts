import { hasFileSystem } from "../host.js";
import { diskStore } from "./disk.js";
import { opfsStore } from "./opfs.js";
import type { Store } from "./store.js";

/** Where one kind of data is kept. A path ends in a version: a layout that older releases would misread takes a new one. */
export interface Area {
  /** Under the user's cache folder. */
  disk: string[];
  /** Under `incipit/` in the origin's private file system. */
  browser: string[];
}

/** An area of this platform's storage. */
export function openStore({ disk, browser }: Area): Store {
  return hasFileSystem() ? diskStore(disk) : opfsStore(browser);
}
