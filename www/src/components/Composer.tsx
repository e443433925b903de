import { send } from "../state/actions.js";
import { chat, setDraft } from "../state/chats.js";
import { running, stop } from "../state/run.js";
import { ActiveRules } from "./ActiveRules.js";
import { isPlainEnter } from "./common/keys.js";
import { FailureAlert, validity } from "./FailureAlert.js";

export function Composer() {
  const { draft } = chat.value;
  const isRunning = running.value?.chat === chat.value;
  const canSend = draft.message.trim() !== "" && !isRunning;

  function submit(event: Event) {
    event.preventDefault();
    if (canSend) void send();
  }

  const field = (name: "message" | "prefix") => ({
    rows: 1,
    value: draft[name],
    onInput: (event: { currentTarget: HTMLTextAreaElement }) => setDraft({ [name]: event.currentTarget.value }),
    onKeyDown: (event: KeyboardEvent) => isPlainEnter(event) && submit(event),
    ...validity(name),
  });

  return (
    <form class="composer" onSubmit={submit}>
      <label>
        <span class="caption">Message</span>
        <textarea {...field("message")} placeholder="Why is the sky blue?" />
      </label>
      <FailureAlert at="message" />
      <label class="prefix">
        <span class="caption">Answer starts</span>
        <textarea {...field("prefix")} placeholder="Imagine that sunlight is" spellcheck={false} autocapitalize="off" />
      </label>
      <FailureAlert at="prefix" />
      <footer>
        <ActiveRules />
        <button
          type="button"
          class="primary"
          onClick={isRunning ? stop : submit}
          aria-disabled={!isRunning && !canSend}
        >
          {isRunning ? "Stop" : "Send"}
        </button>
      </footer>
    </form>
  );
}
