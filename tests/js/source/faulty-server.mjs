import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { gzipSync } from "node:zlib";

export const PAGE = "\n<!DOCTYPE html>\n<html><body>Welcome</body></html>";
export const LFS_POINTER = `version https://git-lfs.github.com/spec/v1\noid sha256:${"0".repeat(64)}\nsize 371448\n`;

export const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");

/** Bytes that differ by seed and never repeat, so that a misplaced range shows. */
export const noise = (size, seed = "") => createHash("shake128", { outputLength: size }).update(seed).digest();

/**
 * Serves `files` (by path) on loopback until the test ends. The result's `files` and `quirks` may be changed at any
 * time; `log` has each GET with the bytes sent for it.
 *
 * Quirks: `ignoreRange`, `noValidator`, `lastModified`, `etag`, `hideHeaders` (under CORS), `chunked`, `gzip`,
 * `mostPerRange`, `missing` (a status, or "page"), and `fault(request)`, which may return `status`, `headers` and `body`
 * for an answer of its own, or `cutAfter` or `stallAfter` in bytes.
 */
export async function faultyServer(t, files, quirks = {}) {
  const server = createServer((request, response) => answer(state, request, response));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const state = {
    url: `http://127.0.0.1:${server.address().port}`,
    files: { ...files },
    quirks: { ...quirks },
    log: [],
    sent: (name) => state.log.filter(({ path }) => path.endsWith(name)).reduce((sum, { sent }) => sum + sent, 0),
    stop() {
      server.close();
      server.closeAllConnections();
    },
  };
  t.after(state.stop);
  return state;
}

/** The same files under a folder. */
export function under(folder, files) {
  return Object.fromEntries(Object.entries(files).map(([name, bytes]) => [`${folder}/${name}`, bytes]));
}

function answer({ files, quirks, log }, { method, url, headers }, response) {
  response.setHeader("Access-Control-Allow-Origin", "*");
  response.setHeader("Access-Control-Allow-Headers", "Authorization, Range");
  if (!quirks.hideHeaders) response.setHeader("Access-Control-Expose-Headers", "*");
  if (method !== "GET") return response.writeHead(method === "OPTIONS" ? 204 : 405).end();

  const { pathname, search } = new URL(url, "http://server");
  const [, from, to] = (!quirks.ignoreRange && headers.range?.match(/(\d+)-(\d*)/)) || [];
  const request = { path: decodeURIComponent(pathname), url, search, headers, start: Number(from ?? 0), sent: 0 };
  log.push(request);
  const fault = quirks.fault?.(request) || {};
  if (fault.status) return response.writeHead(fault.status, fault.headers).end(fault.body);
  if (files[request.path] === undefined) {
    if (quirks.missing === "page") return response.writeHead(200, { "Content-Type": "text/html" }).end(PAGE);
    return response.writeHead(quirks.missing ?? 404).end();
  }

  const file = Buffer.isBuffer(files[request.path]) ? files[request.path] : Buffer.from(files[request.path]);
  if (quirks.lastModified) response.setHeader("Last-Modified", quirks.lastModified);
  else if (!quirks.noValidator) response.setHeader("ETag", quirks.etag ?? etagOf(file));
  let body = quirks.gzip ? gzipSync(file, { level: 1 }) : file;
  if (quirks.gzip) response.setHeader("Content-Encoding", "gzip");
  if (from !== undefined) {
    const { start } = request;
    if (start >= body.length) return response.writeHead(416).end();
    const end = Math.min(to ? Number(to) + 1 : Infinity, body.length, start + (quirks.mostPerRange ?? Infinity));
    response.statusCode = 206;
    response.setHeader("Content-Range", `bytes ${start}-${end - 1}/${body.length}`);
    body = body.subarray(start, end);
  }
  if (!quirks.chunked) response.setHeader("Content-Length", body.length);

  const part = body.subarray(0, fault.cutAfter ?? fault.stallAfter);
  request.sent = part.length;
  response.write(part);
  if (part.length === body.length) response.end();
  // Not at once: a client drops what it has not yet read when the connection breaks.
  else if (fault.cutAfter !== undefined) setTimeout(() => response.destroy(), 50);
}

const etags = new WeakMap();

function etagOf(file) {
  if (!etags.has(file)) etags.set(file, `"${sha256(file)}"`);
  return etags.get(file);
}
