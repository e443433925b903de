import { useSignal } from "@preact/signals";
import { useRef } from "preact/hooks";
import { loaded } from "../../state/model.js";
import { page, updatePage } from "../../state/page.js";
import { withoutInfill } from "../../state/suggestion.js";
import { Alert } from "../common/Alert.js";
import { useSuggestion } from "./useSuggestion.js";

/** A document that the model offers to go on with. What shows is a copy under the field, with the ghost text in it. */
export function GhostEditor() {
  const ref = useRef<HTMLTextAreaElement>(null);
  /** Where a suggestion is wanted: at the cursor, from a keystroke until the cursor moves away. */
  const cursor = useSignal<number>();
  const text = page.value.document;
  const { ghost, error } = useSuggestion(text, cursor.value, loaded.value !== undefined);
  const at = cursor.value ?? text.length;

  function accept() {
    if (!ghost) return;
    ref.current?.focus();
    // The only way to insert text that the browser's own Undo can take back.
    document.execCommand("insertText", false, ghost);
  }

  function dismissIfMoved({ currentTarget: field }: { currentTarget: HTMLTextAreaElement }) {
    if (field.selectionStart !== cursor.value || field.selectionEnd !== cursor.value) cursor.value = undefined;
  }

  function onKeyDown(event: KeyboardEvent) {
    if (event.isComposing) return;
    if (/^(Escape|Arrow|Home|End|Page)/.test(event.key)) cursor.value = undefined;
    if (event.key !== "Tab" || event.shiftKey || !ghost) return;
    event.preventDefault();
    accept();
  }

  return (
    <section class="document" aria-label="Editor">
      <div class="text editor">
        <div aria-hidden="true">
          {text.slice(0, at)}
          <span class="ghost">{ghost}</span>
          {text.slice(at)}{" "}
        </div>
        <textarea
          ref={ref}
          aria-label="Document"
          placeholder="Start writing, and the model offers the rest of the line."
          value={text}
          spellcheck={false}
          onInput={({ currentTarget }) => {
            updatePage({ document: currentTarget.value });
            cursor.value = currentTarget.selectionStart;
          }}
          onKeyDown={onKeyDown}
          onSelect={dismissIfMoved}
          onPointerDown={() => (cursor.value = undefined)}
        />
      </div>
      <Alert message={error} />
      <footer>
        <button type="button" aria-disabled={!ghost} onClick={accept}>
          Accept
        </button>
        <p class="hint">
          <span class="keys">Tab accepts the grey text, and Escape dismisses it. </span>
          {loaded.value &&
            withoutInfill.value === loaded.value.engine &&
            "This model reads only the text before the cursor."}
        </p>
      </footer>
      <p class="visually-hidden" role="status">
        {ghost && `Suggestion: ${ghost}`}
      </p>
    </section>
  );
}
