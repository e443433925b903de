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
  readonly #report: (report: RequestReport) => void;
  #running = false;
  #mayHaveWork = false;

  constructor(instance: Instance, session: Session, life: AbortController, report: (report: RequestReport) => void) {
    this.#instance = instance;
    this.#session = session;
    this.#life = life;
    this.#report = report;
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
    this.#mayHaveWork = true;
    if (!this.#running) this.#run().catch((error) => this.#life.abort(error));
  }

  #start(id: number, method: Method, json: string): void {
    if (method === "render" || isLookup(method)) {
      const value = this.#call((session) => (isLookup(method) ? session.lookup(method, json) : session.render(json)));
      this.#report({ type: "output", id, value });
      this.#report({ type: "done", id });
    } else if (method === "embeddings") {
      this.#call((session) => session.embed(id, json));
    } else {
      const [entropy = 0n] = crypto.getRandomValues(new BigUint64Array(1));
      if (this.#call((session) => session.start(id, method, json, entropy))) this.#report({ type: "streaming", id });
    }
  }

  async #run(): Promise<void> {
    this.#running = true;
    while (this.#mayHaveWork) {
      // Between steps, new requests join and aborts land.
      await pause();
      this.#mayHaveWork = false;
      if (await this.#call((session) => session.step())) this.#mayHaveWork = true;
      for (const report of this.#call((session) => session.takeReports())) this.#report(report);
    }
    this.#running = false;
  }

  #call<T>(enter: (session: Session) => T): T {
    return this.#instance.call(() => enter(this.#session));
  }
}
