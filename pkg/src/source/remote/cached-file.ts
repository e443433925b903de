import { type Block, blocksOf, fillBlocks, type Version } from "../cache/blocks.js";
import type { CacheEntry } from "../cache/entry.js";
import { downloadFailed } from "./client.js";
import type { RemoteFile } from "./file.js";

/** The largest file that is held in memory because there is neither storage nor a server that sends ranges. */
const MOST_SPILLED_BYTES = 2 * 2 ** 30;

/**
 * One version of a file, read through the cache. Whatever the cache lacks comes from the server, so a full disk, no
 * storage at all and a deletion by another tab all take the same path.
 */
export class CachedFile {
  readonly #spilled = new Map<string, Blob>();
  /** How far the stored blocks are known to be of this version. */
  #trustedBytes: number;

  constructor(
    readonly version: Version,
    private readonly cache: CacheEntry,
    private readonly remote: () => Promise<RemoteFile>,
    { isStored }: { isStored: boolean },
  ) {
    this.#trustedBytes = isStored ? version.size : 0;
  }

  async read(offset: number, length: number): Promise<Uint8Array> {
    const bytes = new Uint8Array(length);
    const end = offset + length;
    for (const block of blocksOf(this.version, offset, end)) {
      const start = Math.max(offset, block.start);
      const size = Math.min(end, block.start + block.size) - start;
      const part = (await this.#readBlock(block, start - block.start, size)) ?? (await this.#readRemote(start, size));
      if (size === length) return part;
      bytes.set(part, start - offset);
    }
    return bytes;
  }

  /** Stores the blocks that the cache lacks, for as long as it takes them. */
  async fill(onPosition: (position: number) => void = () => {}): Promise<void> {
    if (this.#trustedBytes === this.version.size) return;
    const remote = await this.remote();
    const { ranges, validator, head, size } = remote.probe;
    // The blocks of an earlier attempt count only if the server vouches for their version, and they save a download.
    if (validator !== undefined && head.length < size) await this.#trustStoredBlocks();
    if (ranges && !this.cache.isWritable) return;

    const start = this.#trustedBytes;
    onPosition(start);
    const filled = fillBlocks(blocksOf(this.version, start), remote.stream(start, size), onPosition);
    for await (const [block, bytes] of filled) {
      if (!(await this.cache.write(block, bytes))) {
        if (ranges) return;
        this.#spill(remote, block, bytes);
      }
      this.#trustedBytes = block.start + block.size;
    }
  }

  async #trustStoredBlocks(): Promise<void> {
    for (const block of blocksOf(this.version, this.#trustedBytes)) {
      if (!(await this.cache.has(block))) return;
      this.#trustedBytes = block.start + block.size;
    }
  }

  /** Without ranges, each read would download the file up to that point again. A browser pages a `Blob` to disk. */
  #spill({ url }: RemoteFile, block: Block, bytes: Uint8Array): void {
    if (this.version.size > MOST_SPILLED_BYTES) {
      const advice = "Free some storage, or use a server that honours Range.";
      throw downloadFailed(url, `there is no room to store it, and the server sends no ranges. ${advice}`);
    }
    this.#spilled.set(block.name, new Blob([bytes as BlobPart]));
  }

  async #readBlock(block: Block, offset: number, length: number): Promise<Uint8Array | undefined> {
    const spilled = this.#spilled.get(block.name)?.slice(offset, offset + length);
    if (spilled) return new Uint8Array(await spilled.arrayBuffer());
    return block.start < this.#trustedBytes ? this.cache.read(block, offset, length) : undefined;
  }

  async #readRemote(offset: number, length: number): Promise<Uint8Array> {
    return (await this.remote()).read(offset, length);
  }
}
