import type { Signal } from "@preact/signals";

export function Switch({ label, isOn }: { label: string; isOn: Signal<boolean> }) {
  return (
    <label class="setting">
      {label}
      <input type="checkbox" checked={isOn.value} onChange={(event) => (isOn.value = event.currentTarget.checked)} />
    </label>
  );
}
