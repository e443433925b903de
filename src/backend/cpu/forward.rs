//! The forward pass.

use std::cell::RefCell;
use std::collections::HashMap;

use super::attention::{LANES, attend};
use super::kv_cache::{Head, KvCache};
use super::logits_cache::LogitsCache;
use super::matrix::Packed;
use super::pace::Pace;
use super::pointwise::{Rotation, add, gate, rms_norm};
use super::product::Inputs;
use crate::backend::{Query, QueryResult, Run, Slot, Source, answer};
use crate::model::{Matrix, ModelConfig, Vector, Weights};
use crate::vocab::TokenId;
use crate::{Error, Result};

/// The rows whose logits are in memory together.
const LOGITS_AT_ONCE: usize = 16;

/// A model in memory, with its cache.
pub struct Transformer {
    model: ModelConfig,
    matrices: HashMap<Matrix, Packed>,
    /// Only the norms and biases that the model has.
    vectors: HashMap<Vector, Vec<f32>>,
    cache: RefCell<KvCache>,
    logits_cache: RefCell<LogitsCache>,
    pace: Pace,
}

/// Where a row of the batch is in its sequence.
struct Place {
    slot: Slot,
    /// One for each of the model's ropes.
    rotations: Vec<Rotation>,
}

impl Transformer {
    pub async fn load(model: &ModelConfig, weights: &dyn Weights, pace: Pace) -> Result<Self> {
        let (mut matrices, mut vectors) = (HashMap::new(), HashMap::new());
        for matrix in model.matrices() {
            matrices.insert(matrix, Packed::load(model, weights, matrix, &pace).await?);
        }
        for vector in model.vectors() {
            vectors.insert(vector, weights.vector(vector).await?);
        }
        let cache = RefCell::new(KvCache::new(model));
        Ok(Self { model: model.clone(), matrices, vectors, cache, logits_cache: RefCell::default(), pace })
    }

    /// Runs the rows of a batch, whose tokens these are, and answers its queries.
    pub async fn step(&self, runs: &[Run], tokens: &[TokenId], queries: &[Query]) -> Result<Vec<QueryResult>> {
        self.answer(&self.run(runs, tokens).await?, queries).await
    }

    /// The residual stream after the last layer.
    async fn run(&self, runs: &[Run], tokens: &[TokenId]) -> Result<Vec<f32>> {
        let Some(&last_slot) = runs.iter().flat_map(|run| &run.slots).max() else { return Ok(Vec::new()) };
        self.cache.borrow_mut().claim(last_slot)?;
        let places = self.places(runs);
        let mut stream = self.embed(tokens)?;
        for layer in 0..self.model.layers.len() {
            let queries = self.project(layer, &stream, &places).await;
            let attended = Inputs::new(&self.attend(layer, runs, &queries).await, self.model.query_size());
            let output = self.multiply(Matrix::AttentionOutput(layer), &attended).await;
            self.join(&mut stream, output, Vector::AttentionOutputNorm(layer));
            let output = self.feed_forward(layer, &stream).await;
            self.join(&mut stream, output, Vector::FeedForwardOutputNorm(layer));
        }
        Ok(stream)
    }

    fn places(&self, runs: &[Run]) -> Vec<Place> {
        let new = runs.iter().flat_map(|run| run.slots.iter().enumerate().skip(run.start()));
        let rotations = |position| self.model.ropes.iter().map(|rope| Rotation::new(rope, position)).collect();
        new.map(|(position, &slot)| Place { slot, rotations: rotations(position) }).collect()
    }

    fn embed(&self, tokens: &[TokenId]) -> Result<Vec<f32>> {
        if tokens.iter().any(|&token| token as usize >= self.model.vocab_size) {
            return Err(Error::internal("A token is outside the model's vocabulary."));
        }
        let rows = tokens.iter().flat_map(|&token| self.matrices[&Matrix::Embedding].row(token as usize));
        Ok(rows.map(|value| value * self.model.embedding_scale).collect())
    }

    /// Writes the batch's keys and values to the cache, and returns its queries.
    async fn project(&self, layer: usize, stream: &[f32], places: &[Place]) -> Vec<f32> {
        let model = &self.model;
        let inputs = self.normed(stream, Vector::AttentionNorm(layer));
        let mut queries = self.affine(Matrix::Query(layer), Vector::QueryBias(layer), &inputs).await;
        let mut keys = self.affine(Matrix::Key(layer), Vector::KeyBias(layer), &inputs).await;
        let values = self.affine(Matrix::Value(layer), Vector::ValueBias(layer), &inputs).await;
        self.norm(&mut queries, Vector::QueryNorm(layer));
        self.norm(&mut keys, Vector::KeyNorm(layer));

        let entries = keys.chunks_mut(model.kv_size()).zip(values.chunks(model.kv_size()));
        for ((query, (key, value)), place) in queries.chunks_mut(model.query_size()).zip(entries).zip(places) {
            let rotation = &place.rotations[model.layers[layer].rope];
            rotation.apply(query, model.head_size);
            rotation.apply(key, model.head_size);
            self.cache.borrow_mut().write(layer, place.slot, key, value);
        }
        queries
    }

