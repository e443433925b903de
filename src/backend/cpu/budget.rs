//! What fits in memory.

use super::kv_cache::KvCache;
use super::logits_cache::LogitsCache;
use super::matrix::Packed;
use super::memory::MIB;
use super::mixers::{ConvolutionCache, DeltaCache};
use crate::model::{Matrix, ModelConfig, Weights};
use crate::{Code, Error, Result};

/// Wasm's 4 GiB, less room for the tokenizer, grammars and a step's activations.
const LIMIT: u64 = (4096 - 384) * MIB;

/// Ample room in the kernels' memory for the arguments and results of a step.
const SCRATCH: u64 = 256 * MIB;

/// The bytes of a model's weights, and those of its caches once they are full.
pub fn weight_and_cache_bytes(model: &ModelConfig, weights: &dyn Weights, slots: usize) -> (u64, u64) {
    let matrices = model.matrices().map(|matrix| match matrix {
        Matrix::LayerEmbedding => weights.layout(matrix).bytes(model.shape(matrix)),
        _ => Packed::bytes(weights.layout(matrix), model.shape(matrix)),
    });
    let caches = [
        KvCache::new(model).bytes(slots),
        ConvolutionCache::new(model).bytes(slots),
        DeltaCache::new(model).bytes(),
        LogitsCache::bytes(model.vocab_size),
    ];
    (matrices.fold(0, u64::saturating_add), caches.into_iter().fold(0, u64::saturating_add))
}

/// Refuses a model that would not fit in wasm's memory with a full cache. It reads no weights.
pub fn check(model: &ModelConfig, weights: &dyn Weights, slots: usize) -> Result<()> {
    let (weights, cache) = weight_and_cache_bytes(model, weights, slots);
    if weights.saturating_add(cache) <= LIMIT {
        return Ok(());
    }
    let shorter = if weights < LIMIT { "a smaller `contextLength`, " } else { "" };
    let message = format!(
        "The model needs {} MiB for its weights and {} MiB for a cache of {slots} tokens, but on the CPU backend \
         WebAssembly leaves room for {} MiB. Use {shorter}fewer bits a weight (`quantize: \"q4_0\"`, or another \
         GGUF), a smaller model, or WebGPU.",
        weights.div_ceil(MIB),
        cache.div_ceil(MIB),
        LIMIT / MIB,
    );
    Err(Error::new(Code::OutOfMemory, message))
}

/// The most that the kernels' memory grows to, for a model that has passed [`check`].
pub fn kernel_memory(model: &ModelConfig, weights: &dyn Weights, slots: usize) -> u64 {
    let matrices = model.matrices().filter(|&matrix| matrix != Matrix::LayerEmbedding);
    let weights: u64 = matrices.map(|matrix| Packed::bytes(weights.layout(matrix), model.shape(matrix))).sum();
    weights + KvCache::new(model).bytes(slots) + DeltaCache::new(model).state_bytes() + SCRATCH
}
