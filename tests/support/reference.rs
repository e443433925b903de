//! A plain, slow forward pass in float32, which the backends are tested against.

use std::collections::HashMap;

use incipit::model::{Activation, GROUP, Matrix, ModelConfig, Rope, Vector, Weights};
use incipit::vocab::TokenId;
use pollster::block_on;

/// A model with its matrices as rows of floats.
pub struct Reference<'a> {
    model: &'a ModelConfig,
    weights: &'a dyn Weights,
    matrices: HashMap<Matrix, Vec<Vec<f32>>>,
}

impl<'a> Reference<'a> {
    pub fn new(model: &'a ModelConfig, weights: &'a dyn Weights) -> Self {
        let matrices = model.matrices().map(|matrix| (matrix, dequantize(model, weights, matrix))).collect();
        Self { model, weights, matrices }
    }

    /// The logits after each token of a sequence.
    pub fn logits(&self, tokens: &[TokenId]) -> Vec<Vec<f32>> {
        let model = self.model;
        let embed = |&token| scaled(&self.matrices[&Matrix::Embedding][token as usize], model.embedding_scale);
        let mut stream: Vec<Vec<f32>> = tokens.iter().map(embed).collect();

        for (n, layer) in model.layers.iter().enumerate() {
            let (mut keys, mut values) = (Vec::new(), Vec::new());
            for (position, x) in stream.iter_mut().enumerate() {
                let h = self.norm(x, Vector::AttentionNorm(n));
                let mut query = self.multiply(Matrix::Query(n), &h);
                let mut key = self.multiply(Matrix::Key(n), &h);
                let mut value = self.multiply(Matrix::Value(n), &h);
                if model.qkv_bias {
                    add(&mut query, &self.vector(Vector::QueryBias(n)));
                    add(&mut key, &self.vector(Vector::KeyBias(n)));
                    add(&mut value, &self.vector(Vector::ValueBias(n)));
                }
                for (heads, norm) in [(&mut query, Vector::QueryNorm(n)), (&mut key, Vector::KeyNorm(n))] {
                    for head in heads.chunks_mut(model.head_size) {
                        if model.head_norms {
                            head.copy_from_slice(&self.norm(head, norm));
                        }
                        rotate(head, &model.ropes[layer.rope], position);
                    }
                }
                keys.push(key);
                values.push(value);

                let first = layer.window.map_or(0, |window| keys.len().saturating_sub(window));
                let attended = attention(model, &query, &keys[first..], &values[first..]);
                self.join(x, self.multiply(Matrix::AttentionOutput(n), &attended), Vector::AttentionOutputNorm(n));

                let h = self.norm(x, Vector::FeedForwardNorm(n));
                let (gate, up) = (self.multiply(Matrix::Gate(n), &h), self.multiply(Matrix::Up(n), &h));
                let gated: Vec<f32> = gate.iter().zip(up).map(|(&g, up)| activate(model.activation, g) * up).collect();
                self.join(x, self.multiply(Matrix::Down(n), &gated), Vector::FeedForwardOutputNorm(n));
            }
        }

        let output = if model.tied_output { Matrix::Embedding } else { Matrix::Output };
        stream.iter().map(|x| self.multiply(output, &self.norm(x, Vector::FinalNorm))).collect()
    }

    fn vector(&self, vector: Vector) -> Vec<f32> {
        block_on(self.weights.vector(vector)).unwrap()
    }

    fn multiply(&self, matrix: Matrix, x: &[f32]) -> Vec<f32> {
        self.matrices[&matrix].iter().map(|row| dot(row, x)).collect()
    }

    fn norm(&self, x: &[f32], weights: Vector) -> Vec<f32> {
        norm(x, &self.vector(weights), self.model.norm_epsilon)
    }

    /// Adds a block's output to the residual stream.
    fn join(&self, x: &mut [f32], output: Vec<f32>, norm: Vector) {
        add(x, &if self.model.output_norms { self.norm(&output, norm) } else { output });
    }
}

/// A matrix as rows of floats.
pub fn dequantize(model: &ModelConfig, weights: &dyn Weights, matrix: Matrix) -> Vec<Vec<f32>> {
    let (rows, columns) = model.shape(matrix);
    let (layout, planes) = (weights.layout(matrix), block_on(weights.rows(matrix, 0..rows)).unwrap());
    let weight = |row, column| layout.weight(&planes, row * columns.next_multiple_of(GROUP) + column);
    (0..rows).map(|row| (0..columns).map(|column| weight(row, column)).collect()).collect()
}

/// What every head of a query draws from the positions that it sees.
pub fn attention(model: &ModelConfig, query: &[f32], keys: &[Vec<f32>], values: &[Vec<f32>]) -> Vec<f32> {
    let size = model.head_size;
    let mut output = vec![0.0; query.len()];
    for (head, (query, output)) in query.chunks(size).zip(output.chunks_mut(size)).enumerate() {
        let start = head / (model.heads / model.kv_heads) * size;
        let scores: Vec<f32> = keys.iter().map(|key| dot(query, &key[start..]) * model.attention_scale).collect();
        for (value, logprob) in values.iter().zip(log_softmax(&scores)) {
            add(output, &scaled(&value[start..start + size], logprob.exp()));
        }
    }
    output
}

pub fn norm(x: &[f32], weights: &[f32], epsilon: f32) -> Vec<f32> {
    let root = (dot(x, x) / x.len() as f32 + epsilon).sqrt();
    x.iter().zip(weights).map(|(x, weight)| x / root * weight).collect()
}

pub fn rotate(head: &mut [f32], rope: &Rope, position: usize) {
    let pairs = rope.frequencies.len();
    for (i, frequency) in rope.frequencies.iter().enumerate() {
        let (sin, cos) = (position as f32 * frequency).sin_cos();
        let (a, b) = (head[i] * rope.magnitude, head[i + pairs] * rope.magnitude);
        (head[i], head[i + pairs]) = (a * cos - b * sin, a * sin + b * cos);
    }
}

pub fn activate(activation: Activation, x: f32) -> f32 {
    match activation {
        Activation::Silu => x / (1.0 + (-x).exp()),
        Activation::GeluTanh => {
            0.5 * x * (1.0 + ((2.0 / std::f32::consts::PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh())
        }
    }
}

pub fn log_softmax(logits: &[f32]) -> Vec<f32> {
    let best = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let log_sum = logits.iter().map(|logit| f64::from(logit - best).exp()).sum::<f64>().ln() as f32;
    logits.iter().map(|logit| logit - best - log_sum).collect()
}

/// Over the length of `a`. An index loop, because iterators are slow in a build that is not optimized.
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    let (mut sum, mut i, length) = (0.0, 0, a.len());
    while i < length {
        sum += a[i] as f64 * b[i] as f64;
        i += 1;
    }
    sum as f32
}

fn add(sum: &mut [f32], x: &[f32]) {
    sum.iter_mut().zip(x).for_each(|(sum, x)| *sum += x);
}

fn scaled(x: &[f32], factor: f32) -> Vec<f32> {
    x.iter().map(|x| x * factor).collect()
}
