import { EXAMPLES, runExample } from "../../state/examples.js";

export function ExampleList() {
  return (
    <section>
      <h2>Examples</h2>
      <ul class="links" aria-label="Examples">
        {EXAMPLES.map((example) => (
          <li key={example.title}>
            <button type="button" onClick={() => runExample(example)}>
              {example.title}
            </button>
          </li>
        ))}
      </ul>
    </section>
  );
}
