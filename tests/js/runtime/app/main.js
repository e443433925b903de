import { createEngine } from "incipit";

createEngine({ model: "/model/" })
  .then((engine) => engine.completions.create({ prompt: "Hi", max_tokens: 3, ignore_eos: true }))
  .then(({ usage }) => `${usage.completion_tokens} tokens`, String)
  .then((text) => document.querySelector("output").append(text));
