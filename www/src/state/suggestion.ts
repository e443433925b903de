// The editor's ghost text.

import { signal } from "@preact/signals";
import { type Engine, IncipitError } from "incipit";
import { withModel } from "./model.js";

const MAX_TOKENS = 12;

/** The engine, if its model has turned out to have no tokens for filling in the middle. */
export const withoutInfill = signal<Engine>();

/** Calls `show` with the rest of the line as it grows. */
export function suggest(before: string, after: string, signal: AbortSignal, show: (text: string) => void) {
  async function stream(engine: Engine, suffix?: string): Promise<void> {
    const request = { prompt: before, suffix, max_tokens: MAX_TOKENS, temperature: 0, stop: ["\n"] };
    let text = "";
    for await (const chunk of await engine.completions.create(
      { ...request, truncation: "auto", stream: true },
      { signal },
    )) {
      text += chunk.choices[0]?.text ?? "";
      if (!signal.aborted) show(text);
    }
  }

  return withModel(signal, async ({ engine }) => {
    if (!after.trim() || withoutInfill.value === engine) return stream(engine);
    try {
      await stream(engine, after);
    } catch (error) {
      if (!(error instanceof IncipitError && error.param === "suffix")) throw error;
      withoutInfill.value = engine;
      await stream(engine);
    }
  });
}
