//! Lowers a network's operations to a fixed list of dispatches. It allocates and binds, and reads no weights.

mod layer_input;

use std::collections::HashMap;

use indexmap::IndexMap;

use super::Device;
use super::caches::{Caches, Items};
use super::kernels::*;
use super::plan::{cache_bytes, row_bytes, split_bytes, state_bytes};
use crate::Result;
use crate::backend::{RECORDS, STATES};
use crate::model::{Matrix, Network, Norm, Op, Out, Pointwise, Pool, Value, Vector, Weights, read_ahead};

/// The dispatches of a network, and the buffers of theirs that still need their weights.
pub(super) struct Lowering<'a> {
    pub dispatches: Vec<Dispatch>,
    pub caches: Caches,
    device: &'a Device,
    plan: &'a Plan,
    network: &'a Network,
    weights: &'a dyn Weights,
    results: &'a Results,
    /// A buffer for each of the network's values. A value never changes its width, so its padding stays zero.
    values: Vec<Activations>,
    attention_scratch: AttentionScratch,
    split_input: Buffer,
    /// By the layer that writes it.
    kv_caches: HashMap<usize, KvCache>,
    matrices: IndexMap<Vec<Matrix>, FusedWeights>,
    vectors: IndexMap<Vec<Vector>, Buffer>,
}

impl<'a> Lowering<'a> {
    pub fn new(device: &'a Device, plan: &'a Plan, weights: &'a dyn Weights, results: &'a Results) -> Self {
        let network = &plan.network;
        let allocate = |value: &Value| match *value == network.output {
            true => results.hidden_states.clone(),
            false => Activations::new(device, plan.rows, value.width),
        };
        let query_size = network.attentions().map(|(_, heads)| heads.query_size()).max().unwrap_or(0);
        let widest_input = network.matrices().map(|matrix| network.shape(matrix).1).max().unwrap_or(0);
        let mut lowering = Self {
            dispatches: vec![],
            caches: Caches::default(),
            device,
            plan,
            network,
            weights,
            results,
            values: network.values.iter().map(allocate).collect(),
            attention_scratch: AttentionScratch {
                queries: Activations::new(device, plan.rows, query_size).buffer,
                splits: Buffer::storage(device, "splits", plan.splits as u64 * split_bytes(network)),
            },
            split_input: split_input(device, plan.rows, widest_input),
            kv_caches: HashMap::new(),
            matrices: IndexMap::new(),
            vectors: IndexMap::new(),
        };
        let (mut ops, mut only_if_queried) = (&network.ops[..], false);
        while let Some(op) = ops.first() {
            only_if_queried |= matches!(op, Op::KeepQueriedRows);
            let (count, dispatches) = lowering.lower_layer_input(ops).unwrap_or_else(|| (1, lowering.lower(op)));
            for dispatch in dispatches {
                lowering.dispatches.push(if only_if_queried {
                    dispatch.only_if(|it| it.outputs > 0)
                } else {
                    dispatch
                });
            }
            ops = &ops[count..];
        }
        if let Some(head) = network.head {
            let matmul = lowering.matmul(&[head.matrix], Some(head.norm), Epilogue::Logits(head.soft_cap));
            lowering.dispatches.extend(matmul.dispatches(device, &results.hidden_states.buffer, &results.logits));
            lowering.dispatches.extend(top_k(device, network.vocab_size, results));
        }
        lowering
    }

