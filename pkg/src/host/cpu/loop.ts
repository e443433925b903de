// The parallel loop, as each thread sees it. Threads take pieces of a task from one counter, so a slow one takes fewer.

import { Crowding } from "./crowding.js";

/** What a thread needs in order to take part. It can be posted to a worker. */
export interface ThreadSetup {
  type: "thread";
  module: WebAssembly.Module;
  memory: WebAssembly.Memory;
  control: Int32Array;
  threads: number;
  /** The top of the thread's own stack. */
  stack: number;
}

/** What the module of `cpu-kernels` exports. */
export interface KernelExports {
  run(task: number, start: number, end: number): void;
  __stack_pointer: WebAssembly.Global;
  __heap_base: WebAssembly.Global;
}

// The words of `control`. The count of unfinished units has a cache line of its own.
const UNCLAIMED = 0;
const TASK = 1;
const UNITS = 2;
const GRAIN = 3;
/** Set by the calling thread, which cannot rest itself, to ask one of the others to leave it a core. */
const CROWDED = 4;
/** Always nought, so that waiting on it lasts the whole time. */
const QUIET = 5;
const UNFINISHED = 32;
/** Added to a word that threads wait on, it gives the word that counts those asleep. Waking none is not free. */
const SLEEPERS = 16;
export const CONTROL_BYTES = 256;

/** Pieces shrink towards the end of a task, down to this share of its grain. */
const SMALLEST_PIECE = 1 / 128;
/** A task of less than this share of its grain is not worth offering to other threads. */
const SMALLEST_TASK = 1 / 16;

/** How long a thread looks for news before it sleeps: longer than the gaps in a step, since waking takes a while. */
const SPIN_MS = 0.25;

/** How long a thread rests when there are more busy threads than cores. */
const REST_MS = 400;

/** A page's own thread is not allowed to sleep. */
const MAY_SLEEP = typeof document === "undefined";

export class Loop {
  readonly #run: KernelExports["run"];
  readonly #control: Int32Array;
  readonly #threads: number;
  readonly #crowding = new Crowding();

  constructor({ run }: KernelExports, control: Int32Array, threads: number) {
    this.#run = run;
    this.#control = control;
    this.#threads = threads;
  }

  /** Offers a task's units, of which a thread takes at most `grain` at once. The last task must be finished. */
  start(task: number, units: number, grain: number): void {
    const control = this.#control;
    if (units <= grain * SMALLEST_TASK) {
      this.#run(task, 0, units);
      return;
    }
    control[TASK] = task;
    control[UNITS] = units;
    control[GRAIN] = grain;
    Atomics.store(control, UNFINISHED, units);
    Atomics.store(control, UNCLAIMED, units);
    this.#wake(UNCLAIMED);
  }

  /**
   * Takes pieces and then waits for the other threads, for up to about this long. Says whether the task is finished.
   * It never is if a thread has died, and so the event loop gets the turn in which that is reported.
   */
  work(milliseconds: number): boolean {
    const control = this.#control;
    if (Atomics.load(control, UNFINISHED) === 0) return true;
    let began = performance.now();
    const deadline = began + milliseconds;
    while (began <= deadline && this.#takePiece()) {
      const ended = performance.now();
      if (this.#crowding.note(began, ended)) Atomics.store(control, CROWDED, 1);
      began = ended;
    }
    for (let left = Atomics.load(control, UNFINISHED); left > 0; left = Atomics.load(control, UNFINISHED)) {
      const time = deadline - performance.now();
      if (time <= 0) return false;
      this.#awaitChange(UNFINISHED, left, time);
    }
    return true;
  }

  /** Takes pieces of every task to come. Only ending the thread stops it. */
  serve(): never {
    const control = this.#control;
    for (;;) {
      const began = performance.now();
      if (!this.#takePiece()) this.#awaitChange(UNCLAIMED, 0, Number.POSITIVE_INFINITY);
      else if (this.#crowding.note(began, performance.now()) || Atomics.exchange(control, CROWDED, 0)) {
        Atomics.wait(control, QUIET, 0, REST_MS);
      }
    }
  }

  /** Runs a piece, or says that none is left. */
  #takePiece(): boolean {
    const control = this.#control;
    for (let left = Atomics.load(control, UNCLAIMED); left > 0; left = Atomics.load(control, UNCLAIMED)) {
      const grain = Atomics.load(control, GRAIN);
      const share = this.#threads > 1 ? left / (2 * this.#threads) : left;
      const count = Math.min(left, grain, Math.ceil(Math.max(share, grain * SMALLEST_PIECE)));
      if (Atomics.compareExchange(control, UNCLAIMED, left, left - count) !== left) continue;
      // Read only now: the task cannot be replaced while a piece of it is unfinished.
      const start = Atomics.load(control, UNITS) - left;
      this.#run(Atomics.load(control, TASK), start, start + count);
      const wasLast = Atomics.sub(control, UNFINISHED, count) === count;
      if (wasLast) this.#wake(UNFINISHED);
      return true;
    }
    return false;
  }

  #awaitChange(word: number, value: number, milliseconds: number): void {
    const until = performance.now() + SPIN_MS;
    do {
      for (let look = 0; look < 64; look++) if (Atomics.load(this.#control, word) !== value) return;
    } while (performance.now() < until);
    if (!MAY_SLEEP) return;
    Atomics.add(this.#control, word + SLEEPERS, 1);
    Atomics.wait(this.#control, word, value, milliseconds);
    Atomics.sub(this.#control, word + SLEEPERS, 1);
  }

  #wake(word: number): void {
    if (Atomics.load(this.#control, word + SLEEPERS) > 0) Atomics.notify(this.#control, word);
  }
}

/** The whole life of a worker's thread. A trap is left uncaught, which is how the worker's owner hears of it. */
export function runThread({ module, memory, control, threads, stack }: ThreadSetup, onReady: () => void): never {
  const exports = new WebAssembly.Instance(module, { env: { memory } }).exports as unknown as KernelExports;
  exports.__stack_pointer.value = stack;
  onReady();
  return new Loop(exports, control, threads).serve();
}
