import { useSignal } from "@preact/signals";
import { Dialog } from "../common/Dialog.js";

export function CodeDialog({ code, onClose }: { code: string; onClose(): void }) {
  const outcome = useSignal("");

  async function copy() {
    try {
      await navigator.clipboard.writeText(code);
      outcome.value = "Copied.";
    } catch {
      outcome.value = "The browser did not allow that. Select the code to copy it.";
    }
  }

  return (
    <Dialog title="The request as code" onClose={onClose}>
      <pre>{code}</pre>
      <footer>
        <button type="button" class="primary" onClick={copy}>
          Copy
        </button>
        <p class="hint" role="status">
          {outcome}
        </p>
      </footer>
    </Dialog>
  );
}
