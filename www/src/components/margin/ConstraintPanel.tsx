import { messageOf } from "../../format.js";
import {
  blamesConstraint,
  CONSTRAINTS,
  constraintKind,
  constraintSources,
  isPrefixExempt,
  sourceOf,
} from "../../state/constraint.js";
import { failure } from "../../state/thread.js";
import { Alert } from "../common/Alert.js";
import { Segmented } from "../common/Segmented.js";
import { Switch } from "../common/Switch.js";

const NAMES = { none: "None", schema: "Schema", regex: "Regex", choice: "Choice", grammar: "Grammar" };

export function ConstraintPanel() {
  const kind = constraintKind.value;
  const error = blamesConstraint(failure.value) ? messageOf(failure.value) : undefined;
  const dismissError = () => {
    if (error) failure.value = undefined;
  };
  return (
    <section aria-label="Constraint" onInput={dismissError}>
      <h2>Constraint</h2>
      <Segmented label="Kind of constraint" choice={constraintKind} names={NAMES} />
      {kind === "none" ? (
        <p class="hint">Hold the answer to a shape, prefix and all.</p>
      ) : (
        <>
          <label class="field">
            <span class="hint">{CONSTRAINTS[kind].label}</span>
            <textarea
              value={sourceOf(kind)}
              onInput={(event) => {
                constraintSources.value = { ...constraintSources.value, [kind]: event.currentTarget.value };
              }}
              rows={sourceOf(kind).split("\n").length}
              spellcheck={false}
              autocapitalize="off"
              aria-invalid={error !== undefined}
              aria-describedby={error && "constraint-error"}
            />
          </label>
          <Alert id="constraint-error" message={error} />
          <Switch label="Constrain only the continuation" isOn={isPrefixExempt} />
        </>
      )}
    </section>
  );
}
