import { draft, score } from "../../state/actions.js";
import { linesOf } from "../../state/constraint.js";
import { candidates } from "../../state/settings.js";
import { turns } from "../../state/thread.js";

export function ScorePanel() {
  const hasQuestion = draft.value.message.trim() !== "" || turns.value.length > 0;
  return (
    <section>
      <h2>Score</h2>
      <label class="field">
        <span class="hint">Candidates to follow the prefix, one a line</span>
        <textarea
          rows={3}
          value={candidates.value}
          onInput={(event) => (candidates.value = event.currentTarget.value)}
          spellcheck={false}
          autocapitalize="off"
        />
      </label>
      <button type="button" onClick={score} disabled={!hasQuestion || linesOf(candidates.value).length === 0}>
        Score the candidates
      </button>
    </section>
  );
}
