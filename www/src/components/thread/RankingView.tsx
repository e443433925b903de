import { scoreWithSpace } from "../../state/actions.js";
import { runTogether } from "../../state/candidates.js";
import type { Ranking } from "../../state/ranking.js";
import { Bar } from "../common/Bar.js";
import { FailureAlert } from "../FailureAlert.js";
import { Activity } from "./Activity.js";
import { RequestButtons } from "./RequestButtons.js";

export function RankingView({ ranking }: { ranking: Ranking }) {
  const { scores, prefix, request, origin, wasTidied } = ranking.state.value;
  const joined = runTogether(prefix, request.candidates);
  return (
    <article class="reply" aria-label="Scores" aria-busy={!scores} tabIndex={-1}>
      <h3 class="caption">Scores</h3>
      <p class={scores ? "text" : "text is-writing"}>
        <span class="given">{prefix}</span>
      </p>
      <ol class="scores">
        {scores?.map(({ text, probability, logprob }) => (
          <li key={text} title={`Log-probability ${logprob.toFixed(2)}`}>
            <span class="candidate">{text}</span>
            <Bar probability={probability} />
          </li>
        ))}
      </ol>
      {!scores && <Activity />}
      {wasTidied && <p class="note">Stray spaces, and blank or repeated lines, were left out of the candidates.</p>}
      {joined && <p class="note">The answer’s start has no space at its end, so this weighs “{joined}”.</p>}
      {scores && (
        <footer>
          {joined && (
            <button type="button" onClick={() => scoreWithSpace(ranking)}>
              Add the space
            </button>
          )}
          <RequestButtons request={request} origin={origin} />
          <p class="hint facts">{scores.length > 0 ? "Shares among the candidates" : "Stopped"}</p>
        </footer>
      )}
      <FailureAlert at={ranking} />
    </article>
  );
}
