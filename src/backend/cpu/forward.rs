//! The forward pass: it interprets a network's operations one after another.

use std::borrow::Cow;
use std::f32::consts::FRAC_1_SQRT_2;
use std::mem;

use super::attention::{Positions, attention, store_keys_and_values};
use super::caches::Caches;
use super::chunk::{Chunk, joined};
use super::convolution::{convolution, grid_convolution};
use super::delta_rule::delta_rule;
use super::dispatcher::Dispatcher;
use super::experts::mixture;
use super::parameters::Parameters;
use super::pointwise::*;
use crate::Result;
use crate::backend::{Batch, Input, Query, QueryResult, Row, Run, Safepoint, Source, answer};
use crate::model::{Head, Index, Network, Norm, Op, Out, Pointwise, Value, Vector, Weights};
use crate::vocab::TokenId;

/// The rows whose logits are in memory together.
const LOGITS_AT_ONCE: usize = 16;

/// A network in memory, with its caches.
pub struct Transformer {
    pub parameters: Parameters,
    pub caches: Caches,
}

impl Transformer {
    pub async fn load(network: &Network, weights: &dyn Weights, dispatcher: Dispatcher) -> Result<Self> {
        Ok(Self { parameters: Parameters::load(network, weights, dispatcher).await?, caches: Caches::new(network) })
    }

    /// Runs the rows of a batch, whose tokens these are, and answers its queries.
    pub async fn step(
        &self,
        batch: &Batch,
        tokens: &[TokenId],
        safepoint: Option<Safepoint>,
    ) -> Result<Vec<QueryResult>> {
        let is_queried = |row: &usize| batch.queries.iter().any(|query| query.rows().contains(row));
        let queried: Vec<usize> = (0..tokens.len()).filter(is_queried).collect();
        let states =
            if tokens.is_empty() { Vec::new() } else { self.run(&batch.runs, tokens, &queried, safepoint).await? };
        let network = &self.parameters.network;
        if let Some(head) = network.head {
            return self.answer(head, &queried, &states, &batch.queries).await;
        }
        let states_of = |query: &Query| {
            let (first, width) = (queried.partition_point(|&row| row < query.rows().start), network.output.width);
            QueryResult::HiddenStates(states[first * width..][..query.rows().len() * width].to_vec())
        };
        Ok(batch.queries.iter().map(states_of).collect())
    }

    /// The hidden states of the queried rows.
    async fn run(
        &self,
        runs: &[Run],
        tokens: &[TokenId],
        queried: &[usize],
        safepoint: Option<Safepoint>,
    ) -> Result<Vec<f32>> {
        let (parameters, network) = (&self.parameters, &self.parameters.network);
        self.caches.claim(&parameters.dispatcher, runs)?;
        let mut chunks = Chunk::split(network, runs, tokens);
        let count = chunks.len();

        for (index, op) in network.ops.iter().enumerate() {
            self.prepare(op, runs, &mut chunks).await?;
            if matches!(op, Op::KeepQueriedRows) && queried.is_empty() {
                return Ok(Vec::new());
            }
            for (number, chunk) in (1..).zip(&mut chunks) {
                self.apply(op, chunk, queried).await?;
                match &safepoint {
                    Some(safepoint) => {
                        safepoint((index * count + number) as f32 / (network.ops.len() * count) as f32).await
                    }
                    None if count > 1 => parameters.dispatcher.pace.maybe_yield().await,
                    None => {}
                }
            }
        }
        let (states, width) = (joined(&mut chunks, network.output.index), network.output.width);
        Ok(if states.len() == queried.len() * width { states } else { select_rows(&states, width, queried) })
    }

