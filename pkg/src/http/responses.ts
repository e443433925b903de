import { onAbort } from "../abort.js";
import { failure, IncipitError } from "../error.js";

/** OpenAI's error body, with the failure's status. */
export function errorResponse(error: unknown, headers?: HeadersInit): Response {
  const known = asIncipitError(error);
  return Response.json(errorBody(known), { status: known.status, headers });
}

/**
 * Chunks as server-sent events. One is taken only when the reader wants one, so a slow client holds back its own
 * reply. `work` is aborted when the reader leaves. Aborting it fails the body, or in a server, which would log that as
 * a fault, ends it.
 */
export function eventStream(
  chunks: AsyncIterable<unknown>,
  { work, onEnd, isServer }: { work: AbortController; onEnd: () => void; isServer: boolean },
): Response {
  const iterator = chunks[Symbol.asyncIterator]();
  const encoder = new TextEncoder();
  let cancelled = false;
  const body = new ReadableStream<Uint8Array>(
    {
      start(stream) {
        onAbort(work.signal, (reason) => {
          if (isServer && !cancelled) stream.close();
          else stream.error(reason);
          iterator.return?.().catch(() => {});
          onEnd();
        });
      },
      async pull(stream) {
        const { data, isLast } = await nextEvent(iterator);
        if (work.signal.aborted) return;
        stream.enqueue(encoder.encode(`data: ${data}\n\n`));
        if (!isLast) return;
        stream.close();
        onEnd();
      },
      cancel(reason) {
        cancelled = true;
        work.abort(reason);
      },
    },
    { highWaterMark: 0 },
  );
  // The last header stops nginx from gathering the events into one late answer.
  const headers = { "Content-Type": "text/event-stream", "Cache-Control": "no-cache", "X-Accel-Buffering": "no" };
  return new Response(body, { headers });
}

async function nextEvent(chunks: AsyncIterator<unknown>): Promise<{ data: string; isLast: boolean }> {
  try {
    const { done, value } = await chunks.next();
    return done ? { data: "[DONE]", isLast: true } : { data: JSON.stringify(value), isLast: false };
  } catch (error) {
    // The status has been sent, so the failure goes as an event, which OpenAI's clients raise.
    return { data: JSON.stringify(errorBody(asIncipitError(error))), isLast: true };
  }
}

function errorBody({ message, type, param, code }: IncipitError) {
  return { error: { message, type, param, code } };
}

function asIncipitError(error: unknown): IncipitError {
  return error instanceof IncipitError ? error : failure(500, "internal", `The request failed: ${error}`);
}
