import { once } from "node:events";
import { createServer } from "node:http";
import { type AddressInfo, isIPv6 } from "node:net";
import { createRequestListener } from "@remix-run/node-fetch-server";
import { type Access, guard, type Handler } from "./guard.js";

export interface Server {
  /** The base URL to give to a client. */
  url: string;
  /** Stops listening, lets the requests in flight finish for a while, then cuts them off. */
  close(graceMs: number): Promise<void>;
}

/** Serves a handler over HTTP, to those whom the options allow. */
export async function listen(handler: Handler, options: Access & { port: number }): Promise<Server> {
  const { host, port } = options;
  const server = createServer(createRequestListener(guard(handler, options)));
  // A connection kept alive would otherwise hold a closing server open after its last answer.
  server.on("request", (_, response) => response.on("close", () => server.listening || server.closeIdleConnections()));
  try {
    await once(server.listen(port, host), "listening");
  } catch (cause) {
    const { code, message } = cause as NodeJS.ErrnoException;
    const reason = code === "EADDRINUSE" ? "it is in use" : message;
    throw new Error(`Cannot listen on ${host}, port ${port}: ${reason}. Choose another --port or --host.`, { cause });
  }

  return {
    url: `http://${isIPv6(host) ? `[${host}]` : host}:${(server.address() as AddressInfo).port}/v1`,
    async close(graceMs) {
      const timer = setTimeout(() => server.closeAllConnections(), graceMs);
      await new Promise((resolve) => server.close(resolve));
      clearTimeout(timer);
    },
  };
}
