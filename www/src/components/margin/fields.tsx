// Controls that are bound to a setting of the open chat.

import { chat, setSetting } from "../../state/chats.js";
import type { ConstraintKind } from "../../state/constraint.js";
import type { Field } from "../../state/failure.js";
import { NUMBERS, type NumberName, numberProblem } from "../../state/settings.js";
import { FailureAlert, validity } from "../FailureAlert.js";

interface TextProps {
  name: ConstraintKind | "system" | "tools" | "candidates";
  label: string;
  /** The failures that it shows. */
  field?: Field;
}

export function TextSetting({ name, label, field }: TextProps) {
  const text = chat.value.settings[name];
  return (
    <>
      <label class="field">
        <span class="hint">{label}</span>
        <textarea
          value={text}
          onInput={(event) => setSetting(name, event.currentTarget.value)}
          rows={text.split("\n").length}
          spellcheck={false}
          autocapitalize="off"
          {...(field && validity(field))}
        />
      </label>
      {field && <FailureAlert at={field} />}
    </>
  );
}

/** A text field, since one of type `number` hides what it cannot read. */
export function NumberSetting({ name }: { name: NumberName }) {
  const text = chat.value.settings[name];
  const problem = numberProblem(name, text);
  return (
    <>
      <label class="setting">
        {NUMBERS[name].label}
        <input
          type="text"
          inputMode="numeric"
          value={text}
          onInput={(event) => setSetting(name, event.currentTarget.value)}
          placeholder={NUMBERS[name].empty}
          {...validity(name, problem)}
        />
      </label>
      <FailureAlert at={name} problem={problem} />
    </>
  );
}
