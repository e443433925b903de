import { chat, setSetting } from "../../state/chats.js";
import { Segmented } from "../common/Segmented.js";
import { Switch } from "../common/Switch.js";
import { TextSetting } from "./fields.js";

const NAMES = { none: "None", schema: "Schema", regex: "Regex", choice: "Choice", grammar: "Grammar" };
const LABELS = {
  schema: "JSON Schema",
  regex: "Regular expression",
  choice: "Choices, one a line",
  grammar: "Grammar, in GBNF or Lark",
};

export function ConstraintPanel() {
  const { constraint, isPrefixExempt } = chat.value.settings;
  return (
    <section aria-label="Constraint">
      <h2>Constraint</h2>
      <Segmented
        label="Kind of constraint"
        names={NAMES}
        value={constraint}
        onChange={(kind) => setSetting("constraint", kind)}
      />
      {constraint !== "none" && (
        <>
          <TextSetting name={constraint} label={LABELS[constraint]} field="constraint" />
          <Switch
            label="Constrain only the continuation"
            isOn={isPrefixExempt}
            onChange={(isOn) => setSetting("isPrefixExempt", isOn)}
          />
        </>
      )}
    </section>
  );
}
