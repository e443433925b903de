// Extracts a record a few tokens at a time. JSON that was cut off goes back as the prefix, and the schema still holds.

import { createEngine } from "incipit";
import { z } from "zod";

const Person = z.object({ name: z.string(), age: z.int(), city: z.string() });
const text = "Maria Lopez is 34 years old and lives in Madrid.";

const engine = await createEngine({ model: "HuggingFaceTB/SmolLM2-135M-Instruct" });

let json = "";
for (let round = 0; round < 20; round++) {
  const { choices } = await engine.chat.completions.create({
    messages: [
      { role: "user", content: `${text}\n\nGive the name, age and city as JSON.` },
      { role: "assistant", content: json, prefix: true },
    ],
    response_format: { type: "json_schema", json_schema: { name: "person", schema: z.toJSONSchema(Person) } },
    echo: true,
    temperature: 0,
    max_tokens: 8,
  });
  json = choices[0]?.message.content ?? "";
  if (choices[0]?.finish_reason !== "length") break;
  console.log(`Cut off at ${JSON.stringify(json)}`);
}
console.log(Person.parse(JSON.parse(json)));
