//! Attention with an online softmax: the context goes by in blocks, and no more than a block's scores are kept.

use std::ops::Range;

use super::fixed::{round_head, round_pairs};
use super::kv_cache::{Entry, Head, KvCache, PART};
use crate::backend::Slot;
use crate::backend::simd::*;
use crate::model::Attention;

/// The queries that share a reading of the cache, one in each lane of their scores.
pub const LANES: usize = 4;

/// The positions in a block. They are taken two at a time, as the integer instruction takes them.
const BLOCK: usize = 32;

/// The most that a block's weights add up to as integers, so that their products with values fit 32 bits.
const HEAVIEST_BLOCK: f32 = 65_500.0;

/// One head of one token.
struct Query {
    /// Where it is in the queries, and so where its result goes.
    place: Range<usize>,
    /// The positions that it sees.
    sees: Range<usize>,
}

/// What the queries of one call share.
#[derive(Clone, Copy)]
struct Context<'a> {
    cache: &'a KvCache,
    head: Head,
    slots: &'a [Slot],
    scale: f32,
}

/// Attends from the last tokens of a sequence, with those of their query heads that read `head`.
pub fn attend(
    attention: &Attention,
    cache: &KvCache,
    head: Head,
    slots: &[Slot],
    queries: &[f32],
    outputs: &mut [f32],
) {
    let (tokens, sharing) = (queries.len() / attention.query_size(), attention.heads / attention.kv_heads);
    let query = |number: usize| {
        let (token, query_head) = (number / sharing, head.index * sharing + number % sharing);
        let (start, end) =
            ((token * attention.heads + query_head) * attention.head_size, slots.len() - tokens + token + 1);
        let first = attention.window.map_or(0, |window| end.saturating_sub(window));
        Query { place: start..start + attention.head_size, sees: first..end }
    };
    let context = Context { cache, head, slots, scale: attention.scale };
    for tile in (0..tokens * sharing).map(query).collect::<Vec<_>>().chunks(LANES) {
        let attend = [Tile::<1>::attend, Tile::<2>::attend, Tile::<3>::attend, Tile::<4>::attend][tile.len() - 1];
        attend(tile, context, queries, outputs);
    }
}

/// `N` queries, and what they have drawn from the blocks so far.
struct Tile<const N: usize> {
    parts: Vec<[I16x8; N]>,
    scales: F32x4,
    starts: I32x4,
    ends: I32x4,
    /// The best score, to which `mass` and `sums` are relative.
    best: F32x4,
    mass: F32x4,
    sums: Vec<[F32x8; N]>,
}

impl<const N: usize> Tile<N> {
    fn attend(tile: &[Query], context: Context, queries: &[f32], outputs: &mut [f32]) {
        let Context { cache, head, slots, scale } = context;
        let seen = tile[0].sees.start..tile[N - 1].sees.end;
        let mut state = Self::new(tile, queries, scale);
        let (mut entries, mut weights) = ([[Entry::default(); 2]; BLOCK / 2], [[splat::<F32x4>(0.0); 2]; BLOCK / 2]);
        for (first, slots) in seen.clone().step_by(BLOCK).zip(slots[seen].chunks(BLOCK)) {
            let pairs = slots.len().div_ceil(2);
            let (entries, weights) = (&mut entries[..pairs], &mut weights[..pairs]);
            for (entries, slots) in entries.iter_mut().zip(slots.chunks(2)) {
                // An odd one out is repeated, at a position that no query sees.
                *entries = [cache.entry(head, slots[0]), cache.entry(head, slots[slots.len() - 1])];
            }
            state.score(entries, weights);
            let decay = state.soften(first, weights.as_flattened_mut());
            state.accumulate(entries, weights, decay);
        }
        for (lane, query) in tile.iter().enumerate() {
            for (output, sums) in outputs[query.place.clone()].chunks_mut(PART).zip(&state.sums) {
                store(sums[lane] / state.mass[lane], output);
            }
        }
    }

