// The messages between a client, which owns the callers' promises, and a host, which owns a wasm instance.

import type { ErrorFields } from "./error.js";
import type { LoadOptions } from "./options.js";
import type { EngineInfo, ModelInspection, Progress } from "./types.js";

export type Endpoint = "chat" | "text" | "score";
/** Calls that do not run the model. Their reply is JSON text. `src/runtime/lookup.rs` answers them. */
const LOOKUPS = [
  "tokenize",
  "detokenize",
  "queue",
  "referenced_ids",
  "translate_messages",
  "translate_responses",
] as const;
export type Lookup = (typeof LOOKUPS)[number];
export type Method = Endpoint | Lookup | "clearContext" | "render" | "embeddings";

export const isLookup = (method: Method): method is Lookup => LOOKUPS.includes(method as Lookup);

/** What a host can do with a model in place of loading it. */
export type Task = "inspect" | "download";

export type Command =
  | { type: "load"; module: WebAssembly.Module; options: LoadOptions; task?: Task }
  | { type: "start"; id: number; method: Method; json: string }
  | { type: "pause"; id: number; paused: boolean }
  | { type: "abort"; id: number }
  | { type: "close" };

/** News of a request. A stream is announced before its outputs; any other reply is one output. */
export type RequestReport =
  | { type: "streaming"; id: number }
  | { type: "output"; id: number; value: unknown }
  | { type: "done"; id: number }
  | { type: "failed"; id: number; error: ErrorFields };

export type Report =
  | RequestReport
  | { type: "progress"; progress: Progress }
  | { type: "ready"; info: EngineInfo }
  /** A task is done. */
  | { type: "inspected"; inspection: ModelInspection }
  /** The host cannot go on, and waits to be closed. */
  | { type: "crashed"; error: ErrorFields }
  | { type: "closed" };

/** A client's end of the line to a host. */
export interface Link {
  send(command: Command): void;
  /** Frees the host and all that it holds. Never rejects. */
  close(): Promise<void>;
}
