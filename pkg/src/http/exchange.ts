import { Baselines } from "../answers/baselines.js";
import type { IncipitError } from "../error.js";
import type { Extras, Method } from "../protocol.js";

/** An engine, which takes each body as text and checks it itself. */
export interface Served {
  request(method: Method, json: string, signal: AbortSignal | undefined, extras?: Extras): Promise<unknown>;
  readonly info: { model: string; contextLength: number };
}

/** What is kept from one request to the next, beside the engine's cache. Callers never share it. */
export class CallerMemory {
  readonly recentItems = new RecentItems();
  readonly baselines = new Baselines();

  clear(): void {
    this.recentItems.clear();
    this.baselines.clear();
  }
}

/** What a route answers from. */
export interface Exchange extends Pick<CallerMemory, "recentItems" | "baselines"> {
  body: string;
  /** The name that replies give the model. */
  model: string;
  /** Calls the engine. The call ends when the client leaves. */
  call<Reply>(method: Method, json: string, extras?: Extras): Promise<Reply>;
}

/** One path that takes a POST. */
export interface Route {
  /** Gives JSON text, or server-sent events. Once the status has been sent, a failure can only be a last event. */
  answer(exchange: Exchange): Promise<string | AsyncIterable<string>>;
  /** The body of a failure, if it is not OpenAI's. */
  errorBody?(error: IncipitError): object;
}

export const isStream = <T>(reply: unknown): reply is AsyncIterable<T> => Symbol.asyncIterator in Object(reply);

/** How much of the items' JSON is kept for one caller. */
const MAX_ITEM_CHARACTERS = 4 * 2 ** 20;

export interface StoredResponse {
  store?: boolean;
  output: { id: string }[];
}

/**
 * The output items of the latest replies of the Responses API, as JSON by their id. By default the AI SDK sends back
 * only the id of an earlier item, so it could not hold a conversation without them.
 */
export class RecentItems {
  readonly #items = new Map<string, string>();
  #size = 0;

  add({ store, output }: StoredResponse): void {
    for (const item of store === false ? [] : output) {
      const json = JSON.stringify(item);
      this.#items.set(item.id, json);
      this.#size += json.length;
    }
    for (const [id, oldest] of this.#items) {
      if (this.#size <= MAX_ITEM_CHARACTERS) break;
      this.#items.delete(id);
      this.#size -= oldest.length;
    }
  }

  /** The items whose ids a request's body holds, which then count as the latest. Only the engine parses the body. */
  namedIn(body: string): Record<string, string> {
    const found: Record<string, string> = {};
    for (const [, id = ""] of body.matchAll(/"id"\s*:\s*"(\w+)"/g)) {
      const json = this.#items.get(id);
      if (json === undefined) continue;
      this.#items.delete(id);
      this.#items.set(id, json);
      found[id] = json;
    }
    return found;
  }

  clear(): void {
    this.#items.clear();
    this.#size = 0;
  }
}
