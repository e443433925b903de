// What the tests of the adapters share. The reference for an adapter's reply is the engine's own to the same chat.

import { after } from "node:test";
import { createEngine } from "incipit";
import { z } from "zod";
import { fixture } from "../support/paths.mjs";

/** A template that opens a think block unless thinking is off, and that shows earlier reasoning. */
const THINKING_TEMPLATE = `{% for m in messages %}<|im_start|>{{ m.role }}
{% if m.reasoning_content %}<think>
{{ m.reasoning_content }}
</think>

{% endif %}{{ m.content }}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% if enable_thinking %}<think>
{% endif %}{% endif %}`;

export async function startEngine(options) {
  const engine = await createEngine({ model: fixture("llama"), backend: "cpu", contextLength: 2048, ...options });
  after(() => engine.dispose());
  return engine;
}

export const startThinkingEngine = () => startEngine({ chatTemplate: THINKING_TEMPLATE });

/** Every call of `fetch` goes to the engine, so this name is never looked up. */
export const BASE = "http://incipit.invalid";

export const HELLO = [{ role: "user", content: "Hello" }];
export const Place = z.strictObject({ city: z.enum(["Oslo", "Paris"]) });
export const PLACE = z.toJSONSchema(Place);
export const CHAT_TOOLS = [{ type: "function", function: { name: "weather", parameters: PLACE } }];

/** The greedy reply of Chat Completions. */
export const reference = (engine, messages, fields) =>
  engine.chat.completions.create({ messages, temperature: 0, max_tokens: 12, ...fields });

export const referenceText = async (...args) => (await reference(...args)).choices[0].message.content;

/** A `fetch` that disposes of its engine once a stream has begun. */
export async function failingFetch() {
  const engine = await startEngine();
  return async (url, init) => {
    const body = JSON.stringify({ ...JSON.parse(init.body), ignore_eos: true });
    const response = await engine.fetch(url, { ...init, body });
    let events = 0;
    const transform = async (event, stream) => {
      stream.enqueue(event);
      if (++events === 6) await engine.dispose();
    };
    return new Response(response.body.pipeThrough(new TransformStream({ transform })), response);
  };
}
