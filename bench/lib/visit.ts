// Shared by Node and the page.

import type * as Incipit from "incipit";

/** Milliseconds from the call of `createEngine`. */
export interface Visit {
  open: number;
  firstToken: number;
  /** The part of opening that reads the weights. */
  weights: number;
}

/** Opens a model with the package at a URL, and writes a token. */
export async function visit(entry: string, options: Incipit.EngineOptions): Promise<Visit> {
  const { createEngine }: typeof Incipit = await import(entry);
  const start = performance.now();
  let firstWeight: number | undefined;
  const onProgress = ({ phase, loaded }: Incipit.Progress) => {
    if (phase === "load" && loaded > 0) firstWeight ??= performance.now() - start;
  };
  const engine = await createEngine({ ...options, onProgress });
  const open = performance.now() - start;
  await engine.completions.create({ prompt: [1000], max_tokens: 1 });
  const firstToken = performance.now() - start;
  await engine.dispose();
  return { open, firstToken, weights: open - (firstWeight ?? 0) };
}
