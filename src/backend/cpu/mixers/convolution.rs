//! The gated short convolution. A slot holds its token's input to the filter, as it holds keys and values.

use std::cell::RefCell;

use half::f16;

use crate::Result;
use crate::backend::cpu::memory::reserve;
use crate::backend::cpu::parameters::Parameters;
use crate::backend::cpu::pointwise::{from_half, to_half};
use crate::backend::{Run, Slot};
use crate::model::{Matrix, Mixer, ModelConfig, Vector};

const SLOTS_IN_PAGE: usize = 64;

/// The filters' inputs, in pages that are allocated when first used. A page holds slots, and a slot its layers.
pub struct ConvolutionCache {
    width: usize,
    /// The layers that have a short convolution.
    layers: Vec<usize>,
    pages: Vec<Vec<f16>>,
}

impl ConvolutionCache {
    pub fn new(model: &ModelConfig) -> Self {
        let convolves = |&layer: &usize| matches!(model.layers[layer].mixer, Mixer::ShortConvolution { .. });
        Self { width: model.hidden_size, layers: (0..model.layers.len()).filter(convolves).collect(), pages: vec![] }
    }

    /// The memory that it takes once so many slots are in use.
    pub fn bytes(&self, slots: usize) -> u64 {
        let factors = [slots.div_ceil(SLOTS_IN_PAGE), SLOTS_IN_PAGE, self.layers.len(), self.width, size_of::<f16>()];
        factors.into_iter().fold(1, |bytes, factor| bytes.saturating_mul(factor as u64))
    }

    /// Allocates memory for the slots up to this one.
    pub fn claim(&mut self, slot: Slot) -> Result<()> {
        let length = SLOTS_IN_PAGE * self.layers.len() * self.width;
        while length > 0 && self.pages.len() <= slot as usize / SLOTS_IN_PAGE {
            let mut page = reserve(length)?;
            page.resize(length, f16::ZERO);
            self.pages.push(page);
        }
        Ok(())
    }

    fn inputs(&mut self, layer: usize, slot: Slot) -> &mut [f16] {
        let (slot, layers_before) = (slot as usize, self.layers.partition_point(|&other| other < layer));
        let start = (slot % SLOTS_IN_PAGE * self.layers.len() + layers_before) * self.width;
        &mut self.pages[slot / SLOTS_IN_PAGE][start..start + self.width]
    }
}

/// Writes the whole batch's inputs to the cache, and then filters each row's.
pub async fn convolution(
    parameters: &Parameters,
    (layer, taps): (usize, usize),
    cache: &RefCell<ConvolutionCache>,
    runs: &[Run],
    inputs: &[f32],
) -> Result<Vec<f32>> {
    let [projected] = parameters.multiply([Matrix::ConvolutionInput(layer)], inputs).await?;
    let gated =
        filter(&mut cache.borrow_mut(), (layer, taps), parameters.vector(Vector::Filter(layer)), runs, &projected);
    let [output] = parameters.multiply([Matrix::ConvolutionOutput(layer)], &gated).await?;
    Ok(output)
}

fn filter(
    cache: &mut ConvolutionCache,
    (layer, taps): (usize, usize),
    weights: &[f32],
    runs: &[Run],
    projected: &[f32],
) -> Vec<f32> {
    let width = cache.width;
    let contexts = runs.iter().flat_map(|run| (run.start()..run.slots.len()).map(|position| &run.slots[..=position]));
    let rows = contexts.zip(projected.chunks(3 * width));
    for (slots, row) in rows.clone() {
        let products = row[..width].iter().zip(&row[2 * width..]).map(|(b, x)| b * x);
        for (input, product) in cache.inputs(layer, slots[slots.len() - 1]).iter_mut().zip(products) {
            *input = to_half(product);
        }
    }

    let mut outputs = vec![0.0; projected.len() / 3];
    for ((slots, row), output) in rows.zip(outputs.chunks_mut(width)) {
        for (tap, &slot) in (0..taps).rev().zip(slots.iter().rev()) {
            for ((sum, &input), weights) in output.iter_mut().zip(&*cache.inputs(layer, slot)).zip(weights.chunks(taps))
            {
                *sum += weights[tap] * from_half(input);
            }
        }
        output.iter_mut().zip(&row[width..]).for_each(|(sum, c)| *sum *= c);
    }
    outputs
}
