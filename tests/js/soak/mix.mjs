// Seeded requests of every kind, and the ways in which a caller sends and abandons them.

import { setTimeout } from "node:timers/promises";
import { ask, gather } from "../generation/requests.mjs";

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
  { max_tokens: -1 },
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
export async function perform(engine, { kind, request, abortAfterMs, leaveAfterChunks }) {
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
