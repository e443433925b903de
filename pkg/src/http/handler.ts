import { onAbort } from "../abort.js";
import { failure } from "../error.js";
import type { Method } from "../protocol.js";
import { readBody } from "./body.js";
import { errorResponse, eventStream } from "./responses.js";

/** What `Deno.serve` passes to a handler, where `fetch` takes its options. */
interface ConnectionInfo {
  remoteAddr: unknown;
}

/** A function that stands in for `fetch` in a client, and for a handler in a server. */
export type FetchHandler = (input: string | URL | Request, init?: RequestInit | ConnectionInfo) => Promise<Response>;

/** An engine, which checks each body itself. */
interface Served {
  request(method: Method, json: string, signal: AbortSignal): Promise<unknown>;
  readonly info: { model: string };
}

/** The status that servers log for a client that left before its answer. */
const CLIENT_CLOSED = 499;

/** OpenAI's HTTP API over an engine, under any base path. */
export function createFetchHandler(engine: Served): FetchHandler {
  const created = Math.floor(Date.now() / 1000);

  async function route(request: Request, signal: AbortSignal, isServer: boolean): Promise<Response> {
    const path = new URL(request.url).pathname.replace(/\/+$/, "");
    if (path.endsWith("/completions")) {
      if (request.method !== "POST") return wrongMethod(request, "POST");
      return complete(engine, path.endsWith("/chat/completions") ? "chat" : "text", request, signal, isServer);
    }

    const { model } = engine.info;
    const card = { id: model, object: "model", created, owned_by: "incipit" };
    const isCard = [model, encodeURIComponent(model)].some((id) => path.endsWith(`/models/${id}`));
    if (isCard || path.endsWith("/models")) {
      if (request.method !== "GET" && request.method !== "HEAD") return wrongMethod(request, "GET, HEAD");
      return Response.json(isCard ? card : { object: "list", data: [card] });
    }
    const message = `There is nothing at ${path || "/"}. The endpoints end in /chat/completions, /completions and /models.`;
    throw failure(404, "not_found", message);
  }

  return async (input, init) => {
    const isServer = init !== undefined && init !== null && "remoteAddr" in init;
    const options = isServer ? undefined : init;
    // Nothing is sent anywhere, so any base will do for a bare path.
    const target = input instanceof Request ? input : new URL(input, "http://localhost");
    // The caller's signal is kept out of the copy: in Node, a copy's stops following it once the copy is collected.
    const request = new Request(target, { ...options, signal: null });
    const signal = options?.signal ?? (input instanceof Request ? input : request).signal;
    try {
      signal.throwIfAborted();
      return await route(request, signal, isServer);
    } catch (error) {
      if (!signal.aborted) return errorResponse(error);
      // `fetch` rejects, but a server would log that as a fault.
      if (isServer) return new Response(null, { status: CLIENT_CLOSED });
      throw signal.reason;
    }
  };
}

async function complete(
  engine: Served,
  method: Method,
  request: Request,
  signal: AbortSignal,
  isServer: boolean,
): Promise<Response> {
  const body = await readBody(request, signal);
  const work = new AbortController();
  const onEnd = onAbort(signal, (reason) => work.abort(reason));
  try {
    const reply = (await engine.request(method, body, work.signal)) as object;
    if (Symbol.asyncIterator in reply) return eventStream(reply as AsyncIterable<unknown>, { work, onEnd, isServer });
    onEnd();
    return Response.json(reply);
  } catch (error) {
    onEnd();
    throw error;
  }
}

function wrongMethod({ method }: Request, allowed: string): Response {
  const error = failure(405, "method_not_allowed", `This endpoint does not take ${method}. Use ${allowed}.`);
  return errorResponse(error, { Allow: allowed });
}
