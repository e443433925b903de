import type { Executor } from "../glue.js";
import { compileKernels, Kernels } from "./kernels.js";
import { Pool } from "./pool.js";
import { countThreads } from "./threads.js";

/** What the CPU backend needs of its host: memory, kernels and threads. It takes no memory or thread until it is opened. */
export class CpuHost {
  readonly #module: WebAssembly.Module;
  readonly #script: string | undefined;
  readonly #life: AbortController;
  readonly #threads: number;
  readonly #kernels: Promise<WebAssembly.Module>;
  #pool: Pool | undefined;

  /** `script` is the URL of `worker.js`. Without it, a browser has one thread. */
  constructor(
    module: WebAssembly.Module,
    script: string | undefined,
    threads: number | undefined,
    life: AbortController,
  ) {
    this.#module = module;
    this.#script = script;
    this.#life = life;
    this.#threads = countThreads(threads, script);
    // Later it would wait for the compiler, which by then is optimizing the tokenizer. A failure is met in `open`.
    this.#kernels = compileKernels(module, this.#threads > 1);
    this.#kernels.catch(() => {});
  }

  /** The other threads start while the weights load, and join in when they are ready. */
  async open(mostBytes: number): Promise<Executor> {
    // Loading starts again if a cached file turns out to be damaged.
    await this.close();
    const kernels = await Kernels.open(await this.#kernels, mostBytes, this.#threads).catch(async (error) => {
      // A phone may refuse to reserve shared memory that it would grant little by little.
      if (error instanceof RangeError) return Kernels.open(await compileKernels(this.#module, false), mostBytes, 1);
      throw error;
    });
    this.#life.signal.throwIfAborted();
    this.#pool = new Pool(kernels.prepareThreads(), this.#script, this.#life);
    return kernels;
  }

  /** The threads in use, the calling one included. */
  async threads(): Promise<number> {
    return 1 + ((await this.#pool?.size()) ?? 0);
  }

  async close(): Promise<void> {
    await this.#pool?.close();
  }
}
