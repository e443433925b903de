//! The forward pass, as a list of dispatches.

use super::Device;
use super::kernels::{self, Buffer, Dispatch, HeadVectors, KvCache, Plan, Product, Results, Stack};
use super::plan::{row_bytes, split_bytes};
use crate::Result;
use crate::model::{Attention, Matrix, ModelConfig, Vector, Weights};

/// The dispatches, and the buffers of theirs that still need their weights.
pub(super) struct Forward<'a> {
    device: &'a Device,
    model: &'a ModelConfig,
    weights: &'a dyn Weights,
    pub dispatches: Vec<Dispatch>,
    stacks: Vec<Stack>,
    vectors: Vec<(Buffer, Vec<Vector>)>,
}

/// The activations, a row for each token. All layers share them.
struct Scratch {
    residual: Buffer,
    projected: Buffer,
    queries: Buffer,
    splits: Buffer,
    attended: Buffer,
    gated: Buffer,
    block_output: Buffer,
}

impl<'a> Forward<'a> {
    /// Allocates and binds everything, and reads nothing.
    pub fn new(device: &'a Device, plan: &'a Plan, weights: &'a dyn Weights, results: &Results) -> Self {
        let model = &plan.model;
        let scratch = Scratch::new(device, plan);
        let mut pass = Self { device, model, weights, dispatches: vec![], stacks: vec![], vectors: vec![] };

        let embedding = pass.stack(&[Matrix::Embedding]);
        pass.dispatches.extend(kernels::embed(device, model, &embedding, &results.device_tokens, &scratch.residual));
        for (n, attention) in model.attentions().enumerate() {
            pass.attention(n, attention, &KvCache::new(device, plan, attention), &scratch);
            pass.feed_forward(n, &scratch);
        }
        let output = if model.tied_output { embedding } else { pass.stack(&[Matrix::Output]) };
        let norm = pass.vectors(&[Vector::FinalNorm]);
        pass.project(&output, Product::Logits(&norm), &scratch.residual, &results.logits);
        pass.dispatches.extend(kernels::top_k(device, model, results));
        pass
    }

    /// Streams the weights in.
    pub async fn upload(self) -> Result<Vec<Dispatch>> {
        let mut unflushed = 0;
        for stack in &self.stacks {
            stack.upload(self.device, self.weights, &mut unflushed).await?;
        }
        let mut contents = Vec::new();
        for (buffer, vectors) in &self.vectors {
            let mut values = Vec::new();
            for &vector in vectors {
                values.extend(self.weights.vector(vector).await?);
            }
            contents.push((buffer, values));
        }
        let watch = self.device.watch();
        contents.iter().for_each(|(buffer, values)| buffer.write(self.device, 0, values));
        watch.end("take the model's weights").await?;
        self.device.flush().await;
        self.device.loss.check()?;
        Ok(self.dispatches)
    }

    fn attention(&mut self, n: usize, attention: &Attention, cache: &KvCache, scratch: &Scratch) {
        let (device, model) = (self.device, self.model);
        let Scratch { residual, projected, queries, splits, attended, .. } = scratch;
        let qkv = self.stack(&[Matrix::Query(n), Matrix::Key(n), Matrix::Value(n)]);
        let norm = self.vectors(&[Vector::MixerNorm(n)]);
        let biases = [Vector::QueryBias(n), Vector::KeyBias(n), Vector::ValueBias(n)];
        let head_vectors = HeadVectors {
            biases: attention.qkv_bias.then(|| self.vectors(&biases)),
            norms: attention.head_norms.then(|| self.vectors(&[Vector::QueryNorm(n), Vector::KeyNorm(n)])),
        };

        self.project(&qkv, Product::Qkv(&norm), residual, projected);
        self.dispatches.push(kernels::rope(device, (model, attention), &head_vectors, projected, queries, cache));
        self.dispatches.extend(kernels::attend(device, (model, attention), queries, cache, splits, attended));
        self.join(Matrix::AttentionOutput(n), Vector::MixerOutputNorm(n), attended, scratch);
    }

    fn feed_forward(&mut self, n: usize, scratch: &Scratch) {
        let gate_and_up = self.stack(&[Matrix::Gate(n), Matrix::Up(n)]);
        let norm = self.vectors(&[Vector::FeedForwardNorm(n)]);
        self.project(&gate_and_up, Product::Gated(&norm), &scratch.residual, &scratch.gated);
        self.join(Matrix::Down(n), Vector::FeedForwardOutputNorm(n), &scratch.gated, scratch);
    }

    /// Ends a block: its last product joins the residual stream.
    fn join(&mut self, matrix: Matrix, output_norm: Vector, input: &Buffer, scratch: &Scratch) {
        let Scratch { residual, block_output, .. } = scratch;
        let stack = self.stack(&[matrix]);
        if self.model.output_norms {
            let norm = self.vectors(&[output_norm]);
            self.project(&stack, Product::Store, input, block_output);
            self.dispatches.push(kernels::add_rms_norm(self.device, self.model, block_output, &norm, residual));
        } else {
            self.project(&stack, Product::Add, input, residual);
        }
    }

    fn project(&mut self, stack: &Stack, product: Product, input: &Buffer, output: &Buffer) {
        self.dispatches.extend(kernels::project(self.device, self.model, (stack, product), input, output));
    }

    fn stack(&mut self, matrices: &[Matrix]) -> Stack {
        let stack = Stack::new(self.device, self.model, self.weights, matrices);
        self.stacks.push(stack.clone());
        stack
    }

    /// A buffer for some vectors, end to end.
    fn vectors(&mut self, vectors: &[Vector]) -> Buffer {
        let length = vectors.iter().map(|&vector| self.model.length(vector)).sum();
        let buffer = Buffer::storage(self.device, "vectors", row_bytes(length));
        self.vectors.push((buffer.clone(), vectors.to_vec()));
        buffer
    }
}

impl Scratch {
    fn new(device: &Device, plan: &Plan) -> Self {
        let model = &plan.model;
        let rows = |label, width| Buffer::storage(device, label, plan.rows as u64 * row_bytes(width));
        let widest = |width: fn(&Attention) -> usize| model.attentions().map(width).fold(0, usize::max);
        Self {
            residual: rows("residual", model.hidden_size),
            projected: rows("projected", widest(Attention::qkv_size)),
            queries: rows("queries", widest(Attention::query_size)),
            splits: Buffer::storage(device, "splits", plan.splits as u64 * split_bytes(model)),
            attended: rows("attended", widest(Attention::query_size)),
            gated: rows("gated", model.layers.iter().map(|layer| layer.feed_forward_size).fold(0, usize::max)),
            block_output: rows("block output", if model.output_norms { model.hidden_size } else { 0 }),
        }
    }
}
