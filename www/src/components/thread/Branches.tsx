import type { Turn } from "../../state/chat.js";
import { chat } from "../../state/chats.js";

/** Moves among the answers that a message has had, each with the turns that followed it. */
export function Branches({ turn }: { turn: Turn }) {
  const siblings = chat.value.childrenOf(turn.place.parent);
  const index = siblings.indexOf(turn);
  if (siblings.length < 2) return null;

  const step = (label: string, arrow: string, target: Turn | undefined) => (
    <button
      type="button"
      class="quiet"
      aria-label={label}
      aria-disabled={!target}
      data-repeats
      onClick={() => target && chat.value.show(target)}
    >
      {arrow}
    </button>
  );
  return (
    <p class="branches">
      {step("Previous branch", "‹", siblings[index - 1])}
      <span class="figure" aria-live="polite">
        Branch {index + 1} of {siblings.length}
      </span>
      {step("Next branch", "›", siblings[index + 1])}
    </p>
  );
}
