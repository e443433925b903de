// How tokens are drawn, and what is scored.

import { signal } from "@preact/signals";
import type { ChatRequest } from "incipit";

const ALTERNATIVES = 6;

export const temperature = signal(0);
export const maxTokens = signal<number | undefined>(256);
export const stopString = signal("");
export const healing = signal(true);
/** One a line. */
export const candidates = signal("positive\nneutral\nnegative");

export function sampling(): Omit<ChatRequest, "messages"> {
  return {
    temperature: temperature.value,
    max_tokens: maxTokens.value,
    stop: stopString.value ? [stopString.value] : undefined,
    logprobs: true,
    top_logprobs: ALTERNATIVES,
    truncation: "auto",
  };
}
