// A chat's reply as a series of blocks, which is how Anthropic's Messages and OpenAI's Responses both see one.

import type { ChatChunk, ChatCompletion, ChosenToken, FinishReason, Usage } from "../../wire.js";
import { isStream } from "../exchange.js";

export type ChatReply = ChatCompletion | AsyncIterable<ChatChunk>;

/** A stretch of reasoning, a stretch of the answer, or a call. */
export interface Block {
  kind: "reasoning" | "text" | "call";
  /** What it holds so far. For a call, that is the JSON of its arguments. */
  text: string;
  logprobs: ChosenToken[];
  /** The id and the function of a call. */
  call: { id: string; name: string };
}

export interface Ending {
  reason: FinishReason;
  usage: Usage;
  incipit: ChatCompletion["incipit"];
}

/** Each block opens, grows and closes before the next one opens. */
export type Step =
  | { type: "open"; block: Block }
  | { type: "add"; block: Block; text: string; logprobs: ChosenToken[] }
  | { type: "close"; block: Block; isCutOff: boolean }
  | { type: "end"; ending: Ending };

const NO_CALL = { id: "", name: "" };

/** The steps of a whole reply, or of a stream that ends with `usage`. */
export async function* stepsOf(reply: ChatReply): AsyncGenerator<Step> {
  let block: Block | undefined;
  let reason: FinishReason = "stop";

  function* add(kind: Block["kind"], text: string, logprobs: ChosenToken[] = [], newCall?: Block["call"]) {
    if (text === "" && logprobs.length === 0 && !newCall) return;
    if (block?.kind !== kind || newCall) {
      if (block) yield { type: "close", block, isCutOff: false } as const;
      block = { kind, text: "", logprobs: [], call: newCall ?? NO_CALL };
      yield { type: "open", block } as const;
    }
    block.text += text;
    for (const entry of logprobs) block.logprobs.push(entry);
    if (text !== "" || logprobs.length > 0) yield { type: "add", block, text, logprobs } as const;
  }

  for await (const { choices, usage, incipit } of isStream<ChatChunk>(reply) ? reply : [reply]) {
    const [choice] = choices;
    if (choice) {
      const { reasoning_content, content, tool_calls = [] } = "delta" in choice ? choice.delta : choice.message;
      // Within one chunk, the rest of an open call comes before any text that follows it.
      const [first] = tool_calls;
      const goesOn = first !== undefined && first.function.name === undefined;
      if (goesOn) yield* add("call", first.function.arguments);
      yield* add("reasoning", reasoning_content ?? "");
      yield* add("text", content ?? "", choice.logprobs?.content ?? []);
      for (const { id = "", function: called } of tool_calls.slice(goesOn ? 1 : 0)) {
        yield* add("call", called.arguments, [], { id, name: called.name ?? "" });
      }
      reason = choice.finish_reason ?? reason;
    }
    if (usage && incipit) {
      if (block) yield { type: "close", block, isCutOff: reason === "length" };
      yield { type: "end", ending: { reason, usage, incipit } };
    }
  }
}
