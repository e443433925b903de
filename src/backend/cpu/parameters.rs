//! A model's matrices and vectors in memory, and the steps of the forward pass that apply one of them.

use std::collections::HashMap;
use std::rc::Rc;
use std::{array, mem};

use super::dispatcher::Dispatcher;
use super::matrix::Packed;
use super::pointwise::{add, curve_of, rms_norm};
use crate::model::{Matrix, ModelConfig, Vector, Weights, read_ahead};
use crate::vocab::TokenId;
use crate::{Pace, Result};

/// Everything but the table of per-layer embeddings, which is never multiplied.
pub struct Parameters {
    pub model: ModelConfig,
    pub dispatcher: Dispatcher,
    pub pace: Rc<Pace>,
    matrices: HashMap<Matrix, Packed>,
    vectors: HashMap<Vector, Vec<f32>>,
}

impl Parameters {
    pub async fn load(model: &ModelConfig, weights: &dyn Weights, dispatcher: Dispatcher) -> Result<Self> {
        let names: Vec<_> = model.matrices().filter(|&matrix| matrix != Matrix::LayerEmbedding).collect();
        let packed = Packed::load(&dispatcher, model, weights, &names).await?;
        let (matrices, mut vectors) = (names.into_iter().zip(packed).collect(), HashMap::new());
        for (vector, read) in read_ahead(model.vectors().map(|vector| (vector, weights.vector(vector)))) {
            let mut values = read.await?;
            if let Vector::Filter(layer) = vector {
                values = by_tap(&values, model.layers[layer].taps());
            }
            vectors.insert(vector, values);
        }
        dispatcher.finish().await;
        Ok(Self { model: model.clone(), pace: dispatcher.pace.clone(), dispatcher, matrices, vectors })
    }

    /// Some rows of a matrix, end to end.
    pub async fn rows(&self, matrix: Matrix, rows: &[TokenId]) -> Result<Vec<f32>> {
        self.matrices[&matrix].rows(&self.dispatcher, rows).await
    }

    /// Multiplies each token's values by matrices that have as many columns.
    pub async fn multiply<const N: usize>(&self, matrices: [Matrix; N], values: &[f32]) -> Result<[Vec<f32>; N]> {
        let matrices = matrices.map(|matrix| &self.matrices[&matrix]);
        let mut products = Packed::multiply(&self.dispatcher, &matrices, values).await?;
        Ok(array::from_fn(|index| mem::take(&mut products[index])))
    }

    /// A layer's gated feed-forward block.
    pub async fn feed_forward(&self, layer: usize, values: &[f32]) -> Result<Vec<f32>> {
        let matrices =
            [Matrix::Gate(layer), Matrix::Up(layer), Matrix::Down(layer)].map(|matrix| &self.matrices[&matrix]);
        Packed::feed_forward(&self.dispatcher, matrices, curve_of(self.model.activation), values).await
    }

    /// A vector that the model has.
    pub fn vector(&self, vector: Vector) -> &[f32] {
        &self.vectors[&vector]
    }

    /// Adds a bias, if the model has it.
    pub fn add_bias(&self, values: &mut [f32], bias: Vector) {
        if let Some(bias) = self.vectors.get(&bias) {
            add(values, bias);
        }
    }

    /// Applies an RMSNorm, if the model has it.
    pub fn norm(&self, values: &mut [f32], weights: Vector) {
        if let Some(weights) = self.vectors.get(&weights) {
            rms_norm(values, weights, self.model.norm_epsilon);
        }
    }

    pub fn normed(&self, values: &[f32], weights: Vector) -> Vec<f32> {
        let mut values = values.to_vec();
        self.norm(&mut values, weights);
        values
    }

    /// Adds a block's output to the residual stream, through its norm if it has one.
    pub fn join(&self, stream: &mut [f32], mut output: Vec<f32>, weights: Vector) {
        self.norm(&mut output, weights);
        add(stream, &output);
    }
}

/// A filter with one tap of all channels after another, so that its loop over the channels is vectorized.
fn by_tap(filter: &[f32], taps: usize) -> Vec<f32> {
    (0..taps).flat_map(|tap| filter.iter().skip(tap).step_by(taps)).copied().collect()
}
