// A tool loop in Vercel's AI SDK, in which each step starts with words of ours.

import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { generateText, Output, stepCountIs, tool } from "ai";
import { createEngine } from "incipit";
import { z } from "zod";

const engine = await createEngine({ model: "HuggingFaceTB/SmolLM2-135M-Instruct" });
const incipit = createOpenAICompatible({
  name: "incipit",
  baseURL: "http://incipit/v1",
  fetch: engine.fetch,
  // Without this, the SDK drops the schema of `output`.
  supportsStructuredOutputs: true,
});

/** With `echo`, the SDK sees the whole message, prefix included. */
const startWith = (prefix: string) => ({ incipit: { prefix, echo: true, parallel_tool_calls: false } });

const { steps, output } = await generateText({
  model: incipit(engine.info.model),
  prompt: "What is the weather in Oslo?",
  tools: {
    get_weather: tool({
      description: "The weather in a city.",
      inputSchema: z.object({ city: z.string() }),
      execute: ({ city }) => `Snow in ${city}.`,
    }),
  },
  output: Output.object({ schema: z.object({ city: z.string(), sky: z.enum(["Sun", "Rain", "Snow"]) }) }),
  prepareStep: ({ stepNumber }) =>
    stepNumber === 0
      ? { toolChoice: "required", providerOptions: startWith("Let me look that up.") }
      : { toolChoice: "none", providerOptions: startWith('{"city": "') },
  stopWhen: stepCountIs(2),
  temperature: 0,
});
console.log(steps[0]?.text, steps[0]?.toolResults[0]?.output);
console.log(output);