    /// Does the part of an operation in which a row needs those of other chunks.
    async fn prepare(&self, op: &Op, runs: &[Run], chunks: &mut [Chunk<'_>]) -> Result<()> {
        let parameters = &self.parameters;
        match *op {
            Op::Attention { layer, cache_layer, ref heads, qkv, .. } if heads.shared_kv.is_none() => {
                let cache = self.caches.kv.borrow().layer(cache_layer);
                for Chunk { positions, values, .. } in chunks {
                    store_keys_and_values(parameters, layer, heads, &cache, positions, &values[qkv.index]).await?;
                }
            }
            Op::GridConvolution { layer, side, input, out } => {
                let output = grid_convolution(parameters, layer, side, runs, &joined(chunks, input.index)).await;
                let mut rest = &output[..];
                for chunk in chunks {
                    chunk.values[out.index] =
                        rest.split_off(..chunk.tokens.len() * out.width).unwrap_or_default().into();
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Does the rest of an operation for one chunk.
    async fn apply(&self, op: &Op, chunk: &mut Chunk<'_>, queried: &[usize]) -> Result<()> {
        let (parameters, caches, network) = (&self.parameters, &self.caches, &self.parameters.network);
        let Chunk { positions, tokens, values } = chunk;
        let (runs, tokens) = (positions.runs(), *tokens);
        match *op {
            Op::Embed { table, index, scale: factor, out, .. } => {
                let entry = |(row, &token): (&Row, &TokenId)| match index {
                    Index::Token => token,
                    Index::Position => row.position as u32,
                    Index::TokenType => row.token_type as u32,
                };
                let entries: Vec<_> = runs.iter().flat_map(|run| &run.rows).zip(tokens).map(entry).collect();
                let mut rows = parameters.rows(table, &entries).await?;
                scale(&mut rows, factor);
                write(values, out, rows);
            }
            Op::Input { first, out } => {
                let Value { index, width } = out.value();
                let embeddings = runs.iter().flat_map(|run| run.embeddings.chunks(network.input_size()));
                values[index].resize(tokens.len() * width, 0.0);
                let rows = values[index].chunks_mut(width).zip(runs.iter().flat_map(|run| &run.rows));
                for ((numbers, _), embedding) in rows.filter(|(_, row)| row.input == Input::Embedding).zip(embeddings) {
                    match out {
                        Out::Store(_) => numbers.copy_from_slice(&embedding[first..][..width]),
                        Out::Add(_) => add(numbers, &embedding[first..][..width]),
                    }
                }
            }
            Op::Copy { input, bounds, out, first } => {
                let bounds = bounds.map(|bounds| bounds.map(|bound| parameters.vector(bound)[0]));
                let bounds = bounds.unwrap_or([f32::NEG_INFINITY, f32::INFINITY]);
                let mut numbers = mem::take(&mut values[out.index]);
                numbers.resize(positions.rows() * out.width, 0.0);
                copy_columns(&values[input.index], input.width, bounds, &mut numbers, out.width, first);
                values[out.index] = numbers;
            }
            Op::Linear { norm, input, ref parts, out } => {
                let input = parameters.normed(&values[input.index], norm);
                let products = parameters.multiply(parts.iter().map(|part| part.matrix), &input).await?;
                let output = write(values, out, join_columns(products, positions.rows()));
                parameters.add_biases(output, parts.iter().filter_map(|part| part.bias));
            }
            Op::GatedMlp { norm, input, gate_up_down, activation, out, .. } => {
                let input = parameters.normed(&values[input.index], norm);
                let output = parameters.gated_mlp(gate_up_down, activation, &input).await?;
                write(values, out, output);
            }
            Op::Experts(ref op) => {
                let output = mixture(parameters, op, values).await?;
                write(values, op.out, output);
            }
            Op::Attention { layer, cache_layer, ref heads, qkv, out } => {
                let (cache, qkv) = (caches.kv.borrow().layer(cache_layer), &values[qkv.index]);
                values[out.index] = attention(parameters, layer, heads, &cache, positions, qkv).await?;
            }
            Op::ShortConvolution { layer, input, out, .. } => {
                let cache = &mut caches.convolution.borrow_mut();
                values[out.index] = convolution(parameters, layer, cache, runs, &values[input.index]);
            }
            Op::GridConvolution { .. } => {}
            Op::DeltaRule { layer, ref rule, input, out } => {
                let input = &values[input.index];
                values[out.index] = delta_rule(parameters, layer, rule, &caches.delta, runs, input).await?;
            }
            Op::Norm { kind, weights, input, out, .. } => {
                let input = values[input.index].clone();
                self.norm(kind, weights, input, &mut values[out.index]);
            }
            Op::Pointwise { kind, value } => {
                let mut numbers = mem::take(&mut values[value.index]);
                self.pointwise(kind, &mut numbers, value.width, values);
                values[value.index] = numbers;
            }
            Op::KeepQueriedRows => {
                for (numbers, value) in values.iter_mut().zip(&network.values).filter(|(it, _)| !it.is_empty()) {
                    *numbers = select_rows(numbers, value.width, queried);
                }
                let kept = single_rows(runs, queried);
                *positions = Positions::new(network, Cow::Owned(kept));
            }
        }
        Ok(())
    }

    fn norm(&self, kind: Norm, weights: Vector, mut input: Vec<f32>, out: &mut Vec<f32>) {
        match kind {
            Norm::Layer { .. } => subtract_means(&mut input, self.parameters.vector(weights).len()),
            Norm::Averaged { input_scale } => scale(&mut input, input_scale),
            Norm::Rms | Norm::Added => {}
        }
        self.parameters.norm(&mut input, weights);
        match kind {
            Norm::Rms => *out = input,
            Norm::Layer { bias } => {
                self.parameters.add_biases(&mut input, bias);
                *out = input;
            }
            Norm::Added => add(out, &input),
            Norm::Averaged { .. } => {
                add(out, &input);
                scale(out, FRAC_1_SQRT_2);
            }
        }
    }

    fn pointwise(&self, kind: Pointwise, numbers: &mut [f32], width: usize, values: &[Vec<f32>]) {
        match kind {
            Pointwise::Activate(activation) => activate(numbers, activation),
            Pointwise::ActivatedGate { activation, factors, first } => {
                for (row, factors) in numbers.chunks_mut(width).zip(values[factors.index].chunks(factors.width)) {
                    gate(row, &factors[first..first + width], activation);
                }
            }
            Pointwise::Scale(factor) => scale(numbers, self.parameters.vector(factor)[0]),
        }
    }

    async fn logits(&self, head: Head, states: &[f32]) -> Result<Vec<f32>> {
        let normed = self.parameters.normed(states, Some(head.norm));
        let mut logits = self.parameters.multiply([head.matrix], &normed).await?.remove(0);
        if let Some(cap) = head.soft_cap {
            soft_cap(&mut logits, cap);
        }
        Ok(logits)
    }

    /// `states` has the rows that are `queried`.
    async fn answer(
        &self,
        head: Head,
        queried: &[usize],
        states: &[f32],
        queries: &[Query],
    ) -> Result<Vec<QueryResult>> {
        let (network, pace) = (&self.parameters.network, &self.parameters.dispatcher.pace);
        let mut answers = vec![None; queries.len()];
        for (rows, states) in queried.chunks(LOGITS_AT_ONCE).zip(states.chunks(LOGITS_AT_ONCE * network.output.width)) {
            let logits = self.logits(head, states).await?;
            for (row, logits) in rows.iter().zip(logits.chunks(network.vocab_size)) {
                let own = queries.iter().zip(&mut answers).filter(|(query, _)| query.source.row() == Some(*row));
                for (query, place) in own {
                    if let Some(cache_row) = query.source.cache_row() {
                        self.caches.logits.borrow_mut().put(cache_row, logits)?;
                    }
                    *place = Some(answer(&query.kind, logits)?);
                    pace.maybe_yield().await;
                }
            }
        }
        for (query, place) in queries.iter().zip(&mut answers) {
            if let Source::Cached(cache_row) = query.source {
                *place = Some(answer(&query.kind, self.caches.logits.borrow().get(cache_row)?)?);
                pace.maybe_yield().await;
            }
        }
        Ok(answers.into_iter().flatten().collect())
    }
}

/// Stores or adds a result, and returns the value that it went to.
fn write(values: &mut [Vec<f32>], out: Out, result: Vec<f32>) -> &mut [f32] {
    let value = &mut values[out.value().index];
    match out {
        Out::Store(_) => *value = result,
        Out::Add(_) => add(value, &result),
    }
    value
}

/// A run for each of these rows, which can attend but cannot write a cache.
fn single_rows(runs: &[Run], rows: &[usize]) -> Vec<Run> {
    let all: Vec<_> = runs.iter().flat_map(|run| run.rows.iter().map(move |&row| (run, row))).collect();
    let single = |(run, row): (&Run, _)| Run {
        slots: run.slots.clone(),
        window_slots: run.window_slots.clone(),
        rows: vec![row],
        ..Run::default()
    };
    rows.iter().map(|&row| single(all[row])).collect()
}
