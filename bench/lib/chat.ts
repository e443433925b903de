import type { ChatCompletion, ChatRequest, Engine, TextCompletion } from "incipit";

/** A greedy request with one user message, a prefix unless it is empty, and further fields. */
export function ask(user: string, prefix: string, fields: Partial<ChatRequest> = {}): ChatRequest & { stream: false } {
  return { messages: [{ role: "user", content: user }], prefix, temperature: 0, ...fields, stream: false };
}

/** Pushes out the logits that the engine keeps of recent tokens, so that a repeated request does all its steps again. */
export async function forgetLogits(engine: Engine): Promise<void> {
  await engine.completions.create({ prompt: "Noise:", n: 4, max_tokens: 12, temperature: 2, ignore_eos: true });
}

export function contentOf(reply: ChatCompletion): string {
  return reply.choices[0]?.message.content ?? "";
}

/** The milliseconds that each token after the first took. */
export function stepTime({ usage, incipit }: ChatCompletion | TextCompletion): number {
  return usage && incipit ? incipit.decode_ms / (usage.completion_tokens - 1) : Number.NaN;
}
