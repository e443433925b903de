import { useSignal } from "@preact/signals";
import type { ChatRequest, ScoreRequest } from "incipit";
import { codeFor } from "../../state/code.js";
import { loaded } from "../../state/model.js";
import { CodeDialog } from "./CodeDialog.js";
import { PromptDialog } from "./PromptDialog.js";

/** Shows what lies behind an answer: the prompt that the model saw, and the code that asks for it. */
export function RequestButtons({ request }: { request: ChatRequest | ScoreRequest }) {
  const shown = useSignal<"prompt" | "code">();
  const close = () => (shown.value = undefined);
  if (!loaded.value) return null;
  const { engine, options } = loaded.value;
  return (
    <>
      <button type="button" class="quiet" aria-haspopup="dialog" onClick={() => (shown.value = "prompt")}>
        Prompt
      </button>
      <button type="button" class="quiet" aria-haspopup="dialog" onClick={() => (shown.value = "code")}>
        Code
      </button>
      {shown.value === "prompt" && <PromptDialog engine={engine} request={request} onClose={close} />}
      {shown.value === "code" && <CodeDialog code={codeFor(request, options)} onClose={close} />}
    </>
  );
}
