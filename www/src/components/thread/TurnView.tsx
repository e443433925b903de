import { useEffect, useRef } from "preact/hooks";
import { Reply } from "../../state/reply.js";
import type { Turn } from "../../state/thread.js";
import { RankingView } from "./RankingView.js";
import { ReplyView } from "./ReplyView.js";

export function TurnView({ turn: { question, answers } }: { turn: Turn }) {
  const ref = useRef<HTMLDivElement>(null);
  useEffect(() => {
    ref.current?.scrollIntoView({ block: "nearest" });
  }, []);

  const captionOf = ({ request }: Reply) =>
    answers.length === 1 ? "Answer" : `Healing ${request.token_healing === false ? "off" : "on"}`;
  return (
    <div ref={ref} class="turn">
      <h2 class="caption">Message</h2>
      <p class="message">{question.message}</p>
      <div class="answers">
        {/* Without keys, so that a view and its focus outlive the reply that it revises. */}
        {answers.map((answer) =>
          answer instanceof Reply ? (
            <ReplyView reply={answer} caption={captionOf(answer)} />
          ) : (
            <RankingView ranking={answer} />
          ),
        )}
      </div>
    </div>
  );
}
