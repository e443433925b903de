import { looksLikeCode } from "../format.js";
import { EXAMPLES, runExample } from "../state/examples.js";

export function Welcome() {
  return (
    <section class="welcome">
      <h2>
        <span class="rubric">You write the first words.</span> The model writes the rest.
      </h2>
      <p>
        An <i>incipit</i> is the opening of a text, which scribes wrote in red. Give one to a language model running in
        this tab, and it goes on from exactly there.
      </p>
      <ul class="examples" aria-label="Examples">
        {EXAMPLES.map((example) => (
          <li key={example.title}>
            <button type="button" onClick={() => runExample(example)}>
              <span class={looksLikeCode(example.prefix) ? "specimen is-code" : "specimen"}>
                {example.prefix.replace("\n", "")}
              </span>
              <strong>{example.title}</strong>
              <small>{example.point}</small>
            </button>
          </li>
        ))}
      </ul>
    </section>
  );
}
