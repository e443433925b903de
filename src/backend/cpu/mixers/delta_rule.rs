//! Linear attention by the gated delta rule.

use std::cell::RefCell;

use cpu_kernels::{Task, delta_rule as kernel};

use super::delta_cache::DeltaCache;
use super::filter::filter;
use crate::Result;
use crate::backend::cpu::dispatcher::Work;
use crate::backend::cpu::parameters::Parameters;
use crate::backend::cpu::pointwise::{activate, from_half, gate, scale, sigmoid, to_half};
use crate::backend::simd::sum_of_squares;
use crate::backend::{Run, Scan};
use crate::model::{Activation, DeltaRule, Matrix, Vector};

/// Added under the root of the length of a query or a key.
const LENGTH_EPSILON: f32 = 1e-6;

/// Far below what shows in an output. A smaller decay would fill a matrix with subnormal floats, which are slow.
const LEAST_DECAY: f32 = 1e-12;

/// About how many multiplications of a matrix product it costs to update one number of a state.
const UPDATE_COST: usize = 8;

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

    let mut outputs = Vec::with_capacity(gates.len());
    for scan in scans() {
        outputs.extend(run_scan(parameters, (layer, rule), cache, scan).await?);
    }
    parameters.norm(&mut outputs, Vector::DeltaNorm(layer));
    gate(&mut gates, &outputs, Activation::Silu);
    let [output] = parameters.multiply([Matrix::DeltaOutput(layer)], &gates).await?;
    Ok(output)
}

/// The outputs of a scan's rows.
async fn run_scan(
    parameters: &Parameters,
    (layer, rule): (usize, &DeltaRule),
    cache: &RefCell<DeltaCache>,
    scan: &Scan,
) -> Result<Vec<f32>> {
    let DeltaRule { key_heads, value_heads, key_size, value_size, .. } = *rule;
    let job = parameters.dispatcher.job().await;
    let tokens = job.send(&prepare_tokens(parameters, (layer, rule), &cache.borrow(), scan))?;
    let [from, to] = [scan.from, scan.to].map(|state| cache.borrow().state(layer, state));
    let (sharing, outputs) = (rule.sharing(), job.room(scan.rows * rule.output_size())?);
    let task = kernel::Scan { key_heads, value_heads, key_size, value_size, sharing, from, to, tokens, outputs };
    let cost = scan.records.len() * key_size * kernel::COLUMNS * UPDATE_COST;
    // SAFETY: a unit uses only its own block of the states and its own columns of the outputs.
    unsafe { job.run(&[Work { task: Task::Scan(task), units: task.units(), cost }]).await? };
    Ok(job.receive(outputs))
}

/// Turns a scan's records into the kernel's tokens.
fn prepare_tokens(
    parameters: &Parameters,
    (layer, rule): (usize, &DeltaRule),
    cache: &DeltaCache,
    scan: &Scan,
) -> Vec<f32> {
    let [weights, rates, biases] =
        [Vector::Filter, Vector::DecayRate, Vector::DecayBias].map(|kind| parameters.vector(kind(layer)));
    let records: Vec<_> = scan.history.iter().chain(&scan.records).map(|&record| cache.record(layer, record)).collect();
    let mut tokens = vec![0.0; scan.records.len() * rule.record_size()];
    for (index, token) in (scan.history.len()..).zip(tokens.chunks_mut(rule.record_size())) {
        let (qkv, gates) = token.split_at_mut(rule.qkv_size());
        filter(weights, records[..=index].iter().rev().copied(), qkv);
        activate(qkv, Activation::Silu);
        for head in qkv.chunks_mut(rule.key_size).take(2 * rule.key_heads) {
            scale(head, (sum_of_squares(head) + LENGTH_EPSILON).sqrt().recip());
        }
        scale(&mut qkv[..rule.key_heads * rule.key_size], (rule.key_size as f32).sqrt().recip());

        let (decays, betas) = records[index][rule.qkv_size()..].split_at(rule.value_heads);
        for (head, gates) in gates.as_chunks_mut().0.iter_mut().enumerate() {
            let decay = (rates[head] * softplus(from_half(decays[head]) + biases[head])).exp();
            *gates = [if decay < LEAST_DECAY { 0.0 } else { decay }, sigmoid(from_half(betas[head]))];
        }
    }
    tokens
}

fn softplus(x: f32) -> f32 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}
