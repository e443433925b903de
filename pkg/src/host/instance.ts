import { failure } from "../error.js";
import { createGlue, type Exports } from "./glue.js";
import { type Devices, gpuFailure } from "./webgpu.js";

/**
 * A wasm instance with memory and globals of its own. A trap leaves Rust's state broken, so it aborts `life`; and once
 * `life` has aborted, for any reason, the instance is never entered again.
 */
export class Instance {
  readonly #life: AbortController;
  readonly #glue: ReturnType<typeof createGlue>;
  #panic: string | undefined;

  private constructor(life: AbortController, devices: Devices | undefined) {
    this.#life = life;
    this.#glue = createGlue({
      ...devices?.errorClasses,
      // wgpu looks for WebGPU only in what seems to be a window or a worker.
      self: { WorkerGlobalScope: true, navigator: { gpu: devices?.gpu }, performance, crypto, queueMicrotask },
      guard: (callback) => Object.assign((...args: unknown[]) => this.#callBack(() => callback(...args)), callback),
      onPanic: (message) => {
        this.#panic ??= message;
      },
    });
  }

  static async create(module: WebAssembly.Module, life: AbortController, devices?: Devices): Promise<Instance> {
    const instance = new Instance(life, devices);
    instance.#glue.attach(await WebAssembly.instantiate(module, instance.#glue.imports));
    return instance;
  }

  /** Enters the instance. Throws Rust's error, or the reason why the instance has ended. */
  call<T>(enter: (exports: Exports) => T): T {
    this.#life.signal.throwIfAborted();
    try {
      return enter(this.#glue.exports);
    } catch (thrown) {
      // Rust's own errors are plain objects.
      if (thrown instanceof Error) this.#life.abort(gpuFailure(thrown) ?? this.#describeTrap(thrown));
      this.#life.signal.throwIfAborted();
      throw thrown;
    }
  }

  /** Enters the instance from the event loop, where a throw would be an uncaught exception. */
  #callBack(enter: () => unknown): unknown {
    try {
      return this.call(enter);
    } catch (thrown) {
      return this.#life.abort(thrown);
    }
  }

  #describeTrap(cause: Error) {
    const reason = this.#panic ?? `${cause}. It may have run out of memory: try a smaller model or \`contextLength\``;
    const message = `Incipit's WebAssembly stopped: ${reason}. The next call starts it afresh.`;
    return failure(500, "trapped", message, { cause });
  }
}
