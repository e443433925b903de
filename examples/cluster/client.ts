// A client that outlives its server. When a stream breaks, it sends the text that it has as the start of the answer.

import OpenAI from "openai";

const client = new OpenAI({
  baseURL: process.env.INCIPIT_URL ?? "http://127.0.0.1:8000/v1",
  apiKey: process.env.INCIPIT_API_KEY,
});
const MOST_ATTEMPTS = 4;

async function* answer(conversationId: string, messages: OpenAI.ChatCompletionMessageParam[]) {
  let text = "";
  for (let attempt = 1; ; attempt++) {
    try {
      const stream = await client.chat.completions.create(
        { model: "any", messages: [...messages, { role: "assistant", content: text }], temperature: 0, stream: true },
        { headers: { "X-Conversation-Id": conversationId } },
      );
      for await (const { choices } of stream) {
        const piece = choices[0]?.delta.content ?? "";
        text += piece;
        yield piece;
        if (choices[0]?.finish_reason) return;
      }
      throw new Error("The stream ended before the answer did.");
    } catch (error) {
      const isOurMistake = error instanceof OpenAI.APIError && error.status < 500;
      if (isOurMistake || attempt === MOST_ATTEMPTS) throw error;
      console.error(`[resuming after ${text.length} characters]`);
    }
  }
}

const [question = "Why is the sky blue? Answer in one sentence.", conversationId = crypto.randomUUID()] =
  process.argv.slice(2);
for await (const piece of answer(conversationId, [{ role: "user", content: question }])) process.stdout.write(piece);
console.log();
