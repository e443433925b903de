import { useSignal } from "@preact/signals";
import { useRef } from "preact/hooks";
import { looksLikeCode } from "../../format.js";
import { goOnFrom, resume, retry } from "../../state/actions.js";
import type { Reply } from "../../state/reply.js";
import { Editor } from "./Editor.js";
import { Reasoning } from "./Reasoning.js";
import { ReplyFacts } from "./ReplyFacts.js";
import { RequestButtons } from "./RequestButtons.js";
import { Tokens } from "./Tokens.js";

export function ReplyView({ reply, caption }: { reply: Reply; caption: string }) {
  const ref = useRef<HTMLElement>(null);
  /** The text in the editor, while that is open. */
  const edited = useSignal<string>();
  const ending = reply.ending.value;
  const { reasoning } = reply.passage.value;

  /** For when the control that has the focus is about to go. */
  const takeFocus = () => ref.current?.focus({ preventScroll: true });

  function rerun(action: typeof retry) {
    takeFocus();
    void action(reply);
  }

  function closeEditor() {
    takeFocus();
    edited.value = undefined;
  }

  async function goOn(text: string, cursor: number) {
    closeEditor();
    const accepted = await goOnFrom(reply, text.slice(0, cursor));
    if (!accepted) edited.value = text;
  }

  return (
    <article
      ref={ref}
      class={looksLikeCode(reply.text) ? "reply is-code" : "reply"}
      aria-label={caption}
      aria-busy={!ending}
      tabIndex={-1}
    >
      <h3 class="caption">{caption}</h3>
      {reasoning.length > 0 && <Reasoning spans={reasoning} isOngoing={!ending && !reply.text} />}
      {edited.value !== undefined ? (
        <Editor text={edited} onGoOn={goOn} onCancel={closeEditor} />
      ) : (
        <>
          <Tokens reply={reply} />
          {ending && (
            <footer>
              {(ending === "max_tokens" || ending === "interrupted") && (
                <button type="button" onClick={() => rerun(resume)}>
                  Continue
                </button>
              )}
              <button type="button" class="quiet" onClick={() => (edited.value = reply.text)}>
                Edit
              </button>
              <button type="button" class="quiet" onClick={() => rerun(retry)}>
                Again
              </button>
              <RequestButtons request={reply.request} />
              <ReplyFacts ending={ending} usage={reply.usage.value} />
            </footer>
          )}
        </>
      )}
    </article>
  );
}
