import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import send from "send";

/** The headers that make a page cross-origin isolated, so that the CPU backend can have threads. */
export const ISOLATION = {
  "Cross-Origin-Opener-Policy": "same-origin",
  "Cross-Origin-Embedder-Policy": "require-corp",
};

export interface StaticServer {
  /** The origin, with no slash at its end. */
  url: string;
  close(): void;
}

/**
 * Serves folders on loopback, with range requests. `mounts` maps URL paths that end in a slash to folders, and the
 * first that matches wins. Without a port, any free one is taken.
 */
export async function serve(
  mounts: Record<string, string>,
  { port = 0, headers = {} }: { port?: number; headers?: Record<string, string> } = {},
): Promise<StaticServer> {
  const server = createServer((request, response) => {
    const [path = "/"] = (request.url ?? "/").split("?");
    const [mount, root] = Object.entries(mounts).find(([mount]) => path.startsWith(mount)) ?? [];
    for (const [name, value] of Object.entries(headers)) response.setHeader(name, value);
    if (!mount) return response.writeHead(404).end();
    return (
      send(request, path.slice(mount.length - 1), { root })
        // `send`'s own error page would drop the headers.
        .on("error", (error) =>
          response.headersSent ? response.destroy() : response.writeHead(error.status, error.headers).end(),
        )
        .pipe(response)
    );
  });
  await once(server.listen(port, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    close: () => server.close().closeAllConnections(),
  };
}
