// Embeds the passages in a page, with either runtime.

import { createEngine } from "incipit";
import { filler, seeded, timed } from "../lib/measure.js";

export interface Trial {
  runtime: keyof typeof runtimes;
  /** Whether the weights have 8 bits. */
  quantized: boolean;
  threads: number;
}

export interface TrialResult {
  vectors: number[][];
  /** In milliseconds. */
  time: number;
}

type Embed = (texts: string[]) => Promise<number[][]>;

/** The texts in one of the peer's batches, which it pads to their longest. */
const PEER_BATCH = 16;

const runtimes = {
  async Incipit(quantized: boolean, threads: number): Promise<Embed> {
    const model = new URL("/models/safetensors/", location.href);
    const engine = await createEngine({ model, backend: "cpu", threads, quantize: quantized ? "q8_0" : undefined });
    return async (input) => (await engine.embeddings.create({ input })).data.map(({ embedding }) => embedding);
  },

  async "Transformers.js"(quantized: boolean, threads: number): Promise<Embed> {
    const { env, pipeline } = await import(`${location.origin}/transformers/transformers.min.js`);
    Object.assign(env, { allowLocalModels: true, allowRemoteModels: false, localModelPath: "/models/" });
    Object.assign(env.backends.onnx.wasm, { wasmPaths: "/onnxruntime/", numThreads: threads });
    const extract = await pipeline("feature-extraction", "onnx", { device: "wasm", dtype: quantized ? "q8" : "fp32" });
    return async (texts) => {
      const vectors = [];
      for (let start = 0; start < texts.length; start += PEER_BATCH) {
        const batch = await extract(texts.slice(start, start + PEER_BATCH), { pooling: "mean", normalize: true });
        vectors.push(...batch.tolist());
      }
      return vectors;
    };
  },
};

/** 256 passages of 16 to 79 tokens. They are in order of length, so that the peer has next to no padding. */
function passages(): string[] {
  const random = seeded(1);
  const lengths = Array.from({ length: 256 }, () => 16 + random(64)).sort((a, b) => a - b);
  return lengths.map((length, index) => filler(length, index));
}

async function embedPassages({ runtime, quantized, threads }: Trial): Promise<TrialResult> {
  const [embed, texts] = [await runtimes[runtime](quantized, threads), passages()];
  // The browser optimizes wasm only once it has run for a while.
  await embed(texts.slice(0, PEER_BATCH));
  const [vectors, time] = await timed(() => embed(texts));
  return { vectors, time };
}

Object.assign(globalThis, { embedPassages });
