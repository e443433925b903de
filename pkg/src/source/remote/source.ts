import type { Address } from "../address.js";
import { identify, type Version } from "../cache/blocks.js";
import { CacheEntry, type Manifest } from "../cache/entry.js";
import { CONFIG, isWeights, partsOf } from "../names.js";
import { checkRange, type ModelSource, missingFile, type OnProgress, type SourceOptions } from "../source.js";
import { explainAbsence, suggestGguf } from "./absence.js";
import { CachedFile } from "./cached-file.js";
import { Client, type Patience } from "./client.js";
import { changed, RemoteFile } from "./file.js";
import { type Absence, HEAD_BYTES, probe } from "./probe.js";

/** Files other than weights are held in memory, up to this size, and are stored only once the model has loaded. */
const MOST_HELD_BYTES = 128 * 2 ** 20;
const PROGRESS_INTERVAL_MS = 50;

/** A model on the web. One that has loaded before is taken from the cache, and the server is not asked. */
export class RemoteSource implements ModelSource {
  readonly name: string;
  readonly gguf: string | undefined;
  /** Each file that has been asked for; `null` if the model does not have it. */
  readonly #files = new Map<string, Promise<CachedFile | null>>();
  readonly #remotes = new Map<string, Promise<RemoteFile>>();

  private constructor(
    private readonly address: Address,
    private readonly client: Client,
    private readonly cache: CacheEntry,
    private stored: Manifest,
  ) {
    this.name = address.name;
    this.gguf = address.gguf;
    for (const [name, version] of stored) {
      this.#files.set(name, Promise.resolve(version && this.#cachedFile(name, version)));
    }
  }

  static async open(address: Address, options: SourceOptions, patience?: Patience): Promise<RemoteSource> {
    const client = new Client(address.hub && options.token, options.signal, patience);
    const cache = await CacheEntry.at(address);
    const source = new RemoteSource(address, client, cache, (await cache.manifest()) ?? new Map());
    const entry = address.gguf ?? CONFIG;
    if (await source.#file(entry)) return source;
    throw (await suggestGguf(address, client)) ?? explainAbsence(address, source.#url(entry), "missing");
  }

  async size(name: string): Promise<number | undefined> {
    const file = await this.#file(name);
    // Some repositories of GGUF files hold a config.json too, and so get this far.
    if (!file && name === "model.safetensors" && !(await this.#isSharded())) {
      const suggestion = await suggestGguf(this.address, this.client);
      if (suggestion) throw suggestion;
    }
    return file?.version.size;
  }

  async read(name: string, offset: number, length: number): Promise<Uint8Array> {
    const file = await this.#required(name);
    checkRange(name, file.version.size, offset, length);
    return file.read(offset, length);
  }

  async download(names: string[], onProgress: OnProgress): Promise<void> {
    const files = await Promise.all([...new Set(names)].map((name) => this.#required(name)));
    const total = files.reduce((sum, { version }) => sum + version.size, 0);
    let finished = 0;
    let reportedAt = -Infinity;
    for (const file of files) {
      await file.fill((position) => {
        if (performance.now() - reportedAt < PROGRESS_INTERVAL_MS) return;
        reportedAt = performance.now();
        onProgress(finished + position, total);
      });
      finished += file.version.size;
    }
    onProgress(total, total);
  }

  async keep(): Promise<void> {
    if (this.#files.size === this.stored.size || !this.cache.isWritable) return;
    const manifest: Manifest = new Map();
    try {
      for (const [name, pending] of this.#files) {
        const file = await pending;
        await file?.fill();
        manifest.set(name, file?.version ?? null);
      }
    } catch {
      // Only a file that the load did without can still need the server. The model runs, uncached.
      return;
    }
    if (!(await this.cache.complete(manifest))) return;
    this.stored = manifest;
    this.#remotes.clear();
  }

  async close(): Promise<void> {
    this.#files.clear();
    this.#remotes.clear();
    await this.cache.close();
  }

  async #required(name: string): Promise<CachedFile> {
    const file = await this.#file(name);
    if (!file) throw missingFile(name);
    return file;
  }

  #file(name: string): Promise<CachedFile | null> {
    return once(this.#files, name, async () => {
      const found = await this.#probe(name);
      if (found instanceof RemoteFile) return this.#cachedFile(name, await versionOf(name, found), found);
      if (found === "missing" || (await this.#mayLack(name, found))) return null;
      throw explainAbsence(this.address, this.#url(name), found);
    });
  }

  /** Whether a refusal or a web page can be taken to mean that there is no such file, and need not be reported. */
  async #mayLack(name: string, absence: Absence): Promise<boolean> {
    if (absence === "denied" && this.address.hub) return false;
    return name === "model.safetensors" ? this.#isSharded() : name !== CONFIG && !isWeights(name);
  }

  async #isSharded(): Promise<boolean> {
    return (await this.#file("model.safetensors.index.json")) !== null;
  }

  #cachedFile(name: string, version: Version, probed?: RemoteFile): CachedFile {
    const isStored = !probed;
    const connect = async () => {
      const found = probed ?? (await this.#probe(name));
      probed = undefined;
      if (typeof found === "string" || (await versionOf(name, found)).id !== version.id) throw changed(this.#url(name));
      if (!isWeights(name) && version.size <= MOST_HELD_BYTES) await found.hold();
      return found;
    };
    return new CachedFile(version, this.cache, () => once(this.#remotes, name, connect), { isStored });
  }

  async #probe(name: string): Promise<RemoteFile | Absence> {
    const url = this.#url(name);
    const found = await probe(this.client, url);
    return typeof found === "string" ? found : new RemoteFile(this.client, url, found);
  }

  #url(name: string): URL {
    const url = new URL(this.address.folder);
    url.pathname += partsOf(name).map(encodeURIComponent).join("/");
    return url;
  }
}

async function versionOf(name: string, { probe }: RemoteFile): Promise<Version> {
  const id = await identify(JSON.stringify([name, probe.size, probe.validator]), probe.head.subarray(0, HEAD_BYTES));
  return { size: probe.size, id };
}

/** Shares one attempt among all who ask, and forgets it if it fails. */
function once<T>(results: Map<string, Promise<T>>, key: string, attempt: () => Promise<T>): Promise<T> {
  let result = results.get(key);
  if (!result) {
    result = attempt();
    results.set(key, result);
    result.catch(() => results.delete(key));
  }
  return result;
}
