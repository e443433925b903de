// Cuts the model's own greedy answers at random characters, and asks it to go on.

import { type ChatCompletion, createEngine } from "incipit";
import { ensureModel } from "../scripts/lib/model.js";
import { ask, contentOf, forgetLogits, stepTime } from "./lib/chat.js";
import { mean, STEADY, seeded } from "./lib/measure.js";
import { printTable, share } from "./lib/report.js";

const CUTS = 500;
/** One cut in so many is timed, which needs a cache without logits. */
const TIMED = 10;
const QUESTIONS = {
  prose: ["Explain why the sky is blue.", "Tell me about the history of the bicycle.", "How do bees make honey?"],
  code: [
    "Write a Python function that checks whether a number is prime.",
    "Write a JavaScript function that reverses an array.",
  ],
  JSON: ["Write a JSON object that describes a book.", "Give me JSON for a person with a name, an age and an address."],
  accented: [
    "Écris une phrase en français sur le café et la fenêtre.",
    "Escribe en español sobre la música y el corazón.",
    "Who was Antonín Dvořák?",
  ],
};

export async function run(): Promise<void> {
  const engine = await createEngine({ model: await ensureModel(), backend: "cpu" });
  const { create } = engine.chat.completions;
  const random = seeded(1);
  const kinds = Object.entries(QUESTIONS);
  const cutsOfEach = CUTS / kinds.flatMap(([, questions]) => questions).length;

  const rows: [string, number, number, number][] = [];
  const extraTimes: number[] = [];
  const stepTimes: number[] = [];
  for (const [kind, questions] of kinds) {
    let [healed, unhealed] = [0, 0];
    for (const question of questions) {
      const answer = [...contentOf(await create(ask(question, "", { max_tokens: 80 })))];
      await forgetLogits(engine);
      stepTimes.push(stepTime(await create(ask(question, "", { ...STEADY, max_tokens: 40 }))));
      for (let cut = 0; cut < cutsOfEach; cut++) {
        const at = 1 + random(answer.length - 1);
        const [prefix, rest] = [answer.slice(0, at).join(""), answer.slice(at).join("")];
        const isTimed = cut % TIMED === 0;
        // Two tokens, so that a first one that is part of a character shows.
        const first = async (token_healing: boolean) => {
          if (isTimed) await forgetLogits(engine);
          return create(ask(question, prefix, { token_healing, max_tokens: 2, logprobs: true }));
        };
        const [withHealing, without] = [await first(true), await first(false)];
        healed += Number(agrees(withHealing, rest));
        unhealed += Number(agrees(without, rest));
        if (isTimed) extraTimes.push(withHealing.incipit.prefill_ms - without.incipit.prefill_ms);
      }
    }
    rows.push([kind, healed, unhealed, questions.length * cutsOfEach]);
  }
  await engine.dispose();

  const total = (column: 1 | 2) => rows.reduce((sum, row) => sum + row[column], 0);
  rows.push(["all", total(1), total(2), CUTS]);
  printTable("The first new token agrees with the uncut answer", [
    ["Text", "By default", "token_healing: false"],
    ...rows.map(([kind, healed, unhealed, cuts]) => [kind, share(healed, cuts), share(unhealed, cuts)]),
  ]);
  printTable("What healing adds to the time to the first token", [
    ["Mean, ms", "A decode step, ms", "In steps"],
    [mean(extraTimes), mean(stepTimes), mean(extraTimes) / mean(stepTimes)],
  ]);
}

/** Whether the first token's bytes are how the answer went on. The answer's last token may itself have been cut off. */
function agrees(reply: ChatCompletion, rest: string): boolean {
  const token = Buffer.from(reply.choices[0]?.logprobs?.content?.[0]?.bytes ?? []);
  const expected = Buffer.from(rest);
  const length = Math.min(token.length, expected.length);
  return length > 0 && token.subarray(0, length).equals(expected.subarray(0, length));
}
