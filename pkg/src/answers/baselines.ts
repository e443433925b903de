const MAX_BASELINES = 64;

/** The scores that do not depend on the input, for the latest questions and schemas. One caller has one of these. */
export class Baselines {
  readonly #byKey = new Map<string, Promise<number[]>>();

  /** Calls that come together share one search. If its caller aborts, the others search for themselves. */
  get(key: string, find: () => Promise<number[]>): Promise<number[]> {
    const shared = this.#byKey.get(key);
    const baseline = shared ?? find();
    this.#byKey.delete(key);
    this.#byKey.set(key, baseline);
    for (const oldest of [...this.#byKey.keys()].slice(0, -MAX_BASELINES)) this.#byKey.delete(oldest);
    return baseline.catch((error) => {
      if (this.#byKey.get(key) === baseline) this.#byKey.delete(key);
      if (shared) return this.get(key, find);
      throw error;
    });
  }

  clear(): void {
    this.#byKey.clear();
  }
}