    async fn attend(&self, layer: usize, runs: &[Run], queries: &[f32]) -> Vec<f32> {
        let width = self.model.query_size();
        let mut outputs = vec![0.0; queries.len()];
        for index in 0..self.model.kv_heads {
            let mut row = 0;
            for run in runs {
                let mut end = run.start();
                for tokens in run.inputs.chunks(LANES).map(<[_]>::len) {
                    let rows = row * width..(row + tokens) * width;
                    (row, end) = (row + tokens, end + tokens);
                    let (queries, outputs) = (&queries[rows.clone()], &mut outputs[rows]);
                    attend(
                        &self.model,
                        &self.cache.borrow(),
                        Head { layer, index },
                        &run.slots[..end],
                        queries,
                        outputs,
                    );
                    self.pace.maybe_yield().await;
                }
            }
        }
        outputs
    }

    async fn feed_forward(&self, layer: usize, stream: &[f32]) -> Vec<f32> {
        let inputs = self.normed(stream, Vector::FeedForwardNorm(layer));
        let mut gates = self.multiply(Matrix::Gate(layer), &inputs).await;
        gate(&mut gates, &self.multiply(Matrix::Up(layer), &inputs).await, self.model.activation);
        self.multiply(Matrix::Down(layer), &Inputs::new(&gates, self.model.feed_forward_size)).await
    }

    /// Works out logits only for the rows that are asked about.
    async fn answer(&self, stream: &[f32], queries: &[Query]) -> Result<Vec<QueryResult>> {
        let model = &self.model;
        let asked = |(row, _): &(usize, _)| queries.iter().any(|query| query.source.row() == Some(*row));
        let rows: Vec<(usize, &[f32])> = stream.chunks(model.hidden_size).enumerate().filter(asked).collect();
        let mut answers = vec![None; queries.len()];
        for rows in rows.chunks(LOGITS_AT_ONCE) {
            let stream: Vec<f32> = rows.iter().flat_map(|(_, values)| *values).copied().collect();
            let logits = self.multiply(model.logits_matrix(), &self.normed(&stream, Vector::FinalNorm)).await;
            for ((row, _), logits) in rows.iter().zip(logits.chunks(model.vocab_size)) {
                let own = queries.iter().zip(&mut answers).filter(|(query, _)| query.source.row() == Some(*row));
                for (query, place) in own {
                    if let Some(cache_row) = query.source.cache_row() {
                        self.logits_cache.borrow_mut().put(cache_row, logits)?;
                    }
                    *place = Some(answer(&query.kind, logits)?);
                    self.pace.maybe_yield().await;
                }
            }
        }
        for (query, place) in queries.iter().zip(&mut answers) {
            if let Source::Cached(cache_row) = query.source {
                *place = Some(answer(&query.kind, self.logits_cache.borrow().get(cache_row)?)?);
                self.pace.maybe_yield().await;
            }
        }
        answers.into_iter().collect::<Option<_>>().ok_or_else(|| Error::internal("A query's row is not in its batch."))
    }

    async fn multiply(&self, matrix: Matrix, inputs: &Inputs) -> Vec<f32> {
        self.matrices[&matrix].multiply(inputs, &self.pace).await
    }

    /// Multiplies, and adds the bias if the model has it.
    async fn affine(&self, matrix: Matrix, bias: Vector, inputs: &Inputs) -> Vec<f32> {
        let mut outputs = self.multiply(matrix, inputs).await;
        if let Some(bias) = self.vectors.get(&bias) {
            add(&mut outputs, bias);
        }
        outputs
    }

    /// Applies a norm, if the model has it.
    fn norm(&self, values: &mut [f32], weights: Vector) {
        if let Some(weights) = self.vectors.get(&weights) {
            rms_norm(values, weights, self.model.norm_epsilon);
        }
    }

    fn normed(&self, stream: &[f32], weights: Vector) -> Inputs {
        let mut values = stream.to_vec();
        self.norm(&mut values, weights);
        Inputs::new(&values, self.model.hidden_size)
    }

    /// Adds a block's output to the residual stream.
    fn join(&self, stream: &mut [f32], mut output: Vec<f32>, weights: Vector) {
        self.norm(&mut output, weights);
        add(stream, &output);
    }
}
