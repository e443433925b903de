"""Writes a GGUF of random weights in the shape of Llama 3.2 1B, with another file's tokenizer.

    python random_gguf.py TOKENIZER.gguf TYPE LAYERS FILE.gguf

TYPE is a tensor type, or Q4_K_M for the mix that llama-quantize makes. Speed does not depend on the weights.
"""

import sys

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type

HIDDEN, FEED_FORWARD, HEADS, KV_HEADS, HEAD_SIZE = 2048, 8192, 32, 8, 64

# Where a block has its half floats, and what they are multiplied by to make weights of about 1.
SCALES = {
    Type.Q8_0: {0: 1 / 74},
    Type.Q4_0: {0: 1 / 5},
    Type.Q5_0: {0: 1 / 9},
    Type.Q4_K: {0: 1 / 250, 2: 7.5 / 250},
    Type.Q5_K: {0: 1 / 500, 2: 15.5 / 500},
    Type.Q6_K: {208: 1 / 1400},
    Type.IQ4_NL: {0: 1 / 70},
    Type.IQ4_XS: {0: 1 / 1300},
}


def add_matrix(writer, rng, name, rows, columns, kind, zero_rows=()):
    weights, size = gguf.GGML_QUANT_SIZES[kind]
    words = rng.integers(2**63, size=rows * columns // weights * size // 8, dtype=np.uint64)
    blocks = words.view(np.uint8).reshape(-1, size)
    # Half of the scales are negative, so that the weights have no common mean.
    signs = rng.choice(np.array([-1, 1], np.float32), size=(len(blocks), 1))
    for place, scale in SCALES[kind].items():
        blocks[:, place : place + 2] = (signs * scale / columns**0.5).astype(np.float16).view(np.uint8)
    matrix = blocks.reshape(rows, -1)
    matrix[list(zero_rows)] = 0
    writer.add_tensor(f"{name}.weight", matrix, raw_dtype=kind)


def main(source, name, layers, path):
    writer, rng = gguf.GGUFWriter(path, "llama"), np.random.default_rng(1)
    fields = gguf.GGUFReader(source).fields
    for key, field in fields.items():
        if key.startswith("tokenizer."):
            is_list = field.types[0] == gguf.GGUFValueType.ARRAY
            writer.add_key_value(key, field.contents(), field.types[0], field.types[-1] if is_list else None)
    writer.add_block_count(layers)
    writer.add_context_length(4096)
    writer.add_embedding_length(HIDDEN)
    writer.add_feed_forward_length(FEED_FORWARD)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KV_HEADS)
    writer.add_layer_norm_rms_eps(1e-5)

    usual, finer = (Type.Q4_K, Type.Q6_K) if name == "Q4_K_M" else (Type[name], Type[name])
    ones = np.ones(HIDDEN, np.float32)
    tokens = fields["tokenizer.ggml.tokens"].contents()
    # wllama fails on a reply that is not UTF-8, so only tokens of plain ASCII may be among the likeliest.
    unlikely = [index for index, token in enumerate(tokens) if not token.lstrip("Ġ").isascii()]
    add_matrix(writer, rng, "token_embd", len(tokens), HIDDEN, finer, unlikely)
    writer.add_tensor("output_norm.weight", ones)
    for layer in range(layers):
        edge = layers // 8
        mixed = finer if layer < edge or layer >= 7 * layers // 8 or (layer - edge) % 3 == 2 else usual
        for matrix, rows, columns, kind in [
            ("attn_q", HEADS * HEAD_SIZE, HIDDEN, usual),
            ("attn_k", KV_HEADS * HEAD_SIZE, HIDDEN, usual),
            ("attn_v", KV_HEADS * HEAD_SIZE, HIDDEN, mixed),
            ("attn_output", HIDDEN, HEADS * HEAD_SIZE, usual),
            ("ffn_gate", FEED_FORWARD, HIDDEN, usual),
            ("ffn_up", FEED_FORWARD, HIDDEN, usual),
            ("ffn_down", HIDDEN, FEED_FORWARD, mixed),
        ]:
            add_matrix(writer, rng, f"blk.{layer}.{matrix}", rows, columns, kind)
        for norm in ["attn_norm", "ffn_norm"]:
            writer.add_tensor(f"blk.{layer}.{norm}.weight", ones)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4])
