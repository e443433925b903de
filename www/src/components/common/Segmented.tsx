import { useId } from "preact/hooks";

interface Props<Value extends string> {
  label: string;
  names: Record<Value, string>;
  value: NoInfer<Value>;
  onChange(value: NoInfer<Value>): void;
}

/** One choice among a few, all on show. */
export function Segmented<Value extends string>({ label, names, value, onChange }: Props<Value>) {
  const group = useId();
  return (
    <div class="segmented" role="radiogroup" aria-label={label}>
      {(Object.keys(names) as Value[]).map((option) => (
        <label key={option}>
          <input type="radio" name={group} checked={option === value} onChange={() => onChange(option)} />
          {names[option]}
        </label>
      ))}
    </div>
  );
}