    fn lower(&mut self, op: &Op) -> Vec<Dispatch> {
        let (device, epsilon) = (self.device, self.network.norm_epsilon);
        match *op {
            Op::Embed { table, index, scale, out, .. } => {
                let embed = Embed { table: self.fused(&[table]), index, scale, adds: matches!(out, Out::Add(_)) };
                embed.dispatches(device, &self.results.device_tokens, self.buffer(out.value()))
            }
            Op::Input { first, out } => {
                vec![input(device, first, matches!(out, Out::Add(_)), &self.values[out.value().index])]
            }
            Op::Copy { input, bounds, out, first } => {
                let bounds = bounds.map(|bounds| self.vectors(&bounds));
                vec![copy(device, &self.values[input.index], bounds.as_ref(), &self.values[out.index], first)]
            }
            Op::Linear { norm, input, ref parts, out } => {
                let matrices: Vec<_> = parts.iter().map(|part| part.matrix).collect();
                let bias = self.optional_vectors(&Vec::from_iter(parts.iter().filter_map(|part| part.bias)));
                let matmul = Matmul { bias, ..self.matmul(&matrices, norm, epilogue_of(out)) };
                matmul.dispatches(device, self.buffer(input), self.buffer(out.value()))
            }
            Op::GatedMlp { norm, input, gate_up_down: [gate, up, down], activation, hidden, out } => {
                let widen = self.matmul(&[gate, up], norm, Epilogue::Gated(activation));
                let narrow = self.matmul(&[down], None, epilogue_of(out));
                let [input, hidden, out] = [input, hidden, out.value()].map(|value| self.buffer(value));
                [widen.dispatches(device, input, hidden), narrow.dispatches(device, hidden, out)].concat()
            }
            Op::Experts(ref op) => {
                let ([gate, up, down], bias) = (op.gate_up_down(), self.optional_vectors(op.bias().as_slice()));
                let weights = ExpertWeights { gate_up: self.fused(&[gate, up]), down: self.fused(&[down]), bias };
                weights.dispatches(device, op, |value| self.buffer(value))
            }
            Op::Attention { layer, cache_layer, ref heads, qkv, out } => {
                if cache_layer == layer {
                    let [keys, values] =
                        ["keys", "values"].map(|label| self.slot_cache(label, heads.kv_size(), heads.pool()));
                    self.kv_caches.insert(layer, KvCache { keys, values });
                }
                let norms = self.optional_vectors(&heads.norms(layer));
                let buffers = AttentionBuffers {
                    projected: self.buffer(qkv),
                    norms: norms.as_ref(),
                    cache: &self.kv_caches[&cache_layer],
                    scratch: &self.attention_scratch,
                    output: self.buffer(out),
                };
                attend(device, self.network, heads, &buffers).into()
            }
            Op::ShortConvolution { layer, taps, input, out } => {
                let filter = self.vectors(&[Vector::Filter(layer)]);
                let cache = self.slot_cache("inputs", out.width, Pool::Window);
                convolution(device, &filter, taps, &cache, self.buffer(input), &self.values[out.index]).into()
            }
            Op::GridConvolution { layer, side, input, out } => {
                let filter = self.vectors(&[Vector::Filter(layer)]);
                vec![grid_convolution(device, &filter, side, self.buffer(input), &self.values[out.index])]
            }
            Op::DeltaRule { layer, ref rule, input, out } => {
                let buffers = DeltaBuffers {
                    filter: self.vectors(&[Vector::Filter(layer)]),
                    decays: self.vectors(&[Vector::DecayRate(layer), Vector::DecayBias(layer)]),
                    norm: self.vectors(&[Vector::DeltaNorm(layer)]),
                    states: Buffer::storage(device, "states", state_bytes(rule)),
                    records: Buffer::storage(device, "records", cache_bytes(rule.record_size(), RECORDS)),
                };
                self.caches.states.push(Items(buffers.states.clone(), state_bytes(rule) / STATES as u64));
                self.caches.records.push(Items(buffers.records.clone(), cache_bytes(rule.record_size(), 1)));
                delta_rule(device, rule, &buffers, epsilon, self.buffer(input), self.buffer(out)).into()
            }
            Op::Norm { kind, weights, size, input, out } => {
                let weights = match kind {
                    Norm::Layer { bias: Some(bias) } => self.vectors(&[weights, bias]),
                    _ => self.vectors(&[weights]),
                };
                vec![norm(device, kind, size, &weights, epsilon, self.buffer(input), &self.values[out.index])]
            }
            Op::Pointwise { kind, value } => {
                let operands = match kind {
                    Pointwise::Activate(_) => Buffer::storage(device, "no operands", 0),
                    Pointwise::ActivatedGate { factors, .. } => self.buffer(factors).clone(),
                    Pointwise::Scale(factor) => self.vectors(&[factor]),
                };
                vec![pointwise(device, kind, &operands, &self.values[value.index])]
            }
            Op::KeepQueriedRows => vec![],
        }
    }

    fn buffer(&self, value: Value) -> &Buffer {
        &self.values[value.index].buffer
    }

    fn matmul(&mut self, matrices: &[Matrix], norm: Option<Vector>, epilogue: Epilogue) -> Matmul {
        let (weights, norm) = (self.fused(matrices), self.optional_vectors(norm.as_slice()));
        let (norm_epsilon, split_input) = (self.network.norm_epsilon, self.split_input.clone());
        Matmul { weights, norm, norm_epsilon, bias: None, epilogue, split_input }
    }

    fn fused(&mut self, matrices: &[Matrix]) -> FusedWeights {
        let allocate = || FusedWeights::new(self.device, self.network, self.weights, matrices);
        self.matrices.entry(matrices.to_vec()).or_insert_with(allocate).clone()
    }

    /// A buffer for some vectors, end to end.
    fn vectors(&mut self, vectors: &[Vector]) -> Buffer {
        let length = vectors.iter().map(|&vector| self.network.length(vector)).sum();
        let allocate = || Buffer::storage(self.device, "vectors", row_bytes(length));
        self.vectors.entry(vectors.to_vec()).or_insert_with(allocate).clone()
    }

    fn optional_vectors(&mut self, vectors: &[Vector]) -> Option<Buffer> {
        (!vectors.is_empty()).then(|| self.vectors(vectors))
    }

    /// A cache of so many half floats for each slot of a pool.
    fn slot_cache(&mut self, label: &str, width: usize, pool: Pool) -> Buffer {
        let slots = self.network.pool_size(pool, self.plan.slots);
        let buffer = Buffer::storage(self.device, label, cache_bytes(width, slots));
        self.caches.slots.push((Items(buffer.clone(), cache_bytes(width, 1)), pool));
        buffer
    }

    /// Streams the weights in.
    pub async fn upload(&self) -> Result<()> {
        FusedWeights::upload(self.matrices.values(), self.device, self.weights).await?;
        let mut reads = read_ahead(self.vectors.keys().flatten().map(|&vector| self.weights.vector(vector)));
        let mut contents = Vec::new();
        for (vectors, buffer) in &self.vectors {
            let mut values = Vec::new();
            for read in reads.by_ref().take(vectors.len()) {
                values.extend(read.await?);
            }
            contents.push((buffer, values));
        }
        let watch = self.device.watch();
        contents.iter().for_each(|(buffer, values)| buffer.write(self.device, 0, values));
        watch.end("take the model's weights").await?;
        self.device.flush().await;
        self.device.loss.check()
    }
}

fn epilogue_of(out: Out) -> Epilogue {
    match out {
        Out::Store(_) => Epilogue::Store,
        Out::Add(_) => Epilogue::Add,
    }
}
