// The AI SDK's `useChat` with no server: its agent runs in the page, and calls the engine through `engine.fetch`.

import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { useChat } from "@ai-sdk/react";
import { DirectChatTransport, ToolLoopAgent } from "ai";
import type { Engine } from "incipit";
import { useState } from "react";

function transportTo(engine: Engine) {
  const incipit = createOpenAICompatible({ name: "incipit", baseURL: "http://incipit/v1", fetch: engine.fetch });
  const agent = new ToolLoopAgent({
    model: incipit(engine.info.model),
    temperature: 0,
    // A long chat then forgets its oldest turns, where it would otherwise fail.
    providerOptions: { incipit: { truncation: "auto" } },
  });
  return new DirectChatTransport({ agent });
}

export function Chat({ engine }: { engine: Engine }) {
  const [transport] = useState(() => transportTo(engine));
  const { messages, sendMessage, status, stop, error } = useChat({ transport });
  const isBusy = status === "submitted" || status === "streaming";
  return (
    <form action={(form) => void sendMessage({ text: `${form.get("message")}` })}>
      <ol>
        {messages.map(({ id, role, parts }) => (
          <li key={id}>
            <b>{role}:</b> {parts.map((part) => (part.type === "text" ? part.text : "")).join("")}
          </li>
        ))}
      </ol>
      {error && <p role="alert">{error.message}</p>}
      <input name="message" aria-label="Message" required />
      <button type="submit" disabled={isBusy}>
        Send
      </button>
      <button type="button" disabled={!isBusy} onClick={stop}>
        Stop
      </button>
    </form>
  );
}
