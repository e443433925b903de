import { createEngine } from "incipit";
import { createRoot } from "react-dom/client";
import { Chat } from "./Chat.js";
import { GhostText } from "./GhostText.js";

// One engine serves the whole page. It is made outside React, so that no render loads the model again.
const engine = await createEngine({ model: "HuggingFaceTB/SmolLM2-135M-Instruct" });

createRoot(document.querySelector("main") as HTMLElement).render(
  <>
    <h2>Ghost text</h2>
    <GhostText engine={engine} />
    <h2>useChat</h2>
    <Chat engine={engine} />
  </>,
);
