import { createEngine } from "incipit";

const loading = createEngine({ model: "HuggingFaceTB/SmolLM2-135M-Instruct" });
const form = document.querySelector("form") as HTMLFormElement;
const output = document.querySelector("output") as HTMLOutputElement;

form.onsubmit = async (event) => {
  event.preventDefault();
  output.value = "…";
  const engine = await loading;
  const reply = await engine.chat.completions.create({
    messages: [
      { role: "user", content: form.question.value },
      { role: "assistant", content: form.start.value, prefix: true },
    ],
    echo: true,
    temperature: 0,
    max_tokens: 20,
  });
  output.value = reply.choices[0]?.message.content ?? "";
};
