import type { Signal } from "@preact/signals";
import { useId } from "preact/hooks";

interface Props<Value extends string> {
  label: string;
  choice: Signal<Value>;
  names: Record<Value, string>;
}

/** One choice among a few, all on show. */
export function Segmented<Value extends string>({ label, choice, names }: Props<Value>) {
  const group = useId();
  return (
    <div class="segmented" role="radiogroup" aria-label={label}>
      {(Object.keys(names) as Value[]).map((value) => (
        <label key={value}>
          <input type="radio" name={group} checked={choice.value === value} onChange={() => (choice.value = value)} />
          {names[value]}
        </label>
      ))}
    </div>
  );
}
