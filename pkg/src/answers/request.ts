// What `classify` and `extract` have in common: their input, and the engine's requests that they are made of.

import { failure, IncipitError } from "../error.js";
import { type Rule, string } from "../options.js";
import type { ChatMessage, ChatRequest, ContentPart, Score, ScoreRequest } from "../wire.js";
import type { Input } from "./types.js";

/** Sends one request to the engine. It ends when the caller aborts. */
export type Send = <Reply>(method: "chat" | "score", request: ChatRequest | ScoreRequest) => Promise<Reply>;

export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

const isPart = (part: unknown) =>
  isRecord(part) && typeof part.type === "string" && (part.type !== "text" || typeof part.text === "string");

export const isInput = (value: unknown) => typeof value === "string" || (Array.isArray(value) && value.every(isPart));

export const COMMON_RULES = {
  input: { expected: "a string or a list of content parts", accepts: isInput, required: true },
  instructions: string,
  cache_salt: string,
  model: string,
} satisfies Record<string, Rule>;

/**
 * Gives every request the caller's salt, and turns reasoning off, since each reads an answer straight after its prefix.
 * A prompt that is too long is blamed on `input`, since the caller knows nothing of the messages.
 */
export function withDefaults(send: Send, cache_salt: string | null | undefined): Send {
  return async (method, request) => {
    try {
      return await send(method, { ...request, reasoning_effort: "none", ...(cache_salt && { cache_salt }) });
    } catch (error) {
      if (!isContextFull(error)) throw error;
      const [cause] = error.message.split(". ");
      const message = `${cause}. Shorten \`input\`, or load the model with a greater \`contextLength\`.`;
      throw failure(error.status, error.code, message, { param: "input" });
    }
  };
}

export function isContextFull(error: unknown): error is IncipitError {
  return error instanceof IncipitError && error.code === "context_length_exceeded";
}

/**
 * The log-probability of each candidate of each request. The requests take turns, so that many calls at once do not fill
 * the engine's queue.
 */
export async function logprobsOf(send: Send, requests: ScoreRequest[]): Promise<number[][]> {
  const logprobs: number[][] = [];
  for (const request of requests) logprobs.push((await send<Score[]>("score", request)).map(({ logprob }) => logprob));
  return logprobs;
}

/** A user's message with text on both sides of the input. */
export function userMessage(before: string, input: Input, after = ""): ChatMessage {
  if (typeof input === "string") return { role: "user", content: before + input + after };
  const text = (text: string): ContentPart[] => (text ? [{ type: "text", text }] : []);
  return { role: "user", content: [...text(before), ...input, ...text(after)] };
}

/** An example in a prompt: what the user says, and the answer. */
export const exchange = (content: string, answer: string): ChatMessage[] => [
  { role: "user", content },
  { role: "assistant", content: answer },
];

/** Names such as `lost_card` and `lostCard` as a model reads them best. They stay as they are if two would be the same. */
export function inPlainWords(names: string[]): string[] {
  const plain = names.map((name) =>
    /^[a-z]{2,}([A-Z][a-z]+)+$/.test(name)
      ? name.replace(/[A-Z]/g, " $&").toLowerCase()
      : name.replace(/(?<=[^_])_(?=[^_])/g, " "),
  );
  return new Set(plain).size === names.length ? plain : names;
}

/** The mark that ends a candidate costs a token, and is needed only to keep one apart from a longer one. */
export function keptApart(texts: string[], mark: string): string[] {
  return texts.map((text) => (texts.some((other) => other !== text && other.startsWith(text)) ? text + mark : text));
}

export function isAllText(input: Input): boolean {
  return typeof input === "string" || input.every(({ type }) => type === "text");
}

export function textOf(input: Input): string {
  return typeof input === "string" ? input : input.map(({ text }) => text ?? "").join("");
}

export function softmax(scores: number[]): number[] {
  const greatest = Math.max(...scores);
  const weights = scores.map((score) => Math.exp(score - greatest));
  const total = sum(weights);
  return weights.map((weight) => weight / total);
}

export const sum = (values: number[]): number => values.reduce((total, value) => total + value, 0);

export const mean = (values: number[]): number => sum(values) / values.length;

export const clamp = (value: number, limit: number): number => Math.max(-limit, Math.min(limit, value));

export const indexOfGreatest = (values: number[]): number => values.indexOf(Math.max(...values));
