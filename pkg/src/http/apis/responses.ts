// The replies of OpenAI's Responses API. `src/api/adapters/responses.rs` reads its requests.

import { errorBody, type FieldNames, renameFields } from "../errors.js";
import { formatEvent } from "../event-stream.js";
import { addField, type Exchange, isStream, type Route, randomId } from "../exchange.js";
import { type ChatReply, type Ending, stepsOf } from "./blocks.js";
import { OutputItem, type ResponseEvent } from "./response-items.js";

const FIELD_NAMES: FieldNames = [
  [/^messages\b.*/, "input"],
  [/^max_tokens/, "max_output_tokens"],
  [/^response_format\.json_schema/, "text.format"],
  [/^reasoning_effort/, "reasoning.effort"],
  [/\.(function|allowed_tools)\b/g, ""],
];

/** The fields of a request that its reply repeats, with their defaults. */
const REPEATED = {
  instructions: null,
  max_output_tokens: null,
  metadata: {},
  parallel_tool_calls: true,
  previous_response_id: null,
  reasoning: { effort: null, summary: null },
  store: true,
  temperature: null,
  text: { format: { type: "text" } },
  tool_choice: "auto",
  tools: [],
  top_p: null,
  truncation: "disabled",
};

/** What is read of a request here. Only the engine checks it. */
interface Asked extends Record<string, unknown> {
  reasoning?: { summary?: unknown } | null;
}

export const responses: Route = {
  async answer(exchange) {
    const { body, call, recentItems } = exchange;
    // The engine reads the body first, and so refuses one that would take too long to parse here.
    const references: string[] = JSON.parse(await call<string>("referenced_ids", body));
    const asked = parseLeniently(body);
    const whole = references.length > 0 ? addField(body, "referenced_items", recentItems.find(references)) : body;
    const chat = await call<string>("translate_responses", whole);
    const reply = await call<ChatReply>("chat", chat).catch((error) =>
      Promise.reject(renameFields(error, FIELD_NAMES)),
    );

    const writer = new ResponseWriter(asked, exchange);
    if (isStream(reply)) return events(writer, reply);
    for await (const _ of writer.write(reply));
    return JSON.stringify(writer.response);
  },
};

function parseLeniently(body: string): Asked {
  try {
    return Object(JSON.parse(body));
  } catch {
    return {};
  }
}

async function* events(writer: ResponseWriter, reply: ChatReply) {
  let count = 0;
  const event = (type: string, fields: object) => formatEvent({ type, sequence_number: count++, ...fields }, type);
  try {
    for await (const [type, fields] of writer.write(reply)) yield event(`response.${type}`, fields);
  } catch (thrown) {
    const { error } = errorBody(renameFields(thrown, FIELD_NAMES));
    const { code, message, param } = error;
    // The specification has these fields at the top, but OpenAI's own client raises only what is under `error`.
    yield event("error", { code, message, param, error });
    const response = { ...writer.response, status: "failed", error: { code: "server_error", message } };
    yield event("response.failed", { response });
  }
}

/** Builds one response, and tells of each change to it. */
class ResponseWriter {
  response: object;
  readonly #output: OutputItem[] = [];
  readonly #asked: Asked;
  readonly #exchange: Exchange;

  constructor(asked: Asked, exchange: Exchange) {
    this.#asked = asked;
    this.#exchange = exchange;
    this.response = {
      id: randomId("resp"),
      object: "response",
      created_at: now(),
      model: exchange.model,
      status: "in_progress",
      error: null,
      incomplete_details: null,
      output: this.#output,
      ...Object.fromEntries(Object.entries(REPEATED).map(([name, fallback]) => [name, asked[name] ?? fallback])),
    };
  }

  async *write(reply: ChatReply): AsyncGenerator<ResponseEvent> {
    yield ["created", { response: this.response }];
    yield ["in_progress", { response: this.response }];
    for await (const step of stepsOf(reply)) {
      if (step.type === "open") {
        this.#output.push(new OutputItem(step.block, this.#output.length, Boolean(this.#asked.reasoning?.summary)));
      }
      const item = this.#output.at(-1);
      if (step.type === "end") yield this.#end(step.ending);
      else if (step.type === "open") yield* item?.open() ?? [];
      else if (step.type === "add") yield* item?.add(step.text, step.logprobs) ?? [];
      else yield* item?.close(step.isCutOff) ?? [];
    }
  }

  #end({ reason, usage, incipit }: Ending): ResponseEvent {
    if (this.#asked.store !== false) for (const item of this.#output) this.#exchange.recentItems.add(item);
    const status = reason === "length" ? "incomplete" : "completed";
    this.response = {
      ...this.response,
      status,
      completed_at: status === "completed" ? now() : null,
      incomplete_details: status === "completed" ? null : { reason: "max_output_tokens" },
      usage: {
        input_tokens: usage.prompt_tokens,
        input_tokens_details: { ...usage.prompt_tokens_details, cache_write_tokens: 0 },
        output_tokens: usage.completion_tokens,
        output_tokens_details: usage.completion_tokens_details,
        total_tokens: usage.total_tokens,
      },
      incipit,
    };
    return [status, { response: this.response }];
  }
}

const now = () => Math.floor(Date.now() / 1000);
