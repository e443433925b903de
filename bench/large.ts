// Loads SmolLM2-1.7B-Instruct, 3.4 GB of BF16, from the Hub into 4-bit weights.

import { createEngine } from "incipit";
import { ensureAdapter } from "../scripts/lib/tools.js";
import { ask, contentOf } from "./lib/chat.js";
import { timed } from "./lib/measure.js";
import { watchWasmMemory } from "./lib/memory.js";
import { printTable } from "./lib/report.js";

const model = "HuggingFaceTB/SmolLM2-1.7B-Instruct";

export async function run(): Promise<void> {
  await ensureAdapter();
  const rows = [];
  for (const backend of ["cpu", "webgpu"] as const) {
    const wasmBytes = watchWasmMemory();
    let downloaded = performance.now();
    const onProgress = ({ phase }: { phase: string }) => {
      if (phase === "download") downloaded = performance.now();
    };
    const engine = await createEngine({ model, backend, quantize: "q4_0", onProgress });
    const [load, peak] = [performance.now() - downloaded, wasmBytes()];
    const request = ask("What is the capital of France?", "The capital of France is", { max_tokens: 2 });
    const [reply, time] = await timed(() => engine.chat.completions.create(request));
    rows.push([engine.info.adapter ?? "CPU", load / 1000, peak / 1e6, JSON.stringify(contentOf(reply)), time / 1000]);
    await engine.dispose();
  }
  printTable(`${model} at Q4_0`, [["Backend", "Load, s", "Wasm memory while loading, MB", "Answer", "In, s"], ...rows]);
}
