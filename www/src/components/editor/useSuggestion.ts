import { useLayoutEffect, useState } from "preact/hooks";
import { explain } from "../../state/failure.js";
import { suggest } from "../../state/suggestion.js";

/** How long the typing must pause before the model is asked. */
const PAUSE_MS = 150;

/** What the model would write at the cursor. With no cursor there is no suggestion. */
export function useSuggestion(text: string, cursor: number | undefined, hasModel: boolean) {
  const [ghost, setGhost] = useState("");
  const [error, setError] = useState<string>();

  useLayoutEffect(() => {
    setGhost("");
    setError(undefined);
    if (!hasModel || cursor === undefined || !text.slice(0, cursor).trim()) return;
    const controller = new AbortController();
    const { signal } = controller;
    const ask = () =>
      suggest(text.slice(0, cursor), text.slice(cursor), signal, setGhost).catch((reason) => {
        if (!signal.aborted) setError(explain(reason).message);
      });
    const timer = setTimeout(ask, PAUSE_MS);
    return () => {
      clearTimeout(timer);
      controller.abort();
    };
  }, [text, cursor, hasModel]);

  return { ghost, error };
}
