// The routes whose answers are made of several of the engine's requests.

import { classify } from "../answers/classify.js";
import { extract } from "../answers/extract.js";
import type { Send } from "../answers/request.js";
import { systemOne } from "../answers/system-one.js";
import { failure } from "../error.js";
import { serialize } from "../serialize.js";
import type { Exchange, Route } from "./exchange.js";

/** The request has the type that the function asks for only in name: each function checks it. */
function composed<Request>(answer: (send: Send, request: Request, exchange: Exchange) => Promise<object>): Route {
  return {
    async answer(exchange) {
      const send: Send = (method, request) => exchange.call(method, serialize(request));
      return JSON.stringify(await answer(send, parse(exchange.body), exchange));
    },
  };
}

function parse<Request>(body: string): Request {
  try {
    return JSON.parse(body);
  } catch (cause) {
    throw failure(400, "invalid_request", `The body must be JSON. ${cause}`, { cause });
  }
}

export const classifyRoute = composed((send, request: never, { baselines }) => classify(send, baselines, request));

export const extractRoute = composed((send, request: never, { baselines }) => extract(send, baselines, request));

export const systemOneRoute = composed(async (send, request: never, { baselines, call, model }) => {
  const { answers, text } = await systemOne(send, baselines, request);
  const { count } = await call<{ count: number }>("tokenize", serialize({ prompt: text }));
  return { model, answers, usage: { input_tokens: count, output_tokens: 0 } };
});
