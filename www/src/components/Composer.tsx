import { messageOf } from "../format.js";
import { draft, send } from "../state/actions.js";
import { blamesConstraint } from "../state/constraint.js";
import { failure, type Question, running, stop } from "../state/thread.js";
import { ActiveRules } from "./ActiveRules.js";
import { Alert } from "./common/Alert.js";
import { isPlainEnter } from "./common/keys.js";

export function Composer() {
  const canSend = draft.value.message.trim() !== "";
  const error = failure.value && !blamesConstraint(failure.value) ? messageOf(failure.value) : undefined;

  function submit(event: Event) {
    event.preventDefault();
    if (canSend) void send();
  }

  const field = (name: keyof Question) => ({
    rows: 1,
    value: draft.value[name],
    onInput(event: { currentTarget: HTMLTextAreaElement }) {
      draft.value = { ...draft.value, [name]: event.currentTarget.value };
    },
    onKeyDown(event: KeyboardEvent) {
      if (isPlainEnter(event)) submit(event);
      if (event.key === "Escape") stop();
    },
  });

  return (
    <form class="composer" onSubmit={submit}>
      <Alert message={error} />
      <label>
        <span class="caption">Message</span>
        <textarea {...field("message")} placeholder="Why is the sky blue?" />
      </label>
      <label class="prefix">
        <span class="caption">Answer starts</span>
        <textarea {...field("prefix")} placeholder="Imagine that sunlight is" spellcheck={false} autocapitalize="off" />
      </label>
      <footer>
        <ActiveRules />
        {running.value ? (
          <button type="button" class="primary" onClick={stop}>
            Stop
          </button>
        ) : (
          <button type="button" class="primary" onClick={submit} aria-disabled={!canSend}>
            Send
          </button>
        )}
      </footer>
    </form>
  );
}
