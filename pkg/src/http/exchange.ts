import type { IncipitError } from "../error.js";
import type { Method } from "../protocol.js";
import type { RecentItems } from "./recent-items.js";

/** An engine, which takes each body as text and checks it itself. */
export interface Served {
  request(method: Method, json: string, signal: AbortSignal): Promise<unknown>;
  readonly info: { model: string };
}

/** What a route answers from. */
export interface Exchange {
  body: string;
  /** The name that replies give the model. */
  model: string;
  recentItems: RecentItems;
  /** Calls the engine. The call ends when the client leaves. */
  call<Reply>(method: Method, json: string): Promise<Reply>;
}

/** JSON text, or server-sent events. Once the status has been sent, a failure can only be a last event. */
export type Answer = string | AsyncIterable<string>;

/** One path that takes a POST. */
export interface Route {
  answer(exchange: Exchange): Promise<Answer>;
  /** The body of a failure, if it is not OpenAI's. */
  errorBody?(error: IncipitError): object;
}

export const isStream = <T>(reply: object): reply is AsyncIterable<T> => Symbol.asyncIterator in reply;

/** Adds a field to the text of a JSON object that has others. Parsing the two would round their great numbers. */
export function addField(objectJson: string, name: string, valueJson: string): string {
  return `${objectJson.trimEnd().slice(0, -1)},"${name}":${valueJson}}`;
}

/** An id that cannot be guessed. `crypto.randomUUID` is missing in pages that are served over plain HTTP. */
export function randomId(prefix: string): string {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return `${prefix}_${Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("")}`;
}
