// The functions that the model may call, and its calls of them.

import type { ChatChunk, ChatRequest, ChatTool, MessageToolCall } from "incipit";
import { FieldError, parseJson } from "./failure.js";
import type { Call, Settings } from "./schema.js";

type CallDelta = NonNullable<ChatChunk["choices"][number]["delta"]["tool_calls"]>[number];

/** Reads a function or a list of them, bare or wrapped as OpenAI's API wraps them. */
export function toolFields({ tools, toolChoice }: Settings, followsResults: boolean): Partial<ChatRequest> {
  if (toolChoice === "none") return {};
  const entries = [parseJson(tools, "tools", "The list of tools")].flat() as (ChatTool | null)[];
  const functions = entries.map((entry) => (entry?.function ?? entry) as ChatTool["function"]);
  if (functions.length === 0 || functions.some((definition) => typeof definition?.name !== "string")) {
    throw new FieldError("tools", 'Give at least one tool, and give each a "name".');
  }
  return {
    tools: functions.map((definition) => ({ type: "function", function: definition })),
    // A forced call after each result would never let the model answer.
    tool_choice: followsResults ? "auto" : toolChoice,
    // A small model that is forced to call tends to repeat the call until the limit.
    parallel_tool_calls: toolChoice === "required" ? false : undefined,
  };
}

export function toolCalls(calls: Call[]): MessageToolCall[] | undefined {
  if (calls.length === 0) return undefined;
  return calls.map(({ id, ...call }) => ({ id, type: "function", function: call }));
}

export function extendCalls(calls: Call[], deltas: CallDelta[]): Call[] {
  const extended = [...calls];
  for (const { index, id = "", function: added } of deltas) {
    const call = extended[index] ?? { id, name: "", arguments: "" };
    extended[index] = {
      id: call.id,
      name: call.name + (added.name ?? ""),
      arguments: call.arguments + added.arguments,
    };
  }
  return extended;
}
