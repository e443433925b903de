import type { Address } from "../address.js";
import { hasFileSystem } from "../host.js";
import { type Block, blocksOf, identify, type Version } from "./blocks.js";
import { diskStore } from "./disk.js";
import { opfsStore } from "./opfs.js";
import type { Store } from "./store.js";

const LABEL = "model.json";
const MANIFEST = "files.json";

/** The options that load a cached model. */
export interface Label {
  model: string;
  revision?: string;
  hubUrl?: string;
}

/** Every file that a load asked for; `null` for those that the model does not have. */
export type Manifest = Map<string, Version | null>;

/** One model's folder in the cache. Failing storage makes it empty and unwritable, and is never an error. */
export class CacheEntry {
  readonly #store: Store = platformStore();
  #trouble: "none" | "full" | "unusable" = "none";

  constructor(
    private readonly folder: string,
    /** How the model is being asked for, if it is. `query` is a hash of its URL's query string. */
    private readonly opened?: { label: Label; query: string | undefined },
  ) {}

  static async at({ name, folder, gguf, hub }: Address): Promise<CacheEntry> {
    const label = { model: name, revision: hub?.revision, hubUrl: hub?.url };
    const key = await identify(`${folder.origin}${folder.pathname}\n${gguf ?? ""}`);
    return new CacheEntry(key, { label, query: folder.search ? await identify(folder.search) : undefined });
  }

  static async all(): Promise<CacheEntry[]> {
    const folders = await platformStore()
      .folders()
      .catch(() => []);
    return folders.map((folder) => new CacheEntry(folder));
  }

  get isWritable(): boolean {
    return this.#trouble === "none";
  }

  async label(): Promise<Label | undefined> {
    const label = (await this.#readJson(LABEL)) as Label | undefined;
    return typeof label?.model === "string" ? label : undefined;
  }

  /** Whether the model has loaded once, and all its blocks are still here. */
  async isComplete(): Promise<boolean> {
    return (await this.#readManifest()) !== undefined;
  }

  /**
   * The files of a complete model, if it came with the same query string. Another query may be a fresh signature or
   * another model: only the server can tell, and the blocks of any file that has not changed are used again.
   */
  async manifest(): Promise<Manifest | undefined> {
    const stored = await this.#readManifest();
    return stored?.query === this.opened?.query ? stored?.manifest : undefined;
  }

  /** The storage that the entry takes. */
  async bytes(): Promise<number> {
    const sizes = await Promise.all((await this.#files()).map((file) => this.#size(file)));
    return sizes.reduce((sum, size) => sum + size, 0);
  }

  async has(block: Block): Promise<boolean> {
    return (await this.#size(block.name)) === block.size;
  }

  /** Part of a block, if the block is here. */
  async read(block: Block, offset: number, length: number): Promise<Uint8Array | undefined> {
    const bytes = await this.#store.read(this.folder, block.name, offset, length).catch(() => undefined);
    return bytes?.length === length ? bytes : undefined;
  }

  /** Whether the block could be stored. */
  async write(block: Block, bytes: Uint8Array): Promise<boolean> {
    // The label goes first, so that whatever takes room can be listed and deleted.
    if (this.isWritable && (await this.#size(LABEL)) === 0) await this.#writeJson(LABEL, this.opened?.label);
    return this.#write(block.name, bytes);
  }

  /** Makes this a cached model, if all its blocks are here, and clears out those of other versions. */
  async complete(manifest: Manifest): Promise<boolean> {
    const stored = { query: this.opened?.query, files: Object.fromEntries(manifest) };
    if (!(await this.#holds(manifest)) || !(await this.#writeJson(MANIFEST, stored))) return false;
    const needed = new Set([LABEL, MANIFEST, ...[...blocksIn(manifest)].map(({ name }) => name)]);
    for (const file of await this.#files()) {
      if (!needed.has(file)) await this.#store.remove(this.folder, file).catch(() => {});
    }
    return true;
  }

  /** Gives back the room of a model that did not fit: the rest of the application needs it more. */
  async close(): Promise<void> {
    if (this.#trouble === "full" && !(await this.isComplete())) await this.remove().catch(() => {});
  }

  remove(): Promise<void> {
    return this.#store.remove(this.folder);
  }

  async #readManifest(): Promise<{ query: unknown; manifest: Manifest } | undefined> {
    const { query, files } = (await this.#readJson(MANIFEST)) ?? {};
    const manifest: Manifest = new Map(Object.entries(files ?? {}));
    const isValid = manifest.size > 0 && [...manifest.values()].every(isVersionOrNull);
    return isValid && (await this.#holds(manifest)) ? { query, manifest } : undefined;
  }

  async #holds(manifest: Manifest): Promise<boolean> {
    for (const block of blocksIn(manifest)) if (!(await this.has(block))) return false;
    return true;
  }

  async #write(file: string, bytes: Uint8Array): Promise<boolean> {
    if (!this.isWritable) return false;
    try {
      await this.#store.write(this.folder, file, bytes);
    } catch (error) {
      const { name, code } = error as NodeJS.ErrnoException;
      // Chromium sometimes reports a write past the quota as aborted.
      const isFull = name === "QuotaExceededError" || name === "AbortError" || code === "ENOSPC" || code === "EDQUOT";
      this.#trouble = isFull ? "full" : "unusable";
    }
    return this.isWritable;
  }

  #writeJson(file: string, value: unknown): Promise<boolean> {
    return this.#write(file, new TextEncoder().encode(JSON.stringify(value)));
  }

  async #readJson(file: string): Promise<Record<string, unknown> | undefined> {
    try {
      return JSON.parse(new TextDecoder().decode(await this.#store.read(this.folder, file, 0, await this.#size(file))));
    } catch {
      return undefined;
    }
  }

  #size(file: string): Promise<number> {
    return this.#store.size(this.folder, file).catch(() => 0);
  }

  #files(): Promise<string[]> {
    return this.#store.files(this.folder).catch(() => []);
  }
}

function platformStore(): Store {
  return hasFileSystem() ? diskStore() : opfsStore();
}

function isVersionOrNull(version: Version | null): boolean {
  return version === null || (/^[0-9a-f]+$/.test(version.id) && Number.isSafeInteger(version.size));
}

function* blocksIn(manifest: Manifest): Generator<Block> {
  for (const version of manifest.values()) if (version) yield* blocksOf(version);
}
