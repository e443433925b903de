import { EXAMPLES, runExample } from "../../state/examples.js";
import { turns } from "../../state/thread.js";

export function ExampleList() {
  const opening = turns.value[0]?.question;
  return (
    <ul class="example-list" aria-label="Examples">
      {EXAMPLES.map((example) => (
        <li key={example.title}>
          <button
            type="button"
            class="quiet"
            aria-current={example.message === opening?.message}
            onClick={() => runExample(example)}
          >
            {example.title}
          </button>
        </li>
      ))}
    </ul>
  );
}
