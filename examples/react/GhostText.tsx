// A text box that suggests how your sentence goes on, even from the middle of a word. Tab accepts the suggestion.

import type { Engine } from "incipit";
import { type CSSProperties, useEffect, useState } from "react";

/** The model's continuation of `text`. Each keystroke aborts the request before it, and reuses its prefix cache. */
function useSuggestion(engine: Engine, text: string): string {
  const [suggestion, setSuggestion] = useState({ after: "", text: "" });
  useEffect(() => {
    if (!text.trim()) return;
    const typing = new AbortController();
    engine.completions
      .create(
        { prompt: text, max_tokens: 6, stop: "\n", temperature: 0, truncation: "auto" },
        { signal: typing.signal },
      )
      .then((reply) => setSuggestion({ after: text, text: reply.choices[0]?.text ?? "" }))
      .catch((error) => typing.signal.aborted || console.error(error));
    return () => typing.abort();
  }, [engine, text]);
  return suggestion.after === text ? suggestion.text : "";
}

/** The box lies over a copy of its text, which the suggestion follows. */
const LAYER: CSSProperties = { gridArea: "1 / 1", padding: 8, font: "inherit", whiteSpace: "pre-wrap" };

export function GhostText({ engine }: { engine: Engine }) {
  const [text, setText] = useState("");
  const suggestion = useSuggestion(engine, text);
  return (
    <div style={{ display: "grid", border: "1px solid", overflowWrap: "anywhere" }}>
      <div style={LAYER}>
        <span style={{ visibility: "hidden" }}>{text}</span>
        <output style={{ color: "gray" }}>{suggestion}</output>
      </div>
      <textarea
        aria-label="Text"
        style={{ ...LAYER, background: "none", border: 0, margin: 0, resize: "none" }}
        value={text}
        onChange={(event) => setText(event.target.value)}
        onKeyDown={(event) => {
          if (event.key !== "Tab" || event.shiftKey || !suggestion) return;
          event.preventDefault();
          setText(text + suggestion);
        }}
      />
    </div>
  );
}
