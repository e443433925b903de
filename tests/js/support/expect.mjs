import assert from "node:assert/strict";

/** Checks an `IncipitError`, or its fields once they have crossed from another runtime. `message` is a pattern. */
export function assertFailure(error, { message = /./, ...fields }) {
  const seen = Object.fromEntries(["name", ...Object.keys(fields)].map((key) => [key, error?.[key]]));
  assert.deepEqual(
    seen,
    { name: "IncipitError", ...fields },
    `Not the expected failure: ${JSON.stringify(seen)} ${error?.message}`,
  );
  assert.match(error.message, message);
  return true;
}

/** Checks that a promise rejects with such an error. */
export function assertFails(promise, expected) {
  return assert.rejects(promise, (error) => assertFailure(error, expected));
}

/** Checks `{ token, logprob }` entries against a reference's `{ text, logprob }`, to within 0.02. */
export function assertLogprobsMatch(actual, reference) {
  for (const { text, logprob } of reference) {
    // The reference cannot spell a token that is part of a character.
    const isMatch = (entry) =>
      (entry.token === text || text.includes("\ufffd")) && Math.abs(entry.logprob - logprob) <= 0.02;
    assert.ok(actual.some(isMatch), `${JSON.stringify(text)} at ${logprob} is not in ${JSON.stringify(actual)}`);
  }
}

/** Every item of an async iterable. */
export async function collect(iterable) {
  const items = [];
  for await (const item of iterable) items.push(item);
  return items;
}

/** The text of a chat stream's first choice. */
export const contentOf = (chunks) => chunks.map((chunk) => chunk.choices[0]?.delta.content ?? "").join("");
