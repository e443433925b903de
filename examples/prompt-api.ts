// A program written for Chrome's Prompt API. Only the first two lines know of Incipit.

import { createLanguageModel } from "incipit/prompt-api";

const LanguageModel = createLanguageModel({ model: "HuggingFaceTB/SmolLM2-135M-Instruct" });

const session = await LanguageModel.create({
  initialPrompts: [{ role: "system", content: "You answer questions of geography." }],
  samplingMode: "most-predictable",
});
const question = { role: "user", content: "What is the capital of France?" } as const;

const branch = await session.clone();
console.log(await branch.prompt([question], { responseConstraint: /^(London|Paris|Rome)$/ }));

const start = { role: "assistant", content: "The capital of France is Par", prefix: true } as const;
console.log(await session.prompt([question, start], { responseConstraint: /^[\w ]+\.$/ }));
