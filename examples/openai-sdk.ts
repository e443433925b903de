// OpenAI's own client, with the engine in place of the network.

import { createEngine } from "incipit";
import OpenAI from "openai";

const engine = await createEngine({ model: "HuggingFaceTB/SmolLM2-135M-Instruct" });
const client = new OpenAI({ fetch: engine.fetch, apiKey: "none", dangerouslyAllowBrowser: true });

const reply = await client.chat.completions.create({
  model: engine.info.model,
  messages: [
    { role: "user", content: "Write a Python function that reverses a string." },
    // A last message of the assistant's is continued, so the client's types need no new field.
    { role: "assistant", content: "def reverse_string(s):\n    " },
  ],
  stop: ["\n"],
  temperature: 0,
});
console.log(reply.choices[0]?.message.content);
