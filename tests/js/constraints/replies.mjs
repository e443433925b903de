import assert from "node:assert/strict";
import { after } from "node:test";
import { createEngine } from "incipit";
import { fixture } from "../support/paths.mjs";

export const engine = await createEngine({ model: fixture("llama"), backend: "cpu" });
after(() => engine.dispose());

/** A random model seldom closes anything, so these tokens are made likelier. */
const logit_bias = {};
for (const prompt of ['"', ",", "]", "}", ")"]) {
  const { tokens } = await engine.render({ messages: [{ role: "assistant", content: prompt, prefix: true }] });
  logit_bias[tokens.at(-1)] = 4;
}

/** A reply at temperature 1. */
export function complete({ prefix, ...fields }) {
  const messages = [{ role: "user", content: "Go" }];
  return engine.chat.completions.create({
    messages,
    prefix,
    temperature: 1,
    seed: 1,
    max_tokens: 300,
    reasoning_effort: "none",
    logit_bias,
    ...fields,
  });
}

/** Checks that at least half of some seeded replies stop by themselves, and gives those to `validate`. */
export async function checkReplies(fields, validate, n = 6) {
  const { choices } = await complete({ n, ...fields });
  const stopped = choices.filter(({ finish_reason }) => finish_reason !== "length");
  assert.ok(stopped.length * 2 >= n, `Too few stopped: ${JSON.stringify(choices.map(({ message }) => message))}`);
  for (const { message } of stopped) assert.ok(validate(message.content, message), JSON.stringify(message));
}
