// Seeded requests of every kind, the ways in which a caller sends and abandons them, and how they should end.

import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";
import { areEqualRuns, ask, essenceOf, gather, hasNearTie } from "../generation/requests.mjs";
import { assertFailure, assertLogprobsMatch } from "../support/expect.mjs";

const AT_ONCE = 16;

/** Each differs by a number, so that the cache of compiled constraints keeps turning over. */
const object = (number) => ({
  type: "object",
  properties: { [`is${number}`]: { type: "boolean" }, sky: { enum: ["sun", "rain"] } },
  required: [`is${number}`, "sky"],
  additionalProperties: false,
});
const tools = (number) => [{ type: "function", function: { name: "look", parameters: object(number) } }];

const SHAPES = [
  (number) => ({ guided_json: object(number) }),
  (number) => ({ guided_regex: `[a-z ]{2,9}${number}` }),
  (number) => ({ guided_choice: ["Yes", "Yes, but", `No. ${number}`] }),
  (number) => ({ guided_grammar: `root ::= "(" root ")" | [a-c]+ "${number}"` }),
  (number) => ({ tools: tools(number), tool_choice: "required", parallel_tool_calls: false, max_tokens: 50 }),
  (number) => ({ tools: tools(number) }),
];

const MALFORMED = [
  { temprature: 0 },
  { messages: [] },
  { messages: "Hi" },
  { max_tokens: -2 },
  { n: 1000 },
  { temperature: Number.NaN },
  { logit_bias: { 99999: 1 } },
  { guided_regex: "(ab" },
  { guided_choice: [] },
  { guided_json: { $ref: "#" } },
  { guided_grammar: "root ::= missing" },
  ask("Hi", "Sure! ", { guided_json: object(0) }),
  ask("Too long. ".repeat(500)),
];

/** A request, how it is sent, and whether and when it is abandoned. */
export function randomJob(random) {
  const pick = (options) => options[random(options.length)];
  const oneIn = (count) => random(count) === 0;
  const user = pick(["Hi. ", "The tide is out. ", "Zürich 東京 "]).repeat(1 + random(6));
  const prefix = pick(["", "", "The", "It is unbeli", "def f():\n    ", "<think>\nSo"]);
  const ending = { abortAfterMs: oneIn(8) ? pick([0, 1, 5, 30]) : undefined };

  if (oneIn(10)) return { kind: "malformed", request: { ...ask(user), stream: oneIn(2), ...pick(MALFORMED) } };
  if (oneIn(8)) {
    const candidates = ["a", " the tide", "vable."].slice(random(3));
    return { kind: "score", request: { messages: ask(user, prefix).messages, candidates }, ...ending };
  }
  const request = ask(user, prefix, {
    max_tokens: pick([1, 3, 8, 20]),
    logprobs: true,
    top_logprobs: 2,
    stream: oneIn(2),
    ...(oneIn(3) && { ...pick(SHAPES)(random(100)), constraint_scope: "continuation" }),
    ...(oneIn(4) && { stop: ["he", " a"] }),
    ...(oneIn(5) && { n: 2 + random(2) }),
    ...(oneIn(5) && { temperature: 1, top_p: 0.9, seed: random(1000) }),
    ...(oneIn(8) && { frequency_penalty: 0.5 }),
    ...(oneIn(4) && { thinking_token_budget: 3 }),
  });
  return { kind: "chat", request, ...ending, leaveAfterChunks: oneIn(8) ? 1 + random(4) : undefined };
}

/** Runs a job to its end, which is `{ reply }`, `{ error }` or `{ abandoned: true }`. */
async function perform(engine, { kind, request, abortAfterMs, leaveAfterChunks }) {
  const controller = new AbortController();
  const { signal } = controller;
  if (abortAfterMs !== undefined) setTimeout(abortAfterMs).then(() => controller.abort());
  try {
    if (kind === "score") return { reply: await engine.chat.score(request, { signal }) };
    const reply = await engine.chat.completions.create(request, { signal });
    if (!request.stream) return { reply };
    if (leaveAfterChunks === undefined) return { reply: await gather(reply) };
    for await (const _ of reply) if (--leaveAfterChunks === 0) break;
    return { abandoned: true };
  } catch (error) {
    return signal.aborted && error === signal.reason ? { abandoned: true } : { error };
  }
}

/** Performs the jobs in order, with `AT_ONCE` in flight, and gives their outcomes. */
export async function performAll(engine, jobs) {
  const outcomes = [];
  const waiting = jobs.entries();
  const caller = async () => {
    for (const [index, job] of waiting) outcomes[index] = await perform(engine, job);
  };
  await Promise.all(Array.from({ length: AT_ONCE }, caller));
  return outcomes;
}

/** Checks how a job ended, against an engine that runs it alone, and names that ending. */
export async function check(alone, { kind, request }, { reply, error, abandoned }) {
  if (kind === "malformed") return assertFailure(error, { status: 400 }) && "refused";
  assert.ifError(error);
  if (abandoned) return "abandoned";
  if (kind === "score") {
    const entries = reply.map(({ text, logprob }) => ({ token: text, logprob }));
    assertLogprobsMatch(entries, await alone.chat.score(request));
    return "scored";
  }
  assert.equal(reply.choices.filter((choice) => choice.finish_reason).length, request.n ?? 1);
  if (request.temperature > 0) return "sampled";

  const solo = await alone.chat.completions.create({ ...request, stream: false, n: 1 });
  for (const choice of reply.choices) {
    assert.ok(areEqualRuns(solo, { choices: [choice] }), "the runs are not equal");
    // Reasoning and tool calls have no logprobs to compare.
    if (!hasNearTie(solo)) assert.deepEqual(essenceOf(choice), essenceOf(solo.choices[0]));
  }
  return hasNearTie(solo) ? "equal up to a tie" : "equal";
}
