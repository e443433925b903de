import { failure } from "../error.js";
import { MOST_BODY_BYTES } from "../serialize.js";

/** The JSON in a request's body. One that is too large is refused before it is in memory. */
export async function readJson(request: Request, signal: AbortSignal): Promise<unknown> {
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

  try {
    return JSON.parse(await new Blob(chunks).text());
  } catch (cause) {
    const message = `The body is not JSON: ${(cause as Error).message}. Send the request as one JSON object.`;
    throw failure(400, "invalid_request", message, { cause });
  }
}

function tooLarge(): Error {
  const message = `The body is over the limit of ${MOST_BODY_BYTES / 2 ** 20} MiB. Send fewer or shorter messages.`;
  return failure(413, "limit_exceeded", message);
}
