// The replies of Anthropic's Messages API. `src/api/adapters/messages.rs` reads its requests.

import type { IncipitError } from "../../error.js";
import type { Method } from "../../protocol.js";
import { type FieldNames, renameFields } from "../errors.js";
import { formatEvent } from "../event-stream.js";
import { addField, type Exchange, isStream, type Route, randomId } from "../exchange.js";
import { type Block, type ChatReply, type Ending, stepsOf } from "./blocks.js";

const FIELD_NAMES: FieldNames = [
  [/^messages\[.*/, "messages"],
  [/^stop\b/, "stop_sequences"],
  [/^response_format\.json_schema/, "output_config.format"],
  [/^reasoning_effort/, "output_config.effort"],
  [/\.function\.parameters/, ".input_schema"],
  [/\.function\b/, ""],
];

const ERROR_TYPES: Record<number, string> = {
  401: "authentication_error",
  403: "permission_error",
  404: "not_found_error",
  413: "request_too_large",
  429: "rate_limit_error",
  503: "overloaded_error",
};

export const messages: Route = {
  async answer(exchange) {
    const chat = await exchange.call<string>("translate_messages", exchange.body);
    const reply = await callWithChat<ChatReply>(exchange, "chat", chat);
    return isStream(reply) ? events(reply, exchange, chat) : whole(reply, exchange.model);
  },
  errorBody,
};

export const countTokens: Route = {
  async answer(exchange) {
    const chat = await exchange.call<string>("translate_messages", exchange.body);
    return JSON.stringify({ input_tokens: await count(exchange, chat) });
  },
  errorBody,
};

function errorBody({ status, message, code, param }: IncipitError) {
  const type = ERROR_TYPES[status] ?? (status < 500 ? "invalid_request_error" : "api_error");
  return { type: "error", error: { type, message, code, param }, request_id: null };
}

function callWithChat<Reply>({ call }: Exchange, method: Method, chat: string): Promise<Reply> {
  return call<Reply>(method, chat).catch((error) => Promise.reject(renameFields(error, FIELD_NAMES)));
}

async function count(exchange: Exchange, chat: string): Promise<number> {
  return JSON.parse(await callWithChat(exchange, "tokenize", chat)).count;
}

async function whole(reply: ChatReply, model: string): Promise<string> {
  const blocks = [];
  let message = {};
  for await (const step of stepsOf(reply)) {
    if (step.type === "close") blocks.push(blockJson(step.block));
    if (step.type !== "end") continue;
    const { usage, incipit } = step.ending;
    message = { ...head(model), ...stopOf(step.ending), usage: usageOf(usage), incipit };
  }
  return addField(JSON.stringify(message), "content", `[${blocks.join(",")}]`);
}

async function* events(reply: ChatReply, exchange: Exchange, chat: string) {
  const event = (type: string, fields?: object) => formatEvent({ type, ...fields }, type);
  try {
    // How much of the prompt was cached is known only at the end, where `message_delta` corrects these counts.
    const usage = { ...NO_USAGE, input_tokens: await count(exchange, chat) };
    yield event("message_start", { message: { ...head(exchange.model), ...NO_STOP, content: [], usage } });
    let index = -1;
    for await (const step of stepsOf(reply)) {
      if (step.type === "open") {
        yield event("content_block_start", { index: ++index, content_block: JSON.parse(blockJson(step.block)) });
      } else if (step.type === "add") {
        yield event("content_block_delta", { index, delta: deltaOf(step.block, step.text) });
      } else if (step.type === "close") {
        yield event("content_block_stop", { index });
      } else {
        const { usage, incipit } = step.ending;
        yield event("message_delta", { delta: stopOf(step.ending), usage: usageOf(usage), incipit });
        yield event("message_stop");
      }
    }
  } catch (error) {
    yield event("error", errorBody(renameFields(error, FIELD_NAMES)));
  }
}

const head = (model: string) => ({ id: randomId("msg"), type: "message", role: "assistant", model, diagnostics: null });

function blockJson({ kind, text, call }: Block): string {
  if (kind === "reasoning") return JSON.stringify({ type: "thinking", thinking: text, signature: "" });
  // Anthropic's types need the field, and the AI SDK refuses a null in it.
  if (kind === "text") return JSON.stringify({ type: "text", text, citations: [] });
  const use = JSON.stringify({ type: "tool_use", ...call, caller: { type: "direct" } });
  return addField(use, "input", isJson(text) ? text : "{}");
}

/** The arguments of a call that was cut off are not. */
function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

function deltaOf({ kind }: Block, text: string) {
  if (kind === "reasoning") return { type: "thinking_delta", thinking: text };
  return kind === "text" ? { type: "text_delta", text } : { type: "input_json_delta", partial_json: text };
}

const NO_STOP = { stop_reason: null, stop_sequence: null, stop_details: null, container: null };

function stopOf({ reason, incipit }: Ending) {
  const stop_reason = {
    eos: reason === "tool_calls" ? "tool_use" : "end_turn",
    stop: incipit.stop_string === null ? "end_turn" : "stop_sequence",
    max_tokens: "max_tokens",
    context: "model_context_window_exceeded",
  }[incipit.stop_cause];
  return { ...NO_STOP, stop_reason, stop_sequence: incipit.stop_string };
}

const NO_USAGE = {
  input_tokens: 0,
  cache_read_input_tokens: 0,
  cache_creation_input_tokens: 0,
  output_tokens: 0,
  output_tokens_details: null,
  cache_creation: null,
  inference_geo: null,
  server_tool_use: null,
  service_tier: null,
  speed: null,
};

/** Anthropic's `input_tokens` leaves out those that were cached. */
function usageOf(usage: Ending["usage"]) {
  const { cached_tokens } = usage.prompt_tokens_details;
  return {
    ...NO_USAGE,
    input_tokens: usage.prompt_tokens - cached_tokens,
    cache_read_input_tokens: cached_tokens,
    output_tokens: usage.completion_tokens,
    output_tokens_details: { thinking_tokens: usage.completion_tokens_details.reasoning_tokens },
  };
}
