//! Per-layer embeddings. Their table can be half of a model, and is only looked up, so it stays in its stored layout.

use std::f32::consts::FRAC_1_SQRT_2;

use super::memory::reserve;
use super::parameters::Parameters;
use super::pointwise::{gate, scale, select_rows};
use crate::Result;
use crate::model::{GROUP, Layout, Matrix, Planes, Vector, Weights, row_ranges};
use crate::vocab::TokenId;

/// The table.
pub struct LayerEmbedding {
    layout: Layout,
    /// The values that a token has for one layer.
    size: usize,
    /// Consecutive rows, each with the number of its first.
    pieces: Vec<(usize, Planes)>,
}

/// What the layers get for a batch: by row, then layer.
pub struct LayerInputs {
    size: usize,
    values: Vec<f32>,
}

impl LayerEmbedding {
    /// Reads the table, if the model has one.
    pub async fn load(parameters: &Parameters, weights: &dyn Weights) -> Result<Option<Self>> {
        let Some(size) = parameters.model.layer_embedding_size else { return Ok(None) };
        let (rows, columns) = parameters.model.shape(Matrix::LayerEmbedding);
        let keep = |plane: Vec<u8>| -> Result<Vec<u8>> {
            let mut kept = reserve(plane.len())?;
            kept.extend(plane);
            Ok(kept)
        };
        let mut pieces = Vec::new();
        for range in row_ranges(0..rows, columns) {
            let Planes { codes, high, scales, subscales } = weights.rows(Matrix::LayerEmbedding, range.clone()).await?;
            let planes =
                Planes { codes: keep(codes)?, high: keep(high)?, scales: keep(scales)?, subscales: keep(subscales)? };
            pieces.push((range.start, planes));
            parameters.pace.maybe_yield().await;
        }
        Ok(Some(Self { layout: weights.layout(Matrix::LayerEmbedding), size, pieces }))
    }

    /// Joins the tokens' rows of the table with a projection of their main embeddings.
    pub async fn inputs(&self, parameters: &Parameters, tokens: &[TokenId], embedded: &[f32]) -> Result<LayerInputs> {
        let [mut values] = parameters.multiply([Matrix::LayerEmbeddingProjection], embedded).await?;
        scale(&mut values, (parameters.model.hidden_size as f32).sqrt().recip());
        parameters.norm(&mut values, Vector::LayerEmbeddingNorm);

        let (columns, factor) = (parameters.model.layers.len() * self.size, (self.size as f32).sqrt());
        for (row, &token) in values.chunks_mut(columns).zip(tokens) {
            let (first, planes) = &self.pieces[self.pieces.partition_point(|(first, _)| *first <= token as usize) - 1];
            let start = (token as usize - first) * columns.next_multiple_of(GROUP);
            for (value, index) in row.iter_mut().zip(start..) {
                *value = (*value + self.layout.weight(planes, index) * factor) * FRAC_1_SQRT_2;
            }
        }
        Ok(LayerInputs { size: self.size, values })
    }
}

impl LayerInputs {
    /// Drops all rows but these.
    pub fn keep(&mut self, rows: &[usize], layers: usize) {
        self.values = select_rows(&self.values, layers * self.size, rows);
    }

    /// Ends a layer.
    pub async fn apply(&self, parameters: &Parameters, layer: usize, stream: &mut [f32]) -> Result<()> {
        let [mut gates] = parameters.multiply([Matrix::LayerInputGate(layer)], stream).await?;
        let own = self.values.chunks(self.size).skip(layer).step_by(parameters.model.layers.len());
        for (gates, inputs) in gates.chunks_mut(self.size).zip(own) {
            gate(gates, inputs, parameters.model.activation);
        }
        let [output] = parameters.multiply([Matrix::LayerInputOutput(layer)], &gates).await?;
        parameters.join(stream, output, Vector::LayerInputNorm(layer));
        scale(stream, parameters.vector(Vector::LayerScale(layer))[0]);
        Ok(())
    }
}
