import type { ChatRequest, Engine, RenderedPrompt, ScoreRequest } from "incipit";
import { useEffect, useState } from "preact/hooks";
import { formatCount } from "../../format.js";
import { explain } from "../../state/failure.js";
import { Alert } from "../common/Alert.js";
import { Dialog } from "../common/Dialog.js";

interface Props {
  engine: Engine;
  request: ChatRequest | ScoreRequest;
  onClose(): void;
}

export function PromptDialog({ engine, request, onClose }: Props) {
  const [prompt, setPrompt] = useState<RenderedPrompt>();
  const [error, setError] = useState<string>();

  useEffect(() => {
    const chat = "candidates" in request ? { messages: request.messages, truncation: request.truncation } : request;
    engine.render(chat).then(setPrompt, (reason) => setError(explain(reason).message));
  }, [engine, request]);

  const last = request.messages.at(-1);
  const prefix = last?.prefix && prompt?.text.endsWith(String(last.content)) ? String(last.content) : "";
  return (
    <Dialog title="The exact prompt" onClose={onClose}>
      <Alert message={error} />
      {prompt && (
        <>
          <pre>
            {prompt.text.slice(0, prompt.text.length - prefix.length)}
            <span class="given">{prefix}</span>
          </pre>
          <p class="hint">
            {formatCount(prompt.tokens.length, "token")}. The last turn is left open, so the model can only go on with
            it.
          </p>
        </>
      )}
    </Dialog>
  );
}
