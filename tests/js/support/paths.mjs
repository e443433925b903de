import { script } from "./scripts.mjs";

/** `inProject(...parts)` is a path in the checkout. */
export const { inProject } = await script("paths");

/** `await realModel()` is the folder of SmolLM2-135M-Instruct. */
export const { ensureModel: realModel } = await script("model");

/** A path in `tests/fixtures`. `fixture("llama")` is a tiny model with random weights. */
export const fixture = (...parts) => inProject("tests", "fixtures", ...parts);
