import { signal } from "@preact/signals";
import type { Engine, Score, ScoreRequest } from "incipit";

/** An answer that weighs given candidates, where a reply writes its own text. */
export class Ranking {
  /** Best first. Empty if the run was cut short. */
  readonly scores = signal<Score[]>();

  constructor(
    readonly request: ScoreRequest,
    readonly prefix: string,
  ) {}

  /** What later turns see as the answer. */
  get text(): string {
    return this.prefix + (this.scores.value?.[0]?.text ?? "");
  }

  get hasBegun(): boolean {
    return Boolean(this.scores.value?.length);
  }

  async run(engine: Engine, signal: AbortSignal): Promise<void> {
    const scores = await engine.chat.score(this.request, { signal });
    this.scores.value = scores.toSorted((a, b) => b.logprob - a.logprob);
  }

  settle(): void {
    this.scores.value ??= [];
  }
}
