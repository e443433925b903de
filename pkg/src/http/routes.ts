import { direct } from "./apis/completions.js";
import { countTokens, messages } from "./apis/messages.js";
import { responses } from "./apis/responses.js";
import { asIncipitError, errorBody } from "./errors.js";
import type { Route } from "./exchange.js";

/** What takes a POST, by the end of its path. The first that matches is used. */
export const ROUTES: Record<string, Route> = {
  "/chat/completions": direct("chat"),
  "/completions": direct("text"),
  "/chat/score": direct("score"),
  "/embeddings": direct("embeddings"),
  "/responses": responses,
  "/messages": messages,
  "/messages/count_tokens": countTokens,
  "/tokenize": { answer: ({ call, body }) => call("tokenize", body) },
  "/detokenize": { answer: ({ call, body }) => call("detokenize", body) },
};

export const pathOf = (request: Request): string => new URL(request.url).pathname.replace(/\/+$/, "");

/** The entry of `ROUTES` that a request is for. */
export function findRoute(request: Request): [end: string, route: Route] | undefined {
  const path = pathOf(request);
  return Object.entries(ROUTES).find(([end]) => path.endsWith(end));
}

/** A failure with its status, in the shape of the API that the request is for. */
export function errorResponse(request: Request, thrown: unknown, headers?: HeadersInit): Response {
  const error = asIncipitError(thrown);
  const bodyOf = findRoute(request)?.[1].errorBody ?? errorBody;
  return Response.json(bodyOf(error), { status: error.status, headers });
}
