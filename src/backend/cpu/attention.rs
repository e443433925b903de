//! Attention with an online softmax: the context goes by in blocks, and no more than a block's scores are kept.

use std::ops::Range;

use super::cache::{Cache, DECODED_SHORTFALL, HALVES, Head, Part, decode};
use crate::backend::Slot;
use crate::backend::simd::*;
use crate::model::Description;

/// The queries that share a reading of the cache, one in each lane of their scores.
pub const LANES: usize = 4;

const BLOCK: usize = 32;

/// Queries and softmax weights are multiplied by this, to make up most of what decoded keys and values lack. The rest
/// is applied to the results, so that nothing overflows and nothing is denormal.
const BOOST: f32 = (1_u128 << 96) as f32;
const REST: f32 = DECODED_SHORTFALL / BOOST;

/// One head of one token.
struct Query {
    /// Where it is in the queries, and so where its result goes.
    place: Range<usize>,
    /// The positions that it sees.
    sees: Range<usize>,
}

/// Attends from the last tokens of a sequence, with those of their query heads that read `head`.
pub fn attend(model: &Description, cache: &Cache, head: Head, slots: &[Slot], queries: &[f32], outputs: &mut [f32]) {
    let (tokens, sharing) = (queries.len() / model.query_size(), model.heads / model.kv_heads);
    let query = |number: usize| {
        let (token, query_head) = (number / sharing, head.index * sharing + number % sharing);
        let (start, end) = ((token * model.heads + query_head) * model.head_size, slots.len() - tokens + token + 1);
        let first = model.layers[head.layer].window.map_or(0, |window| end.saturating_sub(window));
        Query { place: start..start + model.head_size, sees: first..end }
    };
    let context = Context { cache, head, slots, scale: model.attention_scale };
    for tile in (0..tokens * sharing).map(query).collect::<Vec<_>>().chunks(LANES) {
        match tile.len() {
            1 => context.attend::<1>(tile, queries, outputs),
            2 => context.attend::<2>(tile, queries, outputs),
            3 => context.attend::<3>(tile, queries, outputs),
            _ => context.attend::<4>(tile, queries, outputs),
        }
    }
}

struct Context<'a> {
    cache: &'a Cache,
    head: Head,
    slots: &'a [Slot],
    scale: f32,
}

impl Context<'_> {
    #[inline(never)]
    fn attend<const N: usize>(&self, tile: &[Query], queries: &[f32], outputs: &mut [f32]) {
        let mut boosted = vec![[splat::<F32x8>(0.0); N]; tile[0].place.len().div_ceil(HALVES)];
        let mut sums = boosted.clone();
        for (lane, query) in tile.iter().enumerate() {
            for (boosted, eight) in boosted.iter_mut().zip(queries[query.place.clone()].chunks(HALVES)) {
                boosted[lane] = load(eight, 0.0).combine(load(&eight[4..], 0.0)) * BOOST;
            }
        }
        let bounds = |bound: fn(&Query) -> usize| I32x4::from_fn(ISA, |lane| bound(&tile[lane % N]) as i32);
        let (starts, ends) = (bounds(|query| query.sees.start), bounds(|query| query.sees.end));
        let seen = tile[0].sees.start..tile[N - 1].sees.end;

        let (mut best, mut mass) = (splat::<F32x4>(f32::MIN), splat::<F32x4>(0.0));
        let (mut entries, mut weights) = ([&[][..]; BLOCK], [splat::<F32x4>(0.0); BLOCK]);
        for (first, slots) in seen.clone().step_by(BLOCK).zip(self.slots[seen].chunks(BLOCK)) {
            let (entries, weights) = (&mut entries[..slots.len()], &mut weights[..slots.len()]);
            self.cache.entries(self.head, slots, entries);
            score(&boosted, entries, weights);
            let earlier_best = best;
            let mut position = splat::<I32x4>(first as i32);
            for weight in &mut *weights {
                let visible = position.simd_ge(starts) & position.simd_lt(ends);
                *weight = visible.select(*weight * (REST * self.scale), splat(f32::NEG_INFINITY));
                best = larger(best, *weight);
                position += 1;
            }
            let decay = exp(earlier_best - best);
            mass *= decay;
            for weight in &mut *weights {
                *weight = exp(*weight - best);
                mass += *weight;
                *weight *= BOOST;
            }
            accumulate(&mut sums, decay, weights, entries);
        }

        for (lane, query) in tile.iter().enumerate() {
            for (eight, sums) in outputs[query.place.clone()].chunks_mut(HALVES).zip(&sums) {
                store(sums[lane] * (REST / mass[lane]), eight);
            }
        }
    }
}

/// The product of each key with each query.
#[inline(never)]
fn score<const N: usize>(queries: &[[F32x8; N]], entries: &[&[Part]], scores: &mut [F32x4]) {
    for (&entry, scores) in entries.iter().zip(scores) {
        let mut sums = [splat::<F32x4>(0.0); LANES];
        for (queries, part) in queries.iter().zip(entry) {
            let key = decode(part.key);
            for lane in 0..N {
                let (low, high) = (queries[lane] * key).split();
                sums[lane] += low + high;
            }
        }
        let add_neighbours = |a: F32x4, b: F32x4| a.unzip_low(b) + a.unzip_high(b);
        *scores = add_neighbours(add_neighbours(sums[0], sums[1]), add_neighbours(sums[2], sums[3]));
    }
}

/// Shrinks each query's sum by its `decay`, and adds the weighted values.
#[inline(never)]
fn accumulate<const N: usize>(sums: &mut [[F32x8; N]], decay: F32x4, weights: &[F32x4], entries: &[&[Part]]) {
    for (part, sums) in sums.iter_mut().enumerate() {
        let mut totals: [F32x8; N] = std::array::from_fn(|lane| sums[lane] * decay[lane]);
        for (weights, entry) in weights.iter().zip(entries) {
            let value = decode(entry[part].value);
            for lane in 0..N {
                totals[lane] += value * weights[lane];
            }
        }
        *sums = totals;
    }
}
