import type { Engine } from "../types.js";
import type { ChatMessage, ChatRequest } from "../wire.js";

/** What a session remembers. It never changes, so a call that fails leaves its session as it was. */
export class Context {
  constructor(
    readonly engine: Engine,
    /** The fields that every request of the session has. */
    readonly fields: Partial<ChatRequest>,
    readonly system: ChatMessage[] = [],
    /** The exchanges, oldest first. Each starts with a user's message, and is forgotten as a whole. */
    readonly exchanges: ChatMessage[][] = [],
  ) {}

  get window(): number {
    return this.engine.info.contextLength;
  }

  get messages(): ChatMessage[] {
    return [...this.system, ...this.exchanges.flat()];
  }

  /** The context with more messages at its end. */
  plus(messages: ChatMessage[]): Context {
    const [system, exchanges] = [[...this.system], this.exchanges.map((exchange) => [...exchange])];
    for (const message of messages) {
      const last = exchanges.at(-1);
      if (message.role === "system") system.push(message);
      else if (last && (message.role !== "user" || last.at(-1)?.role === "user")) last.push(message);
      else exchanges.push([message]);
    }
    return new Context(this.engine, this.fields, system, exchanges);
  }

  /** The context without its oldest exchanges. */
  forget(count: number): Context {
    return new Context(this.engine, this.fields, this.system, this.exchanges.slice(count));
  }

  /** The request that answers the context and `more`, and continues `prefix` if there is one. */
  request(more: ChatMessage[], prefix: string, fields: Partial<ChatRequest>): ChatRequest {
    const start: ChatMessage[] = prefix ? [{ role: "assistant", content: prefix, prefix: true }] : [];
    const messages = withUserTurns([...this.messages, ...more, ...start]);
    return { ...this.fields, ...fields, messages, add_generation_prompt: prefix ? null : true };
  }

  /** The tokens of the context and `more`, all of it finished. */
  async count(more: ChatMessage[] = [], fields: Partial<ChatRequest> = {}): Promise<number> {
    if (this.messages.length + more.length === 0 && !this.fields.tools) return 0;
    return this.engine.countTokens(this.#finished(more, fields));
  }

  /** Runs the context into the prefix cache, so that the next answer starts sooner. */
  async warm(signal: AbortSignal | undefined): Promise<void> {
    const size = await this.count();
    if (size === 0 || size >= this.window) return;
    await this.engine.chat.completions.create({ ...this.#finished([], {}), max_tokens: 0 }, { signal });
  }

  #finished(more: ChatMessage[], fields: Partial<ChatRequest>): ChatRequest {
    return { ...this.request(more, "", fields), add_generation_prompt: false, continue_final_message: false };
  }
}

/** A chat would join two messages of the assistant's that follow each other, and some templates need a user's. */
function withUserTurns(messages: ChatMessage[]): ChatMessage[] {
  const silence: ChatMessage = { role: "user", content: "" };
  const parted = messages.flatMap((message, index) =>
    message.role === "assistant" && messages[index - 1]?.role === "assistant" ? [silence, message] : [message],
  );
  if (parted.some(({ role }) => role === "user")) return parted;
  const start = parted[0]?.role === "system" ? 1 : 0;
  return [...parted.slice(0, start), silence, ...parted.slice(start)];
}

/**
 * Forgets the fewest exchanges that bring `sizeOf` down to `most`, or else all of them. It halves its way there, since
 * each size costs a tokenization.
 */
export async function makeRoom(context: Context, most: number, sizeOf: (context: Context) => Promise<number>) {
  let [tooFew, enough] = [-1, context.exchanges.length];
  while (tooFew + 1 < enough) {
    const count = tooFew < 0 ? 0 : (tooFew + enough) >> 1;
    if ((await sizeOf(context.forget(count))) <= most) enough = count;
    else tooFew = count;
  }
  return context.forget(enough);
}
