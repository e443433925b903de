import { failure, IncipitError } from "../error.js";
import { isStream, type Served } from "../http/exchange.js";
import { findRoute, pathOf } from "../http/routes.js";
import type { Method } from "../protocol.js";
import { type Cost, costOf } from "./metrics.js";

export const shuttingDown = () =>
  failure(
    503,
    "shutting_down",
    "The server is stopping. Send the request to another, with the text so far as a prefix.",
  );

/** Watches what one HTTP request makes the engine do. */
export class Trace {
  cost: Cost | undefined;
  /** The engine's failure, which in mid-stream the response's status does not show. */
  error: IncipitError | undefined;
  readonly #request: Request;
  readonly #started = performance.now();

  constructor(request: Request) {
    this.#request = request;
  }

  /** The engine under the name `model`, with its replies passing through this trace. */
  watch(engine: Served, model: string): Served {
    const request = async (method: Method, json: string, signal: AbortSignal) => {
      const reply = await engine.request(method, json, signal).catch((error) => this.#fail(error));
      if (typeof reply !== "object" || reply === null) return reply;
      if (isStream<object>(reply)) return this.#watchStream(reply);
      this.cost = costOf(reply);
      return reply;
    };
    return { request, info: { model } };
  }

  /** A line of JSON. It holds nothing that the client chose freely: no text, header, query or base path. */
  logLine(status: number): string {
    const { cost } = this;
    return JSON.stringify({
      time: new Date().toISOString(),
      method: this.#request.method,
      route: findRoute(this.#request)?.[0] ?? /\/models(?=\/|$)/.exec(pathOf(this.#request))?.[0] ?? null,
      status,
      error: this.error?.code,
      ms: Math.round(performance.now() - this.#started),
      prompt_tokens: cost?.promptTokens,
      cached_tokens: cost?.cachedTokens,
      completion_tokens: cost?.completionTokens,
      first_token_ms: cost?.firstTokenMs && Math.round(cost.firstTokenMs),
    });
  }

  async *#watchStream(chunks: AsyncIterable<object>) {
    try {
      for await (const chunk of chunks) {
        this.cost ??= costOf(chunk);
        yield chunk;
      }
    } catch (error) {
      this.#fail(error);
    }
  }

  #fail(error: unknown): never {
    if (!(error instanceof IncipitError)) throw error;
    // The server disposes of its engine only to stop.
    this.error = error.code === "engine_disposed" ? shuttingDown() : error;
    throw this.error;
  }
}
