// Checked by tsc, and never run: an error's code is a union, and the types of messages are exported.

import type { ChatMessage, IncipitError, ReplyMessage } from "../../pkg/src/index.js";

declare const error: IncipitError;
declare const reply: ReplyMessage;

export const isTooLong = error.code === "context_length_exceeded";
// @ts-expect-error A misspelt code is caught.
export const isMisspelt = error.code === "context_lenght_exceeded";
export const history: ChatMessage[] = [{ role: "user", content: "Hi" }, reply];
