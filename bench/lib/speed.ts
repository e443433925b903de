// An engine's tokens a second. No two calls share a prompt, so nothing comes from the cache.

import type { Engine } from "incipit";
import { stepTime } from "./chat.js";
import { filler, STEADY, timed } from "./measure.js";

let calls = 0;

function complete(engine: Engine, promptTokens: number, max_tokens: number) {
  const prompt = `${calls++}${filler(promptTokens - 2, calls)}`;
  return engine.completions.create({ prompt, ...STEADY, token_healing: false, max_tokens });
}

export async function prefillSpeed(engine: Engine, tokens: number): Promise<number> {
  const [{ usage }, time] = await timed(() => complete(engine, tokens, 1));
  return (1000 * ((usage?.prompt_tokens ?? 0) - (usage?.prompt_tokens_details.cached_tokens ?? 0))) / time;
}

export async function decodeSpeed(engine: Engine, tokens: number): Promise<number> {
  return 1000 / stepTime(await complete(engine, 3, tokens + 1));
}
