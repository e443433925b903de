// Checked by tsc, and never run: requests typed with the openai package are accepted, and replies fit its types.

import type OpenAI from "openai";
import type { ChatChunk, ChatCompletion, ChatRequest, TextCompletion, TextRequest } from "../../pkg/src/wire.js";

type Fits<From extends To, To> = From;

export type Accepted = [
  Fits<OpenAI.ChatCompletionCreateParams, ChatRequest>,
  Fits<OpenAI.CompletionCreateParams, TextRequest>,
  Fits<{ messages: [OpenAI.ChatCompletionMessage, ChatCompletion["choices"][number]["message"]] }, ChatRequest>,
];

export type Returned = [
  Fits<ChatCompletion, OpenAI.ChatCompletion>,
  Fits<ChatChunk, OpenAI.ChatCompletionChunk>,
  Fits<TextCompletion, OpenAI.Completion>,
];

// @ts-expect-error A misspelt constraint is caught before it is sent.
export const misspelt: ChatRequest = { messages: [], guided_chioce: ["a"] };
