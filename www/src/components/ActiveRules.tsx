import { constraintKind } from "../state/constraint.js";
import { stopString } from "../state/settings.js";

/** The settings that will shape the next reply, where they cannot be overlooked. */
export function ActiveRules() {
  const kind = constraintKind.value;
  if (kind === "none" && !stopString.value) return <p class="hint keys">Enter sends. Shift + Enter breaks the line.</p>;
  return (
    <p class="rules">
      {kind !== "none" && (
        <button type="button" title="Remove the constraint" onClick={() => (constraintKind.value = "none")}>
          Held to the {kind}
        </button>
      )}
      {stopString.value && (
        <button type="button" title="Remove the stop string" onClick={() => (stopString.value = "")}>
          Stops at <code>{stopString.value}</code>
        </button>
      )}
    </p>
  );
}
