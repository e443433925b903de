// Checked by Deno, and never run.

import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import type { Engine } from "incipit";
import OpenAI from "openai";

declare const engine: Engine;

engine.fetch satisfies typeof fetch;
Deno.serve(engine.fetch);
new OpenAI({ fetch: engine.fetch, apiKey: "none" });
createOpenAICompatible({ name: "incipit", baseURL: "http://incipit/v1", fetch: engine.fetch });
