import { createHash, timingSafeEqual } from "node:crypto";
import { isIP } from "node:net";
import { failure } from "../error.js";
import { errorResponse } from "../http/responses.js";

export type Handler = (request: Request) => Promise<Response>;

/** Who may call the server. */
export interface Access {
  /** The address that it listens on. */
  host: string;
  apiKey: string | undefined;
  /** The origins of the web pages that may call it; `*` is any. */
  origins: string[];
}

/** Lets through only the requests that `access` allows, and answers CORS preflights. */
export function guard(handler: Handler, access: Access): Handler {
  return async (request) => {
    const origin = request.headers.get("Origin");
    const refusal = checkOrigin(origin, access) ?? checkHost(request, access);
    if (refusal) return refusal;

    const isPreflight = origin !== null && request.method === "OPTIONS";
    const response = isPreflight ? preflight(request) : (checkKey(request, access) ?? (await handler(request)));
    if (origin !== null) response.headers.set("Access-Control-Allow-Origin", origin);
    response.headers.append("Vary", "Origin");
    return response;
  };
}

export function isLoopback(host: string): boolean {
  return /^(localhost|::1|127(\.\d+){3})$/i.test(host);
}

/**
 * Leaving out the CORS headers is not enough: a browser sends a form or a `text/plain` POST without asking first. It
 * does name the page on every POST, though, and this server has no pages of its own.
 */
function checkOrigin(origin: string | null, { origins }: Access): Response | undefined {
  if (origin === null || origins.includes(origin) || origins.includes("*")) return undefined;
  return forbidden(`Pages of ${origin} may not call this server. To allow them, start it with --cors and that origin.`);
}

/** A page whose own name has been pointed at 127.0.0.1 (DNS rebinding) sends no `Origin` with a GET. It has no key. */
function checkHost(request: Request, { host, apiKey }: Access): Response | undefined {
  const { hostname } = new URL(request.url);
  const isOwnName = /(^|\.)localhost$/.test(hostname) || isIP(hostname.replace(/^\[|\]$/g, "")) !== 0;
  if (isOwnName || apiKey !== undefined || !isLoopback(host)) return undefined;
  return forbidden(`This server does not answer to ${hostname}. Call it as localhost, or start it with --api-key.`);
}

function checkKey(request: Request, { apiKey }: Access): Response | undefined {
  if (apiKey === undefined) return undefined;
  const given = request.headers.get("Authorization")?.match(/^Bearer +(.*)$/i)?.[1] ?? "";
  // Digests have one length, so the time taken tells nothing of the key's.
  const digest = (key: string) => createHash("sha256").update(key).digest();
  if (timingSafeEqual(digest(given), digest(apiKey))) return undefined;
  const error = failure(401, "invalid_api_key", 'The API key is missing or wrong. Send "Authorization: Bearer KEY".');
  return errorResponse(error, { "WWW-Authenticate": "Bearer" });
}

function preflight({ headers }: Request): Response {
  return new Response(null, {
    status: 204,
    headers: {
      "Access-Control-Allow-Methods": "GET, POST",
      "Access-Control-Allow-Headers": headers.get("Access-Control-Request-Headers") ?? "",
      "Access-Control-Allow-Private-Network": "true",
      "Access-Control-Max-Age": "600",
    },
  });
}

function forbidden(message: string): Response {
  return errorResponse(failure(403, "forbidden_origin", message));
}
