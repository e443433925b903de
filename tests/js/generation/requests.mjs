/** A greedy request with one user message, a prefix if there is one, and further fields. */
export function ask(user, prefix, fields) {
  const messages = [{ role: "user", content: user }];
  if (prefix) messages.push({ role: "assistant", content: prefix, prefix: true });
  return { messages, temperature: 0, ...fields };
}

/** The first choice's logprobs entries. */
export const entriesOf = (reply) => reply.choices[0].logprobs.content;

/**
 * Whether two greedy runs with `top_logprobs` are equal: their logprobs are within 0.02, and their tokens are the same
 * up to the first step whose top two are within 0.04.
 */
export function areEqualRuns(one, other) {
  const [ours, theirs] = [entriesOf(one), entriesOf(other)];
  for (const [index, entry] of ours.entries()) {
    const [best, second] = entry.top_logprobs;
    if (best.logprob - second.logprob < 0.04) return true;
    const twin = theirs[index];
    if (String(twin?.bytes) !== String(entry.bytes) || Math.abs(twin.logprob - entry.logprob) > 0.02) return false;
  }
  return ours.length === theirs.length;
}

/** A seeded source of whole numbers below a bound. */
export function seeded(seed) {
  let state = seed;
  return (bound) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * bound);
  };
}
