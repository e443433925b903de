import { Reply } from "../../state/reply.js";
import { running, turns } from "../../state/thread.js";
import { ExampleList } from "./ExampleList.js";
import { Legend } from "./Legend.js";
import { TurnView } from "./TurnView.js";

export function Thread() {
  return (
    <section class="thread" aria-label="Conversation">
      <ExampleList />
      {turns.value.map((turn) => (
        <TurnView key={turn.question} turn={turn} />
      ))}
      {turns.value.at(-1)?.answers[0] instanceof Reply && <Legend />}
      <p class="visually-hidden" role="status">
        {running.value ? "The model is writing." : turns.value.at(-1)?.answers[0]?.text}
      </p>
    </section>
  );
}
