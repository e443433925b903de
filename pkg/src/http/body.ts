import { failure } from "../error.js";
import { MOST_BODY_BYTES } from "../serialize.js";

/**
 * A request's body. It stays text, since `JSON.parse` would round great numbers and reorder keys. One that is too large
 * is refused before it is in memory.
 */
export async function readBody(request: Request, signal: AbortSignal): Promise<string> {
  if (Number(request.headers.get("Content-Length")) > MOST_BODY_BYTES) throw tooLarge();
  let size = 0;
  const chunks: BlobPart[] = [];
  const collect = new WritableStream<Uint8Array<ArrayBuffer>>({
    write(chunk) {
      size += chunk.byteLength;
      if (size > MOST_BODY_BYTES) throw tooLarge();
      chunks.push(chunk);
    },
  });
  // Firefox has no `Request.body`.
  await (request.body ?? (await request.blob()).stream()).pipeTo(collect, { signal });
  return new Blob(chunks).text();
}

function tooLarge(): Error {
  const message = `The body is over the limit of ${MOST_BODY_BYTES / 2 ** 20} MiB. Send fewer or shorter messages.`;
  return failure(413, "limit_exceeded", message);
}
