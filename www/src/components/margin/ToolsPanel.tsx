import { chat, setSetting } from "../../state/chats.js";
import { Segmented } from "../common/Segmented.js";
import { TextSetting } from "./fields.js";

export function ToolsPanel() {
  const { toolChoice } = chat.value.settings;
  return (
    <section aria-label="Tools">
      <h2>Tools</h2>
      <Segmented
        label="Use of tools"
        names={{ none: "No tools", auto: "May call", required: "Must call" }}
        value={toolChoice}
        onChange={(choice) => setSetting("toolChoice", choice)}
      />
      {toolChoice !== "none" && <TextSetting name="tools" label="Functions, as JSON" field="tools" />}
    </section>
  );
}
