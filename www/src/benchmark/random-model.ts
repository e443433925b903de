// A model of random Q4_0 weights. Its file repeats a few megabytes, so that making even the largest takes little memory.

import { ggufFile, type Tensor } from "./gguf.js";
import type { Shape } from "./shapes.js";

const BLOCK_WEIGHTS = 32;
const BLOCK_BYTES = 18;
/** A prime above any vocabulary, so that no two rows of a matrix are alike. */
const BLOCKS = 262_147;

const END = "<|end|>";
const TEMPLATE = "{% for message in messages %}{{ message.content }}\n{% endfor %}";

export function randomModel(shape: Shape): File {
  const { architecture, vocabulary, headSize } = shape;
  const tokens = tokensOf(vocabulary);
  const metadata = {
    "general.architecture": architecture,
    [`${architecture}.block_count`]: shape.layers,
    [`${architecture}.context_length`]: 4096,
    [`${architecture}.embedding_length`]: shape.hidden,
    [`${architecture}.feed_forward_length`]: shape.feedForward,
    [`${architecture}.attention.head_count`]: shape.heads,
    [`${architecture}.attention.head_count_kv`]: shape.kvHeads,
    [`${architecture}.attention.key_length`]: headSize,
    [`${architecture}.attention.value_length`]: headSize,
    [`${architecture}.attention.layer_norm_rms_epsilon`]: 1e-5,
    [`${architecture}.rope.dimension_count`]: headSize,
    "tokenizer.ggml.model": "gpt2",
    "tokenizer.ggml.pre": "gpt-2",
    "tokenizer.ggml.tokens": tokens,
    "tokenizer.ggml.token_type": Int32Array.from(tokens, (token) => (token === END ? 3 : 1)),
    "tokenizer.ggml.merges": ["Ġ a"],
    "tokenizer.ggml.eos_token_id": tokens.indexOf(END),
    "tokenizer.chat_template": TEMPLATE,
  };

  const blocks = randomBlocks();
  const matrix = ([name, rows, columns]: Matrix, index: number): Tensor => {
    const data = repeat(blocks, index * 1009 * BLOCK_BYTES, bytesOf(rows, columns));
    return { name: `${name}.weight`, dimensions: [columns, rows], type: "Q4_0", data };
  };
  const norm = ([name, length, weight]: Norm): Tensor => {
    const data = new Blob([new Float32Array(length).fill(weight)]);
    return { name: `${name}.weight`, dimensions: [length], type: "F32", data };
  };
  return ggufFile(`${shape.name}.gguf`, metadata, [...matricesOf(shape).map(matrix), ...normsOf(shape).map(norm)]);
}

/** The bytes of all matrices, and of those that each token is multiplied by, which are all but the embedding. */
export function weightBytes(shape: Shape): { all: number; perToken: number } {
  const all = matricesOf(shape).reduce((sum, [, rows, columns]) => sum + bytesOf(rows, columns), 0);
  return { all, perToken: all - bytesOf(shape.vocabulary, shape.hidden) };
}

type Matrix = [name: string, rows: number, columns: number];
type Norm = [name: string, length: number, weight: number];

/** The output matrix is not the embedding, or greedy text would repeat its last token. */
function matricesOf({ vocabulary, hidden, feedForward, heads, kvHeads, headSize, layers }: Shape): Matrix[] {
  const ofLayer = (layer: number): Matrix[] => [
    [`blk.${layer}.attn_q`, heads * headSize, hidden],
    [`blk.${layer}.attn_k`, kvHeads * headSize, hidden],
    [`blk.${layer}.attn_v`, kvHeads * headSize, hidden],
    [`blk.${layer}.attn_output`, hidden, heads * headSize],
    [`blk.${layer}.ffn_gate`, feedForward, hidden],
    [`blk.${layer}.ffn_up`, feedForward, hidden],
    [`blk.${layer}.ffn_down`, hidden, feedForward],
  ];
  return [["token_embd", vocabulary, hidden], ["output", vocabulary, hidden], ...range(layers).flatMap(ofLayer)];
}

/**
 * A weight's standard deviation is about 0.02. The layers' norms are small, so that each token still shapes the next,
 * and the last spreads the logits so that sampling is about as sure of itself as a real model's.
 */
function normsOf({ architecture, hidden, headSize, layers }: Shape): Norm[] {
  const forUnitOutput = 1 / (0.02 * Math.sqrt(hidden));
  const ofLayer = (layer: number): Norm[] => [
    [`blk.${layer}.attn_norm`, hidden, 0.001 * forUnitOutput],
    [`blk.${layer}.ffn_norm`, hidden, 0.1 * forUnitOutput],
    ...(architecture === "qwen3" ? ["q", "k"] : []).map(
      (kind): Norm => [`blk.${layer}.attn_${kind}_norm`, headSize, 1],
    ),
  ];
  return [["output_norm", hidden, 6 * forUnitOutput], ...range(layers).flatMap(ofLayer)];
}

/** The 256 bytes as byte-level BPE writes them, a token that ends a reply, and then made-up words. */
function tokensOf(vocabulary: number): string[] {
  const isPrintable = (byte: number) => (byte > 32 && byte < 127) || (byte > 160 && byte !== 173);
  const others = range(256).filter((byte) => !isPrintable(byte));
  const bytes = range(256).map((byte) => String.fromCharCode(isPrintable(byte) ? byte : 256 + others.indexOf(byte)));
  return [...bytes, END, ...range(vocabulary - 257).map((word) => `Ġ${word.toString(36)}`)];
}

function randomBlocks(): Blob {
  const bytes = new Uint8Array(BLOCKS * BLOCK_BYTES);
  let state = 1;
  for (let at = 0; at < bytes.length; at++) {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    bytes[at] = state >>> 24;
    // The high byte of a block's f16 scale keeps its random sign, and makes the scale about 0.0044.
    if (at % BLOCK_BYTES === 1) bytes[at] = ((state >>> 24) & 0x80) | 0x1c;
  }
  return new Blob([bytes]);
}

/** So many bytes of a blob that is repeated without end, from an offset. */
function repeat(blob: Blob, offset: number, length: number): Blob {
  const start = offset % blob.size;
  return new Blob(range(Math.ceil((start + length) / blob.size)).map(() => blob)).slice(start, start + length);
}

function bytesOf(rows: number, columns: number): number {
  return ((rows * columns) / BLOCK_WEIGHTS) * BLOCK_BYTES;
}

function range(length: number): number[] {
  return Array.from({ length }, (_, index) => index);
}
