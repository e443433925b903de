import { showWhitespace } from "../format.js";
import { chat, setSetting, staysInExample } from "../state/chats.js";

/** The settings that will shape the next reply, where they cannot be overlooked. */
export function ActiveRules() {
  const { example, settings } = chat.value;
  const { constraint, toolChoice, stop } = settings;
  const applies = !example || staysInExample.value;
  const rules = [
    { isOn: constraint !== "none", text: `Held to the ${constraint}`, remove: () => setSetting("constraint", "none") },
    { isOn: toolChoice !== "none", text: "Tools", remove: () => setSetting("toolChoice", "none") },
    { isOn: stop !== "", text: `Stops at ${showWhitespace(stop)}`, remove: () => setSetting("stop", "") },
  ].filter(({ isOn }) => isOn && applies);

  if (!example && rules.length === 0)
    return <p class="hint keys wide-only">Enter sends. Shift + Enter breaks the line.</p>;
  return (
    <div class="rules">
      {example && (
        <label class="hint follow-up">
          <input
            type="checkbox"
            checked={staysInExample.value}
            onChange={(event) => (staysInExample.value = event.currentTarget.checked)}
          />
          Go on with this example
        </label>
      )}
      {!applies && <span class="hint wide-only">(or else a new chat starts)</span>}
      {rules.map(({ text, remove }) => (
        <button key={text} type="button" title="Turn this off" onClick={remove}>
          {text}
        </button>
      ))}
    </div>
  );
}
