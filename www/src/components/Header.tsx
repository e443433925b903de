import { newChat } from "../state/actions.js";
import { previousTurns, turns, undo } from "../state/thread.js";
import { ModelButton } from "./model/ModelButton.js";

export function Header() {
  return (
    <header class="masthead">
      <h1>
        <span class="rubric">In</span>cipit
      </h1>
      <nav aria-label="Conversation">
        {previousTurns.value.length > 0 && (
          <button type="button" class="quiet" onClick={undo}>
            Undo
          </button>
        )}
        {turns.value.length > 0 && (
          <button type="button" class="quiet" onClick={newChat}>
            New chat
          </button>
        )}
      </nav>
      <ModelButton />
    </header>
  );
}
