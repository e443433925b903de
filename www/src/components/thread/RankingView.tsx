import type { Ranking } from "../../state/ranking.js";
import { Bar } from "../common/Bar.js";
import { RequestButtons } from "./RequestButtons.js";

export function RankingView({ ranking }: { ranking: Ranking }) {
  const scores = ranking.scores.value;
  return (
    <article class="reply" aria-label="Scores" aria-busy={!scores}>
      <h3 class="caption">Scores</h3>
      <p class={scores ? "text" : "text is-writing"}>
        <span class="given">{ranking.prefix}</span>
      </p>
      <ol class="scores">
        {scores?.map(({ text, probability, logprob }) => (
          <li title={`Log-probability ${logprob.toFixed(2)}`}>
            <span class="candidate">{text}</span>
            <Bar probability={probability} />
          </li>
        ))}
      </ol>
      {scores && (
        <footer>
          <RequestButtons request={ranking.request} />
          <p class="hint facts">{scores.length > 0 ? "Shares among the candidates" : "Stopped"}</p>
        </footer>
      )}
    </article>
  );
}
