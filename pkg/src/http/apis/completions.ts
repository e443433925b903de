// OpenAI's Chat Completions and Completions, whose shapes are the engine's own.

import type { Endpoint } from "../../protocol.js";
import { asIncipitError, errorBody } from "../errors.js";
import { formatEvent } from "../event-stream.js";
import { isStream, type Route } from "../exchange.js";

/** A route whose replies need nothing but the model's name. */
export function direct(endpoint: Endpoint | "embeddings"): Route {
  return {
    async answer({ call, body, model }) {
      const reply = await call<object>(endpoint, body);
      return isStream<object>(reply) ? events(reply, model) : JSON.stringify(named(reply, model));
    },
  };
}

async function* events(chunks: AsyncIterable<object>, model: string) {
  try {
    for await (const chunk of chunks) yield formatEvent(named(chunk, model));
    yield "data: [DONE]\n\n";
  } catch (error) {
    yield formatEvent(errorBody(asIncipitError(error)));
  }
}

const named = (reply: object, model: string) => ("model" in reply ? { ...reply, model } : reply);
