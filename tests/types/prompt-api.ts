// Checked by tsc, and never run: a program typed for Chrome's Prompt API compiles against `incipit/prompt-api`.

/// <reference types="dom-chromium-ai" />

import type { LanguageModelClass } from "../../pkg/src/prompt-api/index.js";

declare const ours: LanguageModelClass;

export const chromes: Pick<typeof LanguageModel, "create" | "availability" | "params"> = ours;
