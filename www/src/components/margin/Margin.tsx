import { ConstraintPanel } from "./ConstraintPanel.js";
import { SamplingPanel } from "./SamplingPanel.js";
import { ScorePanel } from "./ScorePanel.js";

export function Margin() {
  return (
    <aside class="margin" aria-label="Settings">
      <ConstraintPanel />
      <SamplingPanel />
      <ScorePanel />
    </aside>
  );
}
