import { useSignal } from "@preact/signals";

interface Props {
  label: string;
  /** What is deleted, for those who cannot see the row. */
  subject?: string;
  onDelete(): void;
}

/** Asks once more before it deletes. */
export function DeleteButton({ label, subject = "", onDelete }: Props) {
  const isArmed = useSignal(false);
  const text = isArmed.value ? "Delete for good" : label;

  function onClick() {
    if (isArmed.value) onDelete();
    isArmed.value = !isArmed.value;
  }

  return (
    <button
      type="button"
      class={isArmed.value ? "delete is-armed" : "delete quiet"}
      aria-label={`${text} ${subject}`.trim()}
      onClick={onClick}
      onBlur={() => (isArmed.value = false)}
    >
      {text}
    </button>
  );
}
