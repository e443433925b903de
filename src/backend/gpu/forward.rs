//! The forward pass, as a list of dispatches.

use super::kernels::{self, Buffer, Pointwise, Product, Results, SegmentNorm};
use super::mixers::Mixers;
use super::pass::Pass;
use crate::model::{Matrix, Vector};

/// Adds all of a model's dispatches. Returns the residual stream, in which an encoder leaves its hidden states.
pub(super) fn forward(pass: &mut Pass, results: &Results) -> Buffer {
    let (device, model) = (pass.device, pass.model);
    let (embedding, residual) = (pass.stack(&[Matrix::Embedding]), pass.scratch("residual", model.hidden_size));
    pass.dispatches.extend(kernels::embed(
        device,
        (&embedding, model.embedding_scale),
        &results.device_tokens,
        &residual,
    ));
    if model.is_encoder() {
        encoder_layers(pass, &residual);
        return residual;
    }

    let layer_inputs = model.layer_embedding_size.map(|size| (layer_embedding(pass, size, results, &residual), size));
    let mut mixers = Mixers::new(pass);
    for n in 0..model.layers.len() {
        let first = pass.dispatches.len();
        let (matrix, mixed) = mixers.add(pass, n, &residual);
        join(pass, matrix, model.output_norms.then_some(Vector::MixerOutputNorm(n)), &mixed, &residual);

        let norm = pass.vectors(&[Vector::FeedForwardNorm(n)]);
        let gated = pass.projected("gated", &[Matrix::Gate(n), Matrix::Up(n)], Product::Gated(&norm), &residual);
        join(pass, Matrix::Down(n), model.output_norms.then_some(Vector::FeedForwardOutputNorm(n)), &gated, &residual);

        if let Some((inputs, size)) = &layer_inputs {
            add_layer_input(pass, n, (inputs, *size), &residual);
        }
        if n >= model.caching_layers() {
            pass.dispatches[first..].iter_mut().for_each(kernels::Dispatch::skip_without_logits);
        }
    }
    let output = if model.tied_output { embedding } else { pass.stack(&[Matrix::Output]) };
    let norm = pass.vectors(&[Vector::FinalNorm]);
    pass.dispatches.extend(kernels::project(
        device,
        model,
        (&output, Product::Logits(&norm)),
        &residual,
        &results.logits,
    ));
    pass.dispatches.extend(kernels::top_k(device, model, results));
    residual
}

/// Ends a block: its last product joins the residual stream, through a norm if it has one.
fn join(pass: &mut Pass, matrix: Matrix, norm: Option<Vector>, input: &Buffer, residual: &Buffer) {
    let Some(norm) = norm else { return pass.project(&[matrix], Product::Add, input, residual) };
    let (norm, output) = (pass.vectors(&[norm]), pass.projected("block output", &[matrix], Product::Store, input));
    pass.dispatches.push(kernels::add_rms_norm(pass.device, pass.model, &output, &norm, residual));
}

/// Every layer's own embedding of each row, side by side.
fn layer_embedding(pass: &mut Pass, size: usize, results: &Results, embedded: &Buffer) -> Buffer {
    let (device, width) = (pass.device, pass.model.layers.len() * size);
    let (table, inputs) = (pass.stack(&[Matrix::LayerEmbedding]), pass.scratch("layer inputs", width));
    pass.dispatches.extend(kernels::embed(device, (&table, (size as f32).sqrt()), &results.device_tokens, &inputs));
    let projected = pass.projected("projected", &[Matrix::LayerEmbeddingProjection], Product::Store, embedded);
    let (operation, norm) = ((SegmentNorm::LayerEmbedding, size), pass.vectors(&[Vector::LayerEmbeddingNorm]));
    pass.dispatches.push(kernels::segment_norm(device, pass.model, operation, [&projected, &norm], (&inputs, width)));
    inputs
}

fn add_layer_input(pass: &mut Pass, n: usize, (inputs, size): (&Buffer, usize), residual: &Buffer) {
    let (device, model) = (pass.device, pass.model);
    let gates = pass.projected("gates", &[Matrix::LayerInputGate(n)], Product::Store, residual);
    pass.dispatches.push(kernels::pointwise(device, model, (Pointwise::LayerInput(n), inputs), (&gates, size)));
    join(pass, Matrix::LayerInputOutput(n), Some(Vector::LayerInputNorm(n)), &gates, residual);
    let scale = pass.vectors(&[Vector::LayerScale(n)]);
    pass.dispatches.push(kernels::pointwise(device, model, (Pointwise::Scale, &scale), (residual, model.hidden_size)));
}

fn encoder_layers(pass: &mut Pass, residual: &Buffer) {
    use Vector::*;
    let (device, model) = (pass.device, pass.model);
    let positions = (Pointwise::AddPosition, &pass.table(Matrix::PositionEmbedding));
    pass.dispatches.push(kernels::pointwise(device, model, positions, (residual, model.hidden_size)));
    layer_norm(pass, [TokenType, EmbeddingNorm, EmbeddingNormBias], residual);

    let mut mixers = Mixers::new(pass);
    for (n, layer) in model.layers.iter().enumerate() {
        let (matrix, mixed) = mixers.add(pass, n, residual);
        pass.project(&[matrix], Product::Add, &mixed, residual);
        layer_norm(pass, [AttentionOutputBias(n), MixerOutputNorm(n), MixerOutputNormBias(n)], residual);

        let up = pass.projected("up", &[Matrix::Up(n)], Product::Store, residual);
        let activation = (Pointwise::BiasedActivation, &pass.vectors(&[UpBias(n)]));
        pass.dispatches.push(kernels::pointwise(device, model, activation, (&up, layer.feed_forward_size)));
        pass.project(&[Matrix::Down(n)], Product::Add, &up, residual);
        layer_norm(pass, [DownBias(n), FeedForwardOutputNorm(n), FeedForwardOutputNormBias(n)], residual);
    }
}

/// Adds a bias to the residual stream, and then norms it.
fn layer_norm(pass: &mut Pass, [bias, weights, norm_bias]: [Vector; 3], residual: &Buffer) {
    let (bias, weights) = (pass.vectors(&[bias]), pass.vectors(&[weights, norm_bias]));
    let width = pass.model.hidden_size;
    let operation = (SegmentNorm::LayerNorm, width);
    pass.dispatches.push(kernels::segment_norm(
        pass.device,
        pass.model,
        operation,
        [&bias, &weights],
        (residual, width),
    ));
}
