//! What fits in memory.

use std::hint::black_box;

use super::kv_cache::KvCache;
use super::logits_cache::LogitsCache;
use super::matrix::Packed;
use super::mixers::ConvolutionCache;
use crate::model::{Matrix, ModelConfig, Weights};
use crate::{Code, Error, Result};

const MIB: u64 = 1 << 20;

/// Wasm's 4 GiB, less room for the tokenizer, grammars and a step's activations.
const LIMIT: u64 = (4096 - 384) * MIB;

/// What must stay free after a reservation, for the plain allocations of reading weights and of a step.
const SCRATCH: usize = 24 << 20;

/// The bytes of a model's weights, and those of its caches once they are full.
pub fn weight_and_cache_bytes(model: &ModelConfig, weights: &dyn Weights, slots: usize) -> (u64, u64) {
    let matrices = model.matrices().map(|matrix| match matrix {
        Matrix::LayerEmbedding => weights.layout(matrix).bytes(model.shape(matrix)),
        _ => Packed::bytes(weights.layout(matrix), model.shape(matrix)),
    });
    let caches = [
        KvCache::new(model).bytes(slots),
        ConvolutionCache::new(model).bytes(slots),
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

/// An empty list with room for `length` items, or an error where a plain allocation would abort.
pub fn reserve<T>(length: usize) -> Result<Vec<T>> {
    let mut list = Vec::new();
    let mut scratch = Vec::<u8>::new();
    list.try_reserve_exact(length).and_then(|()| black_box(&mut scratch).try_reserve_exact(SCRATCH)).map_err(|_| {
        let size = (length as u64).saturating_mul(size_of::<T>() as u64).div_ceil(MIB);
        let message = format!(
            "There is no memory for another {size} MiB of the model or its cache. Use a smaller `contextLength`, fewer \
             bits a weight, or a smaller model."
        );
        Error::new(Code::OutOfMemory, message)
    })?;
    Ok(list)
}
