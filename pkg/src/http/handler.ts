import { onAbort } from "../abort.js";
import { failure } from "../error.js";
import { readJson } from "./body.js";
import { errorResponse, eventStream } from "./responses.js";

/** What `Deno.serve` passes to a handler, where `fetch` takes its options. */
interface ConnectionInfo {
  remoteAddr: unknown;
}

/** A function that stands in for `fetch` in a client, and for a handler in a server. */
export type FetchHandler = (input: string | URL | Request, init?: RequestInit | ConnectionInfo) => Promise<Response>;

/** An endpoint of the engine. It checks the request itself, so any JSON may be passed. */
interface Endpoint {
  create(request: never, options: { signal: AbortSignal }): Promise<object>;
}

interface Served {
  chat: { completions: Endpoint };
  completions: Endpoint;
  info: { model: string };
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
      const endpoint = path.endsWith("/chat/completions") ? engine.chat.completions : engine.completions;
      return complete(endpoint, request, signal, isServer);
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
  endpoint: Endpoint,
  request: Request,
  signal: AbortSignal,
  isServer: boolean,
): Promise<Response> {
  const body = await readJson(request, signal);
  const work = new AbortController();
  const onEnd = onAbort(signal, (reason) => work.abort(reason));
  try {
    const reply = await endpoint.create(body as never, { signal: work.signal });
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
