import type { ThreadSetup } from "./loop.js";
import { startThread, type Thread } from "./threads.js";

/** Stops the threads of an engine that was dropped without being disposed. They would keep its weights for ever. */
const abandoned = new FinalizationRegistry<Pool>((pool) => pool.close());

/** The CPU backend's threads, other than the calling one. A fault in any aborts `life`. */
export class Pool {
  /** Weak, since a worker's listeners are never collected, and `life` leads to the whole engine. */
  readonly #life: WeakRef<AbortController>;
  readonly #threads: Promise<Thread | undefined>[];

  constructor(setups: ThreadSetup[], script: string | undefined, life: AbortController) {
    this.#life = new WeakRef(life);
    this.#threads = setups.map((setup) => this.#start(setup, script));
    abandoned.register(life, this, this);
  }

  /** How many threads have started, once each has started or failed to. */
  async size(): Promise<number> {
    return (await Promise.all(this.#threads)).filter(Boolean).length;
  }

  async close(): Promise<void> {
    abandoned.unregister(this);
    await Promise.all(this.#threads.splice(0).map(async (thread) => (await thread)?.stop()));
  }

  /** The work is shared among whichever threads there are, so one that cannot start costs only speed. */
  async #start(setup: ThreadSetup, script: string | undefined): Promise<Thread | undefined> {
    try {
      return await startThread(setup, script, (error) => this.#life.deref()?.abort(error));
    } catch (error) {
      console.warn(`Incipit could not start a thread for its CPU backend (${error}).`);
      return undefined;
    }
  }
}
