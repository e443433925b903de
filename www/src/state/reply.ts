import { batch, signal } from "@preact/signals";
import type { ChatChunk, ChatRequest, Engine } from "incipit";
import { type Span, SpanReader, textOf, typed } from "./spans.js";

/** The two parts of an assistant's message. */
export interface Passage {
  reasoning: Span[];
  answer: Span[];
}

/** Why a reply is over: the engine's cause, or the user's doing. */
export type Ending = NonNullable<ChatChunk["incipit"]>["stop_cause"] | "interrupted" | "chosen";

/** The speed of the latest reply, in tokens a second. */
export const speed = signal<number>();

/** One run of the model, from the start that it is given to wherever it ends. */
export class Reply {
  readonly passage;
  readonly ending = signal<Ending>();
  readonly usage = signal<ChatChunk["usage"]>();
  /** Whether the model has had its say, so that a failure should leave the reply in place. */
  hasBegun = false;

  constructor(
    readonly request: ChatRequest,
    readonly start: Passage,
    /** The opening text that the constraint does not govern. */
    public leadIn = "",
  ) {
    this.passage = signal(start);
  }

  get text(): string {
    return textOf(this.passage.value.answer);
  }

  async run(engine: Engine, signal: AbortSignal): Promise<void> {
    if (this.ending.value) return;
    const request = { ...this.request, stream: true as const, stream_options: { include_usage: true } };
    const reader = new SpanReader();
    const time = speedometer();
    let { reasoning, answer: opening } = this.start;

    for await (const chunk of await engine.chat.completions.create(request, { signal })) {
      const { delta, logprobs } = chunk.choices[0] ?? {};
      if (delta?.reasoning_content) {
        // Only now is it known that the prefix was the start of a thought.
        const thought = typed(textOf(opening).replace(/^\s*<think>\n?/, ""));
        reasoning = [...reasoning, ...thought, { text: delta.reasoning_content, author: "model" }];
        opening = [];
      }
      reader.read(delta?.content ?? "", logprobs?.content ?? []);
      batch(() => {
        this.passage.value = { reasoning, answer: [...opening, ...reader.spans] };
        if (delta?.content || delta?.reasoning_content) {
          this.hasBegun = true;
          time(logprobs?.content.length || 1);
        }
        this.#noteEnd(chunk);
      });
    }
  }

  /** Marks a reply that will get no more text. */
  settle(): void {
    this.ending.value ??= "interrupted";
  }

  #noteEnd({ usage, incipit }: ChatChunk): void {
    if (usage) this.usage.value = usage;
    if (incipit) this.ending.value = incipit.stop_cause;
    if (incipit?.constraint_scope === "continuation") this.leadIn = textOf(this.start.answer);
  }
}

/** Gives a function to call with each delta's tokens. The clock starts at the first, which leaves the prompt out. */
function speedometer(): (tokens: number) => void {
  let started: number | undefined;
  let total = 0;
  return (tokens) => {
    if (started !== undefined) total += tokens;
    started ??= performance.now();
    const seconds = (performance.now() - started) / 1000;
    // Over a shorter time, the figure would be mostly noise.
    if (seconds > 0.05) speed.value = total / seconds;
  };
}
