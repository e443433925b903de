// Compiled against the installed package, and never run.

import { createEngine, IncipitError, type Progress } from "incipit";
import type OpenAI from "openai";

declare const whole: OpenAI.ChatCompletionCreateParamsNonStreaming;
declare const streamed: OpenAI.ChatCompletionCreateParamsStreaming;
declare const either: OpenAI.ChatCompletionCreateParams;
declare const text: OpenAI.CompletionCreateParamsNonStreaming;

await using engine = await createEngine({ model: "owner/repo", onProgress: (progress) => progress satisfies Progress });
const { create } = engine.chat.completions;

(await create(whole)) satisfies OpenAI.ChatCompletion;
(await create(streamed)) satisfies AsyncIterable<OpenAI.ChatCompletionChunk>;
(await create(either)) satisfies OpenAI.ChatCompletion | AsyncIterable<OpenAI.ChatCompletionChunk>;
(await engine.completions.create(text)) satisfies OpenAI.Completion;
engine.fetch satisfies typeof fetch;

const reply = await create({ messages: [{ role: "assistant", content: "The", prefix: true }], token_healing: false });
await create({ messages: [reply.choices[0].message] });
(await engine.chat.score({ messages: whole.messages, candidates: ["a"] }))[0].probability satisfies number;
await engine.render(whole).catch((error) => error instanceof IncipitError && error.status.toFixed());

// @ts-expect-error: a misspelt field
await create({ messages: [], temprature: 0 });
// @ts-expect-error: a stream has no choices
(await create({ messages: [], stream: true })).choices;
