// Writes a GGUF of any shape, with random Q4_0 matrices and a tokenizer of bytes.

import { randomBytes } from "node:crypto";
import { open } from "node:fs/promises";

/** A `Float32Array` is a list of floats, and any other number a whole one unless it has a fraction. */
export type Value = string | number | boolean | string[] | number[] | boolean[] | Float32Array;

/** A matrix of random weights, or floats that all have one value. */
export interface Tensor {
  name: string;
  /** Columns first. */
  shape: number[];
  fill?: number;
}

const ALIGNMENT = 32;
const [F32, Q4_0] = [0, 2];
const [BLOCK_WEIGHTS, BLOCK_BYTES] = [32, 18];
const [UINT32, FLOAT32, BOOL, STRING, ARRAY] = [4, 6, 7, 8, 9];
/** 2⁻⁸ as a half float, at which a matrix about keeps the size of its input. */
const SCALE = 0x1c00;

const bytes = Array.from({ length: 256 }, (_, byte) => `<0x${byte.toString(16).toUpperCase().padStart(2, "0")}>`);
const TOKENIZER = {
  "tokenizer.ggml.model": "llama",
  "tokenizer.ggml.tokens": ["<unk>", "<s>", "</s>", ...bytes],
  "tokenizer.ggml.token_type": [2, 3, 3, ...bytes.map(() => 6)],
  "tokenizer.ggml.scores": new Float32Array(3 + bytes.length),
  "tokenizer.ggml.bos_token_id": 1,
  "tokenizer.ggml.eos_token_id": 2,
};

export function tensorBytes({ shape, fill }: Tensor): number {
  const count = shape.reduce((product, size) => product * size);
  return fill === undefined ? (count / BLOCK_WEIGHTS) * BLOCK_BYTES : 4 * count;
}

export async function writeRandomGguf(path: string, metadata: Record<string, Value>, tensors: Tensor[]): Promise<void> {
  const entries = Object.entries({ ...metadata, ...TOKENIZER });
  const parts = [Buffer.from("GGUF"), u32(3), u64(tensors.length), u64(entries.length)];
  for (const [key, value] of entries) parts.push(text(key), u32(typeOf(value)), encode(value));
  let offset = 0;
  for (const tensor of tensors) {
    const type = tensor.fill === undefined ? Q4_0 : F32;
    parts.push(text(tensor.name), u32(tensor.shape.length), ...tensor.shape.map(u64), u32(type), u64(offset));
    offset += aligned(tensorBytes(tensor));
  }

  const blocks = randomBytes(BLOCK_BYTES * 2 ** 20);
  // The codes are not centred on zero, so the scales take both signs.
  for (let at = 0; at < blocks.length; at += BLOCK_BYTES)
    blocks.writeUInt16LE(SCALE | (blocks.readUInt16LE(at) & 0x8000), at);
  const file = await open(path, "w");
  try {
    const header = Buffer.concat(parts);
    await file.writeFile(Buffer.concat([header], aligned(header.length)));
    for (const tensor of tensors) {
      const length = aligned(tensorBytes(tensor));
      const source = tensor.fill === undefined ? blocks : Buffer.alloc(length, f32(tensor.fill));
      for (let left = length; left > 0; left -= source.length) await file.writeFile(source.subarray(0, left));
    }
  } finally {
    await file.close();
  }
}

function typeOf(value: Value): number {
  if (typeof value === "object") return ARRAY;
  if (typeof value === "number") return Number.isInteger(value) ? UINT32 : FLOAT32;
  return typeof value === "string" ? STRING : BOOL;
}

function encode(value: Value): Buffer {
  if (typeof value === "string") return text(value);
  if (typeof value === "boolean") return Buffer.of(Number(value));
  if (typeof value === "number") return Number.isInteger(value) ? u32(value) : f32(value);
  if (value instanceof Float32Array) return Buffer.concat([u32(FLOAT32), u64(value.length), Buffer.from(value.buffer)]);
  return Buffer.concat([u32(typeOf(value[0] ?? 0)), u64(value.length), ...value.map(encode)]);
}

const aligned = (length: number) => Math.ceil(length / ALIGNMENT) * ALIGNMENT;
const u32 = (value: number): Buffer => Buffer.from(Uint32Array.of(value).buffer);
const u64 = (value: number): Buffer => Buffer.from(BigUint64Array.of(BigInt(value)).buffer);
const f32 = (value: number): Buffer => Buffer.from(Float32Array.of(value).buffer);
const text = (value: string): Buffer => Buffer.concat([u64(Buffer.byteLength(value)), Buffer.from(value)]);
