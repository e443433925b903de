import { turns } from "../../state/thread.js";
import { ConstraintPanel } from "./ConstraintPanel.js";
import { ExampleList } from "./ExampleList.js";
import { SamplingPanel } from "./SamplingPanel.js";
import { ScorePanel } from "./ScorePanel.js";

export function Margin() {
  return (
    <aside class="margin" aria-label="Settings">
      <ConstraintPanel />
      <SamplingPanel />
      <ScorePanel />
      {turns.value.length > 0 && <ExampleList />}
    </aside>
  );
}
