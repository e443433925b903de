// OpenAI's HTTP API on this machine's GPU. It checks neither a key nor an origin: `incipit serve` does.

import { createEngine } from "incipit";

const engine = await createEngine({ model: "HuggingFaceTB/SmolLM2-135M-Instruct", backend: "webgpu" });

export default { fetch: engine.fetch };
