import { loaded, loading } from "../../state/model.js";

/** What an answer is waiting for before its first token. */
export function Activity({ progress }: { progress?: number }) {
  if (!loaded.value) {
    return <p class="note">{loading.value ? "Waiting for the model to load." : "Waiting for you to load a model."}</p>;
  }
  return progress === undefined ? null : <p class="note">Reading the prompt: {Math.round(progress * 100)}%</p>;
}
