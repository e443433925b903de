//! The forward pass.

use std::cell::RefCell;

use super::dispatcher::Dispatcher;
use super::kv_cache::KvCache;
use super::layer_embedding::LayerEmbedding;
use super::logits_cache::LogitsCache;
use super::mixers::{ConvolutionCache, Places, attention, convolution};
use super::parameters::Parameters;
use super::pointwise::{gate, scale, soft_cap};
use crate::backend::{Query, QueryResult, Run, Source, answer};
use crate::model::{Matrix, Mixer, ModelConfig, Vector, Weights};
use crate::vocab::TokenId;
use crate::{Code, Error, Result};

/// The rows whose logits are in memory together.
const LOGITS_AT_ONCE: usize = 16;

/// A model in memory, with its caches.
pub struct Transformer {
    parameters: Parameters,
    layer_embedding: Option<LayerEmbedding>,
    kv_cache: RefCell<KvCache>,
    convolution_cache: RefCell<ConvolutionCache>,
    logits_cache: RefCell<LogitsCache>,
}

impl Transformer {
    pub async fn load(model: &ModelConfig, weights: &dyn Weights, dispatcher: Dispatcher) -> Result<Self> {
        if model.is_encoder() || model.layers.iter().any(|layer| layer.delta_rule().is_some()) {
            return Err(unsupported());
        }
        let parameters = Parameters::load(model, weights, dispatcher).await?;
        Ok(Self {
            layer_embedding: LayerEmbedding::load(&parameters, weights).await?,
            parameters,
            kv_cache: RefCell::new(KvCache::new(model)),
            convolution_cache: RefCell::new(ConvolutionCache::new(model)),
            logits_cache: RefCell::default(),
        })
    }

    /// Runs the rows of a batch, whose tokens these are, and answers its queries.
    pub async fn step(&self, runs: &[Run], tokens: &[TokenId], queries: &[Query]) -> Result<Vec<QueryResult>> {
        self.answer(&self.run(runs, tokens).await?, queries).await
    }

    /// The residual stream after the last layer.
    async fn run(&self, runs: &[Run], tokens: &[TokenId]) -> Result<Vec<f32>> {
        let (parameters, model) = (&self.parameters, &self.parameters.model);
        let Some(&last_slot) = runs.iter().flat_map(|run| &run.slots).max() else { return Ok(Vec::new()) };
        if tokens.iter().any(|&token| token as usize >= model.vocab_size) {
            return Err(Error::internal("A token is outside the model's vocabulary."));
        }
        self.kv_cache.borrow_mut().claim(&parameters.dispatcher, last_slot)?;
        self.convolution_cache.borrow_mut().claim(last_slot)?;

        let places = Places::new(model, runs);
        let mut stream = parameters.rows(Matrix::Embedding, tokens).await?;
        scale(&mut stream, model.embedding_scale);
        let layer_inputs = match &self.layer_embedding {
            Some(table) => Some(table.inputs(parameters, tokens, &stream).await?),
            None => None,
        };
        for layer in 0..model.layers.len() {
            let output = self.mix(layer, &places, &parameters.normed(&stream, Vector::MixerNorm(layer))).await?;
            parameters.join(&mut stream, output, Vector::MixerOutputNorm(layer));
            let output = self.feed_forward(layer, &parameters.normed(&stream, Vector::FeedForwardNorm(layer))).await?;
            parameters.join(&mut stream, output, Vector::FeedForwardOutputNorm(layer));
            if let Some(layer_inputs) = &layer_inputs {
                layer_inputs.apply(parameters, layer, &mut stream).await?;
            }
        }
        Ok(stream)
    }

    async fn mix(&self, layer: usize, places: &Places<'_>, inputs: &[f32]) -> Result<Vec<f32>> {
        let parameters = &self.parameters;
        match &parameters.model.layers[layer].mixer {
            Mixer::Attention(heads) => attention(parameters, (layer, heads), &self.kv_cache, places, inputs).await,
            Mixer::ShortConvolution { taps } => {
                convolution(parameters, (layer, *taps), &self.convolution_cache, places.runs, inputs).await
            }
            Mixer::DeltaRule(_) => Err(unsupported()),
        }
    }

    async fn feed_forward(&self, layer: usize, inputs: &[f32]) -> Result<Vec<f32>> {
        let [mut gates, ups] = self.parameters.multiply([Matrix::Gate(layer), Matrix::Up(layer)], inputs).await?;
        gate(&mut gates, &ups, self.parameters.model.activation);
        let [output] = self.parameters.multiply([Matrix::Down(layer)], &gates).await?;
        Ok(output)
    }

    async fn logits(&self, stream: &[f32]) -> Result<Vec<f32>> {
        let (parameters, model) = (&self.parameters, &self.parameters.model);
        let normed = parameters.normed(stream, Vector::FinalNorm);
        let [mut logits] = parameters.multiply([model.logits_matrix()], &normed).await?;
        if let Some(cap) = model.soft_cap {
            soft_cap(&mut logits, cap);
        }
        Ok(logits)
    }

    /// Works out logits only for the rows that are asked about.
    async fn answer(&self, stream: &[f32], queries: &[Query]) -> Result<Vec<QueryResult>> {
        let model = &self.parameters.model;
        let asked = |(row, _): &(usize, _)| queries.iter().any(|query| query.source.row() == Some(*row));
        let rows: Vec<(usize, &[f32])> = stream.chunks(model.hidden_size).enumerate().filter(asked).collect();
        let mut answers = vec![None; queries.len()];
        for rows in rows.chunks(LOGITS_AT_ONCE) {
            let stream: Vec<f32> = rows.iter().flat_map(|(_, values)| *values).copied().collect();
            let logits = self.logits(&stream).await?;
            for ((row, _), logits) in rows.iter().zip(logits.chunks(model.vocab_size)) {
                let own = queries.iter().zip(&mut answers).filter(|(query, _)| query.source.row() == Some(*row));
                for (query, place) in own {
                    if let Some(cache_row) = query.source.cache_row() {
                        self.logits_cache.borrow_mut().put(cache_row, logits)?;
                    }
                    *place = Some(answer(&query.kind, logits)?);
                    self.parameters.pace.maybe_yield().await;
                }
            }
        }
        for (query, place) in queries.iter().zip(&mut answers) {
            if let Source::Cached(cache_row) = query.source {
                *place = Some(answer(&query.kind, self.logits_cache.borrow().get(cache_row)?)?);
                self.parameters.pace.maybe_yield().await;
            }
        }
        answers.into_iter().collect::<Option<_>>().ok_or_else(|| Error::internal("A query's row is not in its batch."))
    }
}

fn unsupported() -> Error {
    Error::new(Code::UnsupportedModel, "The CPU backend cannot run encoders or the delta rule.")
}
