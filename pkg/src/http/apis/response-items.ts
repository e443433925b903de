// The output items of OpenAI's Responses API, and the events that tell how one is written.

import type { ChosenToken } from "../../wire.js";
import { randomId } from "../exchange.js";
import type { Block } from "./blocks.js";

/** An event's type, without `response.` in front, and its fields. */
export type ResponseEvent = [type: string, fields: object];

/** A text inside an item: the names of its events, the field that numbers it, and its own type. */
interface PartKind {
  events: string;
  textEvents: string;
  index: string;
  type: string;
}

const CONTENT = { events: "content_part", index: "content_index" };
const OUTPUT_TEXT: PartKind = { ...CONTENT, textEvents: "output_text", type: "output_text" };
const REASONING_TEXT: PartKind = { ...CONTENT, textEvents: "reasoning_text", type: "reasoning_text" };
const SUMMARY_TEXT: PartKind = {
  events: "reasoning_summary_part",
  index: "summary_index",
  textEvents: "reasoning_summary_text",
  type: "summary_text",
};

/** One block of a reply, as an item of `output`. */
export class OutputItem {
  readonly id: string;
  readonly #block: Block;
  readonly #position: number;
  readonly #parts: PartKind[];
  #status: "in_progress" | "completed" | "incomplete" = "in_progress";

  /** Some clients show only the summary of reasoning, so one that asks for it gets the whole reasoning there too. */
  constructor(block: Block, position: number, wantsSummary: boolean) {
    this.id = randomId({ reasoning: "rs", text: "msg", call: "fc" }[block.kind]);
    this.#block = block;
    this.#position = position;
    const reasoning = wantsSummary ? [REASONING_TEXT, SUMMARY_TEXT] : [REASONING_TEXT];
    this.#parts = { reasoning, text: [OUTPUT_TEXT], call: [] }[block.kind];
  }

  toJSON() {
    return this.#withParts(this.#parts);
  }

  *open(): Generator<ResponseEvent> {
    yield ["output_item.added", { output_index: this.#position, item: this.#withParts([]) }];
    for (const kind of this.#parts) yield [`${kind.events}.added`, { ...this.#place(kind), part: this.#part(kind) }];
  }

  *add(delta: string, logprobs: ChosenToken[]): Generator<ResponseEvent> {
    if (this.#block.kind === "call") yield ["function_call_arguments.delta", { ...this.#place(), delta }];
    for (const kind of this.#parts) {
      yield [`${kind.textEvents}.delta`, { ...this.#place(kind), delta, ...(kind === OUTPUT_TEXT && { logprobs }) }];
    }
  }

  *close(isCutOff: boolean): Generator<ResponseEvent> {
    this.#status = isCutOff ? "incomplete" : "completed";
    const { kind: blockKind, text, logprobs, call } = this.#block;
    if (blockKind === "call")
      yield ["function_call_arguments.done", { ...this.#place(), name: call.name, arguments: text }];
    for (const kind of this.#parts) {
      yield [`${kind.textEvents}.done`, { ...this.#place(kind), text, ...(kind === OUTPUT_TEXT && { logprobs }) }];
      yield [`${kind.events}.done`, { ...this.#place(kind), part: this.#part(kind) }];
    }
    yield ["output_item.done", { output_index: this.#position, item: this }];
  }

  #withParts(kinds: PartKind[]) {
    const { kind, text, call } = this.#block;
    const common = { id: this.id, status: this.#status };
    if (kind === "call")
      return { type: "function_call", ...common, call_id: call.id, name: call.name, arguments: text };
    const content = kinds.filter((kind) => kind !== SUMMARY_TEXT).map((kind) => this.#part(kind));
    if (kind === "text") return { type: "message", ...common, role: "assistant", content };
    return {
      type: "reasoning",
      ...common,
      content,
      summary: kinds.includes(SUMMARY_TEXT) ? [this.#part(SUMMARY_TEXT)] : [],
    };
  }

  #part(kind: PartKind) {
    const { text, logprobs } = this.#block;
    return { type: kind.type, text, ...(kind === OUTPUT_TEXT && { annotations: [], logprobs }) };
  }

  #place(kind?: PartKind) {
    return { item_id: this.id, output_index: this.#position, ...(kind && { [kind.index]: 0 }) };
  }
}
