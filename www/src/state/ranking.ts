import { signal } from "@preact/signals";
import type { LoadedModel } from "./model.js";
import type { RankingState } from "./schema.js";

/** An answer that weighs given candidates, where a reply writes its own text. */
export class Ranking {
  readonly state;

  constructor(state: RankingState) {
    this.state = signal(state);
  }

  /** What later turns see as the answer. */
  get text(): string {
    const { prefix, scores } = this.state.value;
    return prefix + (scores?.[0]?.text ?? "");
  }

  get hasBegun(): boolean {
    return Boolean(this.state.value.scores?.length);
  }

  get isSettled(): boolean {
    return this.state.value.scores !== undefined;
  }

  async run({ engine, origin }: LoadedModel, signal: AbortSignal): Promise<void> {
    const scores = await engine.chat.score(this.state.value.request, { signal });
    this.state.value = { ...this.state.value, origin, scores: scores.toSorted((a, b) => b.logprob - a.logprob) };
  }

  settle(): void {
    if (!this.isSettled) this.state.value = { ...this.state.value, scores: [] };
  }
}
