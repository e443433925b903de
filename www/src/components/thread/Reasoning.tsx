import type { Span } from "../../state/spans.js";

export function Reasoning({ spans, isOngoing }: { spans: Span[]; isOngoing: boolean }) {
  return (
    <details class="reasoning">
      <summary>{isOngoing ? "Reasoning…" : "Reasoning"}</summary>
      <p>{spans.map(({ text, author }) => (author === "user" ? <span class="given">{text}</span> : text))}</p>
    </details>
  );
}
