import { chat, setSetting } from "../../state/chats.js";
import { Segmented } from "../common/Segmented.js";
import { NumberSetting } from "./fields.js";

export function ReasoningPanel() {
  const { reasoning } = chat.value.settings;
  return (
    <section aria-label="Reasoning">
      <h2>Reasoning</h2>
      <Segmented
        label="Reasoning, in a model that has it"
        names={{ auto: "Model’s default", enabled: "On", disabled: "Off" }}
        value={reasoning}
        onChange={(mode) => setSetting("reasoning", mode)}
      />
      {reasoning !== "disabled" && <NumberSetting name="reasoningBudget" />}
    </section>
  );
}
