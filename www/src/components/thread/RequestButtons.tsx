import { useSignal } from "@preact/signals";
import type { ChatRequest, ScoreRequest } from "incipit";
import { codeFor } from "../../state/code.js";
import { loaded } from "../../state/model.js";
import type { Origin } from "../../state/schema.js";
import { CodeDialog } from "./CodeDialog.js";
import { PromptDialog } from "./PromptDialog.js";

/** Shows what lies behind an answer: the prompt that the model saw, and the code that asks for it. */
export function RequestButtons({ request, origin }: { request: ChatRequest | ScoreRequest; origin?: Origin }) {
  const shown = useSignal<"prompt" | "code">();
  const close = () => (shown.value = undefined);
  if (!origin) return null;
  // Only the model that ran has the template that made the prompt.
  const engine = loaded.value?.origin.model === origin.model ? loaded.value.engine : undefined;
  return (
    <>
      {engine && (
        <button type="button" class="quiet" aria-haspopup="dialog" onClick={() => (shown.value = "prompt")}>
          Prompt
        </button>
      )}
      <button type="button" class="quiet" aria-haspopup="dialog" onClick={() => (shown.value = "code")}>
        Code
      </button>
      {shown.value === "prompt" && engine && <PromptDialog engine={engine} request={request} onClose={close} />}
      {shown.value === "code" && <CodeDialog code={codeFor(request, origin)} onClose={close} />}
    </>
  );
}
