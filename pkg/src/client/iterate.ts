let dropped: FinalizationRegistry<ReadableStreamDefaultReader> | undefined;

/**
 * Iterates over a stream, which Safari cannot do by itself. Leaving the iterator cancels the stream, and so does
 * dropping it. After an abort it throws, even if the rest of the stream had already arrived.
 */
export function iterate<T>(stream: ReadableStream<T>, signal: AbortSignal | undefined): AsyncIterableIterator<T> {
  const reader = stream.getReader();
  const iterator: AsyncIterableIterator<T> = {
    async next() {
      signal?.throwIfAborted();
      return (await reader.read()) as IteratorResult<T>;
    },
    async return() {
      await cancel(reader);
      return { done: true, value: undefined };
    },
    [Symbol.asyncIterator]() {
      return this;
    },
  };
  dropped ??= new FinalizationRegistry(cancelAfterReads);
  dropped.register(iterator, reader);
  return iterator;
}

/** A read that was asked for before the iterator was dropped still gets its chunk. */
async function cancelAfterReads(reader: ReadableStreamDefaultReader): Promise<void> {
  await reader.read().catch(() => {});
  await cancel(reader);
}

/** A caller who leaves has no use for the stream's failure. */
function cancel(reader: ReadableStreamDefaultReader): Promise<void> {
  return reader.cancel().catch(() => {});
}
