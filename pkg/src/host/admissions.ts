import { fieldsOf } from "../error.js";
import type { RequestReport } from "../protocol.js";
import type { Task } from "./glue.js";
import type { Instance } from "./instance.js";

/** So many slow requests take turns. Large ones beyond them wait unread, and so take no wasm memory. */
const MOST_AT_ONCE = 4;
const LARGE_REQUEST = 1 << 16;

interface Admission {
  begin(): Task;
  finish?(result: unknown): void;
  task?: Task;
}

/** The requests that are being read and tokenized. Nearly all are done at once, and the rest go on between steps. */
export class Admissions {
  readonly #instance: Instance;
  readonly #report: (report: RequestReport) => void;
  /** Oldest first. */
  readonly #unfinished = new Map<number, Admission>();
  #turn = 0;

  constructor(instance: Instance, report: (report: RequestReport) => void) {
    this.#instance = instance;
    this.#report = report;
  }

  get size(): number {
    return this.#unfinished.size;
  }

  /** `length` is that of the request's text. */
  add(id: number, length: number, admission: Admission): void {
    this.#unfinished.set(id, admission);
    if (length < LARGE_REQUEST || this.size <= MOST_AT_ONCE) this.#resume(id, admission);
  }

  /** Works on one of them for a short while. */
  advance(): void {
    const oldest = [...this.#unfinished].slice(0, MOST_AT_ONCE);
    const next = oldest[this.#turn++ % oldest.length];
    if (next) this.#resume(...next);
  }

  remove(id: number): void {
    const task = this.#unfinished.get(id)?.task;
    this.#unfinished.delete(id);
    if (task) this.#instance.call(() => task.free());
  }

  clear(): void {
    for (const id of this.#unfinished.keys()) this.remove(id);
  }

  #resume(id: number, admission: Admission): void {
    try {
      const result = this.#instance.call(() => {
        admission.task ??= admission.begin();
        return admission.task.resume();
      });
      if (result === undefined) return;
      admission.finish?.(result);
    } catch (error) {
      this.#report({ type: "failed", id, error: fieldsOf(error) });
    }
    this.remove(id);
  }
}
