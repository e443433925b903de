import type { Usage } from "../wire.js";

/** The upper ends of the histogram's buckets, in seconds. */
const BUCKETS = [0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, Number.POSITIVE_INFINITY];

export interface Queue {
  running: number;
  waiting: number;
}

/** What a finished reply cost. */
export interface Cost {
  promptTokens: number;
  cachedTokens: number;
  completionTokens: number;
  /** Absent for a reply that writes no token. */
  firstTokenMs: number | undefined;
}

/** The cost that a whole reply or a stream's last chunk tells of. */
export function costOf(reply: { usage?: Partial<Usage>; incipit?: { usage?: Usage; prefill_ms: number } }) {
  const usage = reply.usage ?? reply.incipit?.usage;
  if (!usage) return undefined;
  const completionTokens = usage.completion_tokens ?? 0;
  return {
    promptTokens: usage.prompt_tokens ?? 0,
    cachedTokens: usage.prompt_tokens_details?.cached_tokens ?? 0,
    completionTokens,
    firstTokenMs: completionTokens > 0 ? reply.incipit?.prefill_ms : undefined,
  } satisfies Cost;
}

/** The server's counts since it started. */
export class Metrics {
  readonly #requests = new Map<number, number>();
  readonly #tokens = { prompt: 0, cached: 0, completion: 0 };
  readonly #buckets = BUCKETS.map((most) => ({ most, count: 0 }));
  readonly #firstToken = { seconds: 0, count: 0 };

  count(status: number, cost: Cost | undefined): void {
    this.#requests.set(status, (this.#requests.get(status) ?? 0) + 1);
    if (!cost) return;
    this.#tokens.prompt += cost.promptTokens;
    this.#tokens.cached += cost.cachedTokens;
    this.#tokens.completion += cost.completionTokens;
    if (cost.firstTokenMs === undefined) return;
    const seconds = cost.firstTokenMs / 1000;
    this.#firstToken.seconds += seconds;
    this.#firstToken.count++;
    for (const bucket of this.#buckets) if (seconds <= bucket.most) bucket.count++;
  }

  /** In Prometheus's text format. */
  render({ running, waiting }: Queue): string {
    const requests = [...this.#requests].map(([status, count]) => `{status="${status}"} ${count}`);
    const firstToken = [
      ...this.#buckets.map(({ most, count }) => `_bucket{le="${Number.isFinite(most) ? most : "+Inf"}"} ${count}`),
      `_sum ${this.#firstToken.seconds}`,
      `_count ${this.#firstToken.count}`,
    ];
    const { prompt, cached, completion } = this.#tokens;
    return [
      metric("requests_running", "gauge", "Requests that the model is working on.", running),
      metric("requests_waiting", "gauge", "Requests that wait for their turn or for their reader.", waiting),
      metric("requests_total", "counter", "Requests that have ended, by their status.", requests),
      metric("prompt_tokens_total", "counter", "Tokens in the prompts of finished replies.", prompt),
      metric("cached_tokens_total", "counter", "Tokens of those prompts that were in the prefix cache.", cached),
      metric("completion_tokens_total", "counter", "Tokens written in finished replies.", completion),
      metric("time_to_first_token_seconds", "histogram", "The time from a request to its first token.", firstToken),
    ].join("");
  }
}

/** `samples` is one value, or for each sample what follows the name. */
function metric(name: string, type: string, help: string, samples: number | string[]): string {
  const lines = typeof samples === "number" ? [` ${samples}`] : samples;
  const head = `# HELP incipit_${name} ${help}\n# TYPE incipit_${name} ${type}\n`;
  return head + lines.map((line) => `incipit_${name}${line}\n`).join("");
}
