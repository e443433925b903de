import { useSignal } from "@preact/signals";
import type { ChatRequest, Engine, RenderedPrompt, ScoreRequest } from "incipit";
import { useEffect } from "preact/hooks";
import { formatCount, messageOf } from "../../format.js";
import { Alert } from "../common/Alert.js";
import { Dialog } from "../common/Dialog.js";

interface Props {
  engine: Engine;
  request: ChatRequest | ScoreRequest;
  onClose(): void;
}

export function PromptDialog({ engine, request, onClose }: Props) {
  const prompt = useSignal<RenderedPrompt>();
  const error = useSignal<string>();

  useEffect(() => {
    const chat = "candidates" in request ? { messages: request.messages, truncation: request.truncation } : request;
    engine.render(chat).then(
      (rendered) => (prompt.value = rendered),
      (reason) => (error.value = messageOf(reason)),
    );
  }, [engine, request]);

  const last = request.messages.at(-1);
  const prefix = last?.prefix ? String(last.content) : "";
  return (
    <Dialog title="The exact prompt" onClose={onClose}>
      <Alert message={error.value} />
      {prompt.value && (
        <>
          <pre>
            {prompt.value.text.slice(0, prompt.value.text.length - prefix.length)}
            <span class="given">{prefix}</span>
          </pre>
          <p class="hint">
            {formatCount(prompt.value.tokens.length, "token")}. The last turn is left open, so the model can only go on
            with it.
          </p>
        </>
      )}
    </Dialog>
  );
}
