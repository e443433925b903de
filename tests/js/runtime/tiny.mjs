import { cp } from "node:fs/promises";
import { createEngine } from "incipit";
import { temporaryFolder } from "../support/folders.mjs";
import { fixture } from "../support/paths.mjs";

/** The tiny model on the CPU, disposed when the test ends. */
export async function tinyEngine(t, options) {
  const engine = await createEngine({ model: fixture("llama"), backend: "cpu", ...options });
  t.after(() => engine.dispose());
  return engine;
}

/** A greedy request for exactly this many tokens. */
export function tokens(count, fields) {
  const messages = [{ role: "user", content: "Hello" }];
  return { messages, temperature: 0, max_tokens: count, ignore_eos: true, ...fields };
}

/** A copy of the tiny model, to be damaged. */
export async function copyOfTiny(t) {
  const folder = await temporaryFolder(t);
  await cp(fixture("llama"), folder, { recursive: true });
  return folder;
}
