//! The dispatches of the parts of a layer that look at other tokens.

use std::collections::HashMap;

use super::caches::Items;
use super::kernels::{self, Buffer, HeadVectors, KvCache, Pointwise, Product, SegmentNorm};
use super::pass::Pass;
use super::plan::{cache_bytes, split_bytes, state_bytes};
use crate::backend::{RECORDS, STATES};
use crate::model::{Attention, DeltaRule, Matrix, Mixer, Vector};

/// What the layers' attentions share.
pub(super) struct Mixers {
    splits: Buffer,
    /// By the layer that writes it.
    kv_caches: HashMap<usize, KvCache>,
}

impl Mixers {
    pub fn new(pass: &Pass) -> Self {
        let splits = Buffer::storage(pass.device, "splits", pass.plan.splits as u64 * split_bytes(pass.model));
        Self { splits, kv_caches: HashMap::new() }
    }

    /// Adds a layer's mixer, up to its last matrix. Returns that matrix and its input.
    pub fn add(&mut self, pass: &mut Pass, n: usize, residual: &Buffer) -> (Matrix, Buffer) {
        let norm = (!pass.model.is_encoder()).then(|| pass.vectors(&[Vector::MixerNorm(n)]));
        let input = (norm.as_ref().map_or(Product::Store, Product::Qkv), residual);
        match pass.model.layers[n].mixer {
            Mixer::Attention(heads) => (Matrix::AttentionOutput(n), self.attention(pass, (n, &heads), input)),
            Mixer::ShortConvolution { taps } => (Matrix::ConvolutionOutput(n), convolution(pass, (n, taps), input)),
            Mixer::DeltaRule(rule) => (Matrix::DeltaOutput(n), delta_rule(pass, (n, &rule), input)),
        }
    }

    fn attention(&mut self, pass: &mut Pass, (n, heads): (usize, &Attention), (product, input): Input) -> Buffer {
        let (device, model) = (pass.device, pass.model);
        let (matrices, norms) = if heads.shared_kv.is_some() { (1, 1) } else { (3, 2) };
        let biases = [Vector::QueryBias(n), Vector::KeyBias(n), Vector::ValueBias(n)];
        let vectors = HeadVectors {
            biases: heads.qkv_bias.then(|| pass.vectors(&biases[..matrices])),
            norms: heads.head_norms.then(|| pass.vectors(&[Vector::QueryNorm(n), Vector::KeyNorm(n)][..norms])),
        };
        let owner = heads.shared_kv.unwrap_or(n);
        let cache = self.kv_caches.entry(owner).or_insert_with(|| KvCache::new(device, pass.plan, heads));
        if owner == n {
            let items = |buffer: &Buffer| Items(buffer.clone(), cache_bytes(heads.kv_size(), 1));
            pass.caches.slots.extend([items(&cache.keys), items(&cache.values)]);
        }
        let [queries, attended] = ["queries", "mixed"].map(|name| pass.scratch(name, heads.query_size()));

        let qkv = [Matrix::Query(n), Matrix::Key(n), Matrix::Value(n)];
        let projected = pass.projected("projected", &qkv[..matrices], product, input);
        pass.dispatches.push(kernels::rope(device, (model, heads), &vectors, &projected, &queries, cache));
        pass.dispatches.extend(kernels::attend(device, (model, heads), &queries, cache, &self.splits, &attended));
        if heads.gate.is_some() {
            let gates = pass.projected("gates", &[Matrix::AttentionGate(n)], product, input);
            let operation = (Pointwise::SigmoidGate(heads.gate_size()), &gates);
            pass.dispatches.push(kernels::pointwise(device, model, operation, (&attended, heads.query_size())));
        }
        attended
    }
}

/// The residual stream, and how a product norms it.
type Input<'a> = (Product<'a>, &'a Buffer);

fn convolution(pass: &mut Pass, (n, taps): (usize, usize), (product, input): Input) -> Buffer {
    let projected = pass.projected("projected", &[Matrix::ConvolutionInput(n)], product, input);
    let (filter, output) = (pass.vectors(&[Vector::Filter(n)]), pass.scratch("mixed", pass.model.hidden_size));
    let cache =
        Buffer::storage(pass.device, "convolution inputs", cache_bytes(pass.model.hidden_size, pass.plan.slots));
    pass.dispatches.extend(kernels::convolution(pass.device, pass.plan, (&filter, taps), &cache, &projected, &output));
    pass.caches.slots.push(Items(cache, cache_bytes(pass.model.hidden_size, 1)));
    output
}

fn delta_rule(pass: &mut Pass, (n, rule): (usize, &DeltaRule), (product, input): Input) -> Buffer {
    let (device, width) = (pass.device, rule.output_size());
    let filter = pass.vectors(&[Vector::Filter(n)]);
    let decays = pass.vectors(&[Vector::DecayRate(n), Vector::DecayBias(n)]);
    let (norm, read) = (pass.vectors(&[Vector::DeltaNorm(n)]), pass.scratch("mixed", width));

    let matrices = [Matrix::DeltaInput(n), Matrix::DeltaDecay(n), Matrix::DeltaBeta(n)];
    let projected = pass.projected("projected", &matrices, product, input);
    let states = Buffer::storage(device, "states", state_bytes(rule));
    let records = Buffer::storage(device, "records", cache_bytes(rule.record_size(), RECORDS));
    pass.dispatches.extend(kernels::delta_rule(
        device,
        rule,
        [&filter, &decays],
        [&states, &records],
        &projected,
        &read,
    ));
    pass.caches.states.push(Items(states, state_bytes(rule) / STATES as u64));
    pass.caches.records.push(Items(records, cache_bytes(rule.record_size(), 1)));
    let gates = pass.projected("gates", &[Matrix::DeltaGate(n)], product, input);
    let operation = (SegmentNorm::Gated, rule.value_size);
    pass.dispatches.push(kernels::segment_norm(device, pass.model, operation, [&read, &norm], (&gates, width)));
    gates
}