    fn new(tile: &[Query], queries: &[f32], attention_scale: f32) -> Self {
        let length = tile[0].place.len().div_ceil(PART);
        let (mut parts, mut scales) = (vec![[splat(0); N]; length], splat::<F32x4>(0.0));
        for (lane, query) in tile.iter().enumerate() {
            let (scale, integers) = round_head(&queries[query.place.clone()]);
            scales[lane] = scale * attention_scale;
            parts.iter_mut().zip(integers).for_each(|(parts, part)| parts[lane] = part);
        }
        Self {
            parts,
            scales,
            starts: I32x4::from_fn(ISA, |lane| tile[lane % N].sees.start as i32),
            ends: I32x4::from_fn(ISA, |lane| tile[lane % N].sees.end as i32),
            best: splat(f32::MIN),
            mass: splat(0.0),
            sums: vec![[splat(0.0); N]; length],
        }
    }

    /// Multiplies each key with each query.
    #[inline(never)]
    fn score(&self, entries: &[[Entry; 2]], scores: &mut [[F32x4; 2]]) {
        for ([a, b], scores) in entries.iter().zip(scores) {
            let mut sums = [[splat::<I32x4>(0); LANES]; 2];
            for ((queries, a), b) in self.parts.iter().zip(a.parts).zip(b.parts) {
                for lane in 0..N {
                    sums[0][lane] += queries[lane].pairwise_dot_product(a.key);
                    sums[1][lane] += queries[lane].pairwise_dot_product(b.key);
                }
            }
            *scores = [totals(sums[0]) * self.scales * a.scales.key, totals(sums[1]) * self.scales * b.scales.key];
        }
    }

    /// Turns the scores of the positions from `first` on into weights, and returns what earlier weights shrink by.
    #[inline(never)]
    fn soften(&mut self, first: usize, scores: &mut [F32x4]) -> F32x4 {
        let (mut best, mut position) = (self.best, splat::<I32x4>(first as i32));
        for score in &mut *scores {
            let seen = position.simd_ge(self.starts) & position.simd_lt(self.ends);
            *score = seen.select(*score, splat(f32::NEG_INFINITY));
            best = larger(best, *score);
            position += 1;
        }
        let decay = exp(self.best - best);
        let mut mass = self.mass * decay;
        for score in scores {
            *score = exp(*score - best);
            mass += *score;
        }
        (self.best, self.mass) = (best, mass);
        decay
    }

    /// Shrinks the sums by `decay`, and adds the weighted values.
    #[inline(never)]
    fn accumulate(&mut self, entries: &[[Entry; 2]], weights: &mut [[F32x4; 2]], decay: F32x4) {
        // The floor covers a query that gives the block no weight.
        let (mut total, mut peak) = (splat::<F32x4>(1e-30), splat::<F32x4>(0.0));
        for (weight, entry) in weights.as_flattened_mut().iter_mut().zip(entries.as_flattened()) {
            *weight *= entry.scales.value;
            (total, peak) = (total + *weight, larger(peak, *weight));
        }
        let scales = larger(total / HEAVIEST_BLOCK, peak / f32::from(i16::MAX));
        let (mut pairs, inverse) = ([splat::<I32x4>(0); BLOCK / 2], scales.recip());
        for (pair, [a, b]) in pairs.iter_mut().zip(&*weights) {
            *pair = round_pairs(*a * inverse, *b * inverse);
        }

        for (part, sums) in self.sums.iter_mut().enumerate() {
            let mut block = [splat::<I32x8>(0); N];
            for ([a, b], pair) in entries.iter().zip(&pairs) {
                let (low, high) = a.parts[part].value.interleave(b.parts[part].value);
                for lane in 0..N {
                    block[lane] +=
                        low.combine(high).pairwise_dot_product(splat::<I32x8>(pair[lane]).bitcast::<I16x16>());
                }
            }
            for lane in 0..N {
                sums[lane] = sums[lane] * decay[lane] + block[lane].to_float::<F32x8>() * scales[lane];
            }
        }
    }
}

/// The sum of each vector's lanes.
#[inline(always)]
fn totals([a, b, c, d]: [I32x4; LANES]) -> F32x4 {
    let add_neighbours = |a: I32x4, b: I32x4| a.unzip_low(b) + a.unzip_high(b);
    add_neighbours(add_neighbours(a, b), add_neighbours(c, d)).to_float()
}
