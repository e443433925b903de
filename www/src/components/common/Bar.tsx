import { formatProbability } from "../../format.js";

/** A probability, as a bar and as a figure. */
export function Bar({ probability }: { probability: number }) {
  return (
    <>
      <span class="bar" style={{ "--share": probability }} />
      <span class="figure">{formatProbability(probability)}</span>
    </>
  );
}
