/** The sizes of a model, and how much of each kind of work is timed on it. */
export interface Shape {
  name: string;
  /** The model that has these sizes. */
  like: string;
  architecture: "llama" | "qwen3";
  vocabulary: number;
  hidden: number;
  feedForward: number;
  heads: number;
  kvHeads: number;
  headSize: number;
  layers: number;
  promptTokens: number;
  replyTokens: number;
}

const LLAMA = { architecture: "llama", vocabulary: 128_256, heads: 32, kvHeads: 8 } as const;
const WORK = { promptTokens: 512, replyTokens: 128 };

/** Small enough for an adapter that runs in software. */
export const TINY: Shape = {
  name: "Tiny",
  like: "no real model",
  architecture: "llama",
  vocabulary: 1024,
  hidden: 128,
  feedForward: 256,
  heads: 2,
  kvHeads: 1,
  headSize: 64,
  layers: 2,
  promptTokens: 64,
  replyTokens: 24,
};

export const SHAPES: Shape[] = [
  TINY,
  {
    name: "0.6B",
    like: "Qwen3 0.6B",
    architecture: "qwen3",
    vocabulary: 151_936,
    hidden: 1024,
    feedForward: 3072,
    heads: 16,
    kvHeads: 8,
    headSize: 128,
    layers: 28,
    ...WORK,
  },
  { name: "1B", like: "Llama 3.2 1B", ...LLAMA, hidden: 2048, feedForward: 8192, headSize: 64, layers: 16, ...WORK },
  { name: "8B", like: "Llama 3.1 8B", ...LLAMA, hidden: 4096, feedForward: 14_336, headSize: 128, layers: 32, ...WORK },
];
