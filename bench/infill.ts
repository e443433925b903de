// Moves the cursor into the model's own fill-in-the-middle completions, and types into a document that is too long.

import { createEngine, type Engine } from "incipit";
import { ensureGranite } from "../scripts/lib/model.js";
import { seeded } from "./lib/measure.js";
import { printTable, share } from "./lib/report.js";

const CURSORS = 200;
const KEYSTROKES = 50;
const CONTEXT = 512;

/** `§` is the cursor. */
const DOCUMENTS = [
  "def is_prime(number):\n§\n    return True\n",
  "function reverseWords(sentence) {\n§\n}\n",
  "import json\n\ndef load_settings(path):\n§\n    return settings\n",
  "fn largest(values: &[i32]) -> i32 {\n§\n    best\n}\n",
  "-- The ten customers who spent most\nSELECT§\nLIMIT 10;\n",
  '<form action="/login">\n§\n</form>\n',
  "interface Invoice {\n§\n}\n",
  "class Stack:\n    def __init__(self):\n§\n    def pop(self):\n        return self.items.pop()\n",
  "# Installation\n\nTo install§\n\n# Usage\n",
  ".button:hover {\n§\n}\n",
];

export async function run(): Promise<void> {
  const model = await ensureGranite();
  const engine = await createEngine({ model, backend: "cpu", quantize: "q8_0", contextLength: CONTEXT });
  printTable("The completion goes on as it did before the cursor moved into it", [
    ["By default", "token_healing: false"],
    [share(await agreements(engine, true), CURSORS), share(await agreements(engine, false), CURSORS)],
  ]);
  printTable(`Typing ${KEYSTROKES} characters into a document longer than the context`, [
    ["Times that the prompt ran again", "Median tokens run by the other keystrokes"],
    await typing(engine),
  ]);
  await engine.dispose();
}

/** Each setting is compared with its own completions, over the next few tokens. */
async function agreements(engine: Engine, token_healing: boolean): Promise<number> {
  const random = seeded(1);
  let agreed = 0;
  for (const document of DOCUMENTS) {
    const [before = "", suffix] = document.split("§");
    const complete = async (typed: string, max_tokens: number) => {
      const request = { prompt: before + typed, suffix, token_healing, max_tokens, temperature: 0 };
      return (await engine.completions.create(request)).choices[0]?.text ?? "";
    };
    const whole = await complete("", 24);
    for (let cursor = 0; cursor < CURSORS / DOCUMENTS.length; cursor++) {
      const at = 1 + random(whole.length - 1);
      const [found, expected] = [await complete(whole.slice(0, at), 3), whole.slice(at)];
      agreed += Number(found !== "" && (expected.startsWith(found) || found.startsWith(expected)));
    }
  }
  return agreed;
}

async function typing(engine: Engine): Promise<number[]> {
  const lines = Array.from({ length: 200 }, (_, index) => `const value${index} = compute(${index}, "item");\n`);
  const typed = "export const total = values.reduce((a, b) => a + b);";
  const runs: number[] = [];
  for (let length = 0; length <= KEYSTROKES; length++) {
    const prompt = lines.join("") + typed.slice(0, length);
    const { usage } = await engine.completions.create({
      prompt,
      suffix: "\nmain();\n",
      truncation: "auto",
      max_tokens: 1,
    });
    if (length > 0 && usage) runs.push(usage.prompt_tokens - (usage.prompt_tokens_details?.cached_tokens ?? 0));
  }
  const short = runs.filter((tokens) => tokens <= 16).sort((a, b) => a - b);
  return [runs.length - short.length, short[short.length >> 1] ?? 0];
}
