import { healing, maxTokens, stopString, temperature } from "../../state/settings.js";
import { Switch } from "../common/Switch.js";

export function SamplingPanel() {
  return (
    <section>
      <h2>Sampling</h2>
      <label class="setting">
        Temperature
        <input
          type="range"
          min={0}
          max={2}
          step={0.1}
          value={temperature.value}
          onInput={(event) => (temperature.value = event.currentTarget.valueAsNumber)}
        />
        <span class="figure" aria-hidden="true">
          {temperature.value.toFixed(1)}
        </span>
      </label>
      <label class="setting">
        Max tokens
        <input
          type="number"
          min={1}
          defaultValue={maxTokens.peek()}
          onInput={({ currentTarget }) => {
            if (currentTarget.validity.valid) maxTokens.value = currentTarget.valueAsNumber || undefined;
          }}
          placeholder="no limit"
        />
      </label>
      <label class="setting">
        Stop at
        <input
          type="text"
          value={stopString.value}
          onInput={(event) => (stopString.value = event.currentTarget.value)}
          placeholder="the end"
          spellcheck={false}
        />
      </label>
      <Switch label="Heal a prefix cut mid-token" isOn={healing} />
    </section>
  );
}
