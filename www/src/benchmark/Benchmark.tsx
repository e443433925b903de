import { formatBytes, messageOf } from "../format.js";
import { weightBytes } from "./random-model.js";
import { markdownOf, type Table } from "./report.js";
import { SHAPES } from "./shapes.js";
import { choose, chosen, run, running, status, tables } from "./state.js";

export function Benchmark() {
  const control = running.value;
  return (
    <main>
      <a href="./">Incipit</a>
      <h1>How fast is this GPU?</h1>
      <p>
        This page runs random Q4_0 weights in the shapes of real models, so it downloads no model and sends nothing
        anywhere. It takes a few minutes. Keep the tab in front while it runs.
      </p>
      <fieldset disabled={Boolean(control)}>
        <legend class="caption">Shapes</legend>
        {SHAPES.map((shape) => (
          <label key={shape.name}>
            <input
              type="checkbox"
              checked={chosen.value.includes(shape)}
              onChange={(event) => choose(shape, event.currentTarget.checked)}
            />
            <strong>{shape.name}</strong>
            <small>
              like {shape.like}, {formatBytes(weightBytes(shape).all)}
            </small>
          </label>
        ))}
      </fieldset>
      <div class="actions">
        <button
          type="button"
          class="primary"
          disabled={chosen.value.length === 0}
          onClick={() => (control ? control.abort() : run())}
        >
          {control ? "Stop" : "Run"}
        </button>
        <button type="button" disabled={Boolean(control) || tables.value.length === 0} onClick={copyReport}>
          Copy the report
        </button>
        <p role="status">{status}</p>
      </div>
      {tables.value.map((table) => (
        <Results key={table.title} {...table} />
      ))}
      <p class="hint">
        Each speed is the median of three runs. Prefill takes a prompt of 512 tokens, and decode writes 128. A decode
        step reads every weight once, so the copy bandwidth is about the most that it could reach. Kernels are timed
        apart, which adds a little to each, and only where the GPU has timestamps. We would like to hear what you
        measured: paste the report into an issue on the project.
      </p>
    </main>
  );
}

function Results({ title, head, rows }: Table) {
  return (
    <section>
      <table>
        <caption>{title}</caption>
        <thead>
          <tr>
            {head.map((name) => (
              <th key={name} scope="col">
                {name}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map(([label, ...cells]) => (
            <tr key={label}>
              <th scope="row">{label}</th>
              {head.slice(1).map((name, column) => (
                <td key={name}>{cells[column]}</td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </section>
  );
}

async function copyReport(): Promise<void> {
  try {
    await navigator.clipboard.writeText(markdownOf(tables.value));
    status.value = "The report is on the clipboard.";
  } catch (error) {
    status.value = `The report could not be copied: ${messageOf(error)}`;
  }
}
