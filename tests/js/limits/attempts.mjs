// Tries each limit at ten times its value on one engine, and prints what came of it as JSON.

import { createEngine } from "incipit";
import { BUSY_TEMPLATE, CASES, HELLO, TINY } from "./cases.ts";

const describe = (error) => ({ ...error, name: error.name, message: error.message });
const engine = await createEngine({ ...TINY, chatTemplate: BUSY_TEMPLATE });

const attempts = [];
for (const [name, { most, words, status, prepare }] of Object.entries(CASES)) {
  const send = prepare(10 * most);
  const refusal = await send(engine).then(() => "accepted", describe);
  const next = await engine.chat.completions.create(HELLO).then(({ usage }) => usage.completion_tokens, describe);
  attempts.push({ name, words, status, refusal, next });
}
console.log(JSON.stringify(attempts));
