import type { Span } from "../../state/schema.js";

/** It is open until an answer follows it. */
export function Reasoning({ spans, isOngoing, isAlone }: { spans: Span[]; isOngoing: boolean; isAlone: boolean }) {
  return (
    <details class="reasoning" open={isAlone}>
      <summary>{isOngoing ? "Reasoning…" : "Reasoning"}</summary>
      <p>
        {spans.map((span) =>
          span.author === "user" ? (
            <span key={span} class="given">
              {span.text}
            </span>
          ) : (
            span.text
          ),
        )}
      </p>
    </details>
  );
}
