//! Linear attention by the gated delta rule.

use std::cell::RefCell;

use super::delta_cache::{COLUMNS_IN_BLOCK, DeltaCache, matrix_length};
use super::filter::filter;
use crate::Result;
use crate::backend::cpu::parameters::Parameters;
use crate::backend::cpu::pointwise::{activate, from_half, gate, scale, sigmoid, to_half};
use crate::backend::simd::*;
use crate::backend::{Run, Scan};
use crate::model::{Activation, DeltaRule, Matrix, Vector};

/// Added under the root of the length of a query or a key.
const LENGTH_EPSILON: f32 = 1e-6;

/// Far below what shows in an output. A smaller decay would fill a matrix with subnormal floats, which are slow.
const LEAST_DECAY: f32 = 1e-12;

/// What one token does to the matrices.
struct Update {
    /// Filtered and activated, with the queries and keys normed.
    qkv: Vec<f32>,
    /// The decay and the beta of each value head.
    gates: Vec<[f32; 2]>,
}

/// Writes the whole batch's records, and then does its scans.
pub async fn delta_rule(
    parameters: &Parameters,
    (layer, rule): (usize, &DeltaRule),
    cache: &RefCell<DeltaCache>,
    runs: &[Run],
    inputs: &[f32],
) -> Result<Vec<f32>> {
    let matrices =
        [Matrix::DeltaInput, Matrix::DeltaDecay, Matrix::DeltaBeta, Matrix::DeltaGate].map(|kind| kind(layer));
    let [qkv, decays, betas, mut gates] = parameters.multiply(matrices, inputs).await?;
    let scans = || runs.iter().flat_map(|run| &run.scans);
    let rows = qkv.chunks(rule.qkv_size()).zip(decays.chunks(rule.value_heads)).zip(betas.chunks(rule.value_heads));
    for (&record, ((qkv, decays), betas)) in scans().flat_map(Scan::written).zip(rows) {
        let values = qkv.iter().chain(decays).chain(betas);
        cache.borrow_mut().record_mut(layer, record).iter_mut().zip(values).for_each(|(half, &x)| *half = to_half(x));
    }

    let (mut outputs, mut first) = (vec![0.0; gates.len()], 0);
    for scan in scans() {
        let updates = updates(parameters, (layer, rule), &cache.borrow(), scan);
        let own = first..first + scan.rows * rule.output_size();
        first = own.end;
        for head in 0..rule.value_heads {
            scan_head(&mut cache.borrow_mut(), (layer, rule), (scan, &updates), head, &mut outputs[own.clone()]);
            parameters.pace.maybe_yield().await;
        }
    }
    parameters.norm(&mut outputs, Vector::DeltaNorm(layer));
    gate(&mut gates, &outputs, Activation::Silu);
    let [output] = parameters.multiply([Matrix::DeltaOutput(layer)], &gates).await?;
    Ok(output)
}

fn updates(
    parameters: &Parameters,
    (layer, rule): (usize, &DeltaRule),
    cache: &DeltaCache,
    scan: &Scan,
) -> Vec<Update> {
    let [weights, rates, biases] =
        [Vector::Filter, Vector::DecayRate, Vector::DecayBias].map(|kind| parameters.vector(kind(layer)));
    let records: Vec<_> = scan.history.iter().chain(&scan.records).map(|&record| cache.record(layer, record)).collect();
    let update = |index: usize| {
        let mut qkv = vec![0.0; rule.qkv_size()];
        filter(weights, records[..=index].iter().rev().copied(), &mut qkv);
        activate(&mut qkv, Activation::Silu);
        for head in qkv.chunks_mut(rule.key_size).take(2 * rule.key_heads) {
            scale(head, (sum_of_squares(head) + LENGTH_EPSILON).sqrt().recip());
        }
        scale(&mut qkv[..rule.key_heads * rule.key_size], (rule.key_size as f32).sqrt().recip());

        let (decays, betas) = records[index][rule.qkv_size()..].split_at(rule.value_heads);
        let gates = |head: usize| {
            let decay = (rates[head] * softplus(from_half(decays[head]) + biases[head])).exp();
            [if decay < LEAST_DECAY { 0.0 } else { decay }, sigmoid(from_half(betas[head]))]
        };
        Update { qkv, gates: (0..rule.value_heads).map(gates).collect() }
    };
    (scan.history.len()..records.len()).map(update).collect()
}

fn softplus(x: f32) -> f32 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

/// Takes one head's matrix through a scan, and writes the head's part of the scan's rows.
fn scan_head(
    cache: &mut DeltaCache,
    (layer, rule): (usize, &DeltaRule),
    (scan, updates): (&Scan, &[Update]),
    head: usize,
    outputs: &mut [f32],
) {
    let DeltaRule { key_heads, key_size, value_size, .. } = *rule;
    let own = head * matrix_length(rule)..(head + 1) * matrix_length(rule);
    let mut matrix =
        scan.from.map_or_else(|| vec![0.0; own.len()], |from| cache.state(layer, from)[own.clone()].to_vec());
    for (index, Update { qkv, gates }) in updates.iter().enumerate() {
        let query = &qkv[rule.key_head(head) * key_size..][..key_size];
        let key = &qkv[(key_heads + rule.key_head(head)) * key_size..][..key_size];
        let values = &qkv[2 * key_heads * key_size + head * value_size..][..value_size];
        let row = (index + scan.rows).checked_sub(updates.len());
        let blocks = matrix.as_chunks_mut().0.chunks_mut(key_size).zip(values.chunks(COLUMNS_IN_BLOCK));
        for (column, (block, values)) in (head * value_size..).step_by(COLUMNS_IN_BLOCK).zip(blocks) {
            let read = update_block(block, query, key, values, gates[head]);
            if let Some(row) = row {
                outputs[row * rule.output_size() + column..][..values.len()].copy_from_slice(&read[..values.len()]);
            }
        }
    }
    if let Some(to) = scan.to {
        cache.state(layer, to)[own].copy_from_slice(&matrix);
    }
}

type Columns = [f32; COLUMNS_IN_BLOCK];

/// Updates some columns of a matrix, and returns their products with the query. This is where the time goes.
#[inline(never)]
fn update_block(block: &mut [Columns], query: &[f32], key: &[f32], values: &[f32], [decay, beta]: [f32; 2]) -> Columns {
    const VECTORS: usize = COLUMNS_IN_BLOCK / 4;
    let mut recalled = [splat::<F32x4>(0.0); VECTORS];
    for (columns, &key) in block.iter().zip(key) {
        for (sum, four) in recalled.iter_mut().zip(columns.as_chunks::<4>().0) {
            *sum += load(four, 0.0) * key;
        }
    }
    let value = |vector: usize| load(values.get(4 * vector..).unwrap_or_default(), 0.0);
    let deltas: [F32x4; VECTORS] = std::array::from_fn(|vector| (value(vector) - recalled[vector] * decay) * beta);

    let mut read = [splat::<F32x4>(0.0); VECTORS];
    for ((columns, &key), &query) in block.iter_mut().zip(key).zip(query) {
        for ((sum, delta), four) in read.iter_mut().zip(deltas).zip(columns.as_chunks_mut::<4>().0) {
            let updated = load(four, 0.0) * decay + delta * key;
            updated.store_array(four);
            *sum += updated * query;
        }
    }
    std::array::from_fn(|column| read[column / 4][column % 4])
}
