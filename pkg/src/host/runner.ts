import { onAbort } from "../abort.js";
import { Persistence } from "../context/persistence.js";
import type { ContextStore } from "../context/store.js";
import { fieldsOf } from "../error.js";
import { type Command, isLookup, type Method, type RequestReport } from "../protocol.js";
import type { Session } from "./glue.js";
import type { Instance } from "./instance.js";
import { pause } from "./pause.js";

/** Steps a loaded model for as long as any request can go on. A fault aborts `life`. */
export class Runner {
  readonly #instance: Instance;
  readonly #session: Session;
  readonly #life: AbortController;
  /** How to reject each chore that is not done. They share one listener, since Node warns of more than ten. */
  readonly #rejections = new Set<(reason: unknown) => void>();
  readonly #report: (report: RequestReport) => void;
  readonly #contexts: ContextStore;
  readonly #persistence: Persistence | undefined;
  /** What waits for the step that is under way to end. */
  readonly #chores: (() => void)[] = [];
  #running = false;
  #mayHaveWork = false;

  constructor(
    instance: Instance,
    session: Session,
    life: AbortController,
    report: (report: RequestReport) => void,
    contexts: ContextStore,
  ) {
    this.#instance = instance;
    this.#session = session;
    this.#life = life;
    onAbort(life.signal, (reason) => {
      for (const reject of this.#rejections) reject(reason);
    });
    this.#report = report;
    this.#contexts = contexts;
    this.#persistence = contexts.isOn ? new Persistence(contexts, (work) => this.#betweenSteps(work)) : undefined;
  }

  /** Ends every request, and resolves once their contexts are stored. */
  async flush(): Promise<void> {
    this.#call((session) => session.abortAll());
    this.#saveFinished();
    await this.#persistence?.settled();
  }

  receive(command: Extract<Command, { id: number }>): void {
    const { id } = command;
    try {
      if (command.type === "start") this.#start(id, command.method, command.json);
      else if (command.type === "pause") this.#call((session) => session.setPaused(id, command.paused));
      else this.#call((session) => session.abort(id));
    } catch (error) {
      this.#report({ type: "failed", id, error: fieldsOf(error) });
    }
    this.#wake();
  }

  #start(id: number, method: Method, json: string): void {
    if (method === "render" || isLookup(method)) {
      const value = this.#call((session) => (isLookup(method) ? session.lookup(method, json) : session.render(json)));
      this.#report({ type: "output", id, value });
      this.#report({ type: "done", id });
    } else if (method === "embeddings") {
      this.#call((session) => session.embed(id, json));
    } else if (method === "clearContext") {
      this.#clearContext(id).catch((error) => this.#report({ type: "failed", id, error: fieldsOf(error) }));
    } else {
      const [entropy = 0n] = crypto.getRandomValues(new BigUint64Array(1));
      if (this.#call((session) => session.start(id, method, json, entropy))) this.#report({ type: "streaming", id });
      if (this.#persistence) this.#restore(id, this.#persistence).catch((error) => this.#life.abort(error));
    }
  }

  /** Holds a new request back until its prompt's stored context is in the cache. The others go on meanwhile. */
  async #restore(id: number, persistence: Persistence): Promise<void> {
    const prompt = this.#call((session) => session.promptOf(id));
    if (!prompt) return;
    this.#call((session) => session.setRestoring(id, true));
    await persistence.restore(prompt);
    await this.#betweenSteps((session) => session.setRestoring(id, false));
  }

  async #clearContext(id: number): Promise<void> {
    await this.#persistence?.settled();
    await this.#betweenSteps((session) => session.clearCache());
    await this.#contexts.clear();
    this.#report({ type: "output", id, value: undefined });
    this.#report({ type: "done", id });
  }

  #saveFinished(): void {
    if (!this.#persistence) return;
    for (const sequence of this.#call((session) => session.takeFinished())) this.#persistence.save(sequence);
  }

  #betweenSteps<T>(work: (session: Session) => T): Promise<T> {
    return new Promise((resolve, reject) => {
      this.#life.signal.throwIfAborted();
      this.#rejections.add(reject);
      this.#chores.push(() => {
        resolve(this.#call(work));
        this.#rejections.delete(reject);
      });
      this.#wake();
    });
  }

  #wake(): void {
    this.#mayHaveWork = true;
    if (!this.#running) this.#run().catch((error) => this.#life.abort(error));
  }

  async #run(): Promise<void> {
    this.#running = true;
    while (this.#mayHaveWork) {
      // Between steps, new requests join and aborts land.
      await pause();
      this.#mayHaveWork = false;
      for (const chore of this.#chores.splice(0)) chore();
      if (await this.#call((session) => session.step())) this.#mayHaveWork = true;
      for (const report of this.#call((session) => session.takeReports())) this.#report(report);
      this.#saveFinished();
    }
    this.#running = false;
  }

  #call<T>(enter: (session: Session) => T): T {
    return this.#instance.call(() => enter(this.#session));
  }
}
