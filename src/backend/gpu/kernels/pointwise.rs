//! The gates, biases and norms that no matrix product takes in. Each changes rows of `width` values in place.

use super::{Buffer, Dispatch, THREADS, stride};
use crate::backend::gpu::Device;
use crate::backend::gpu::dispatch::Binding::{Parameters, Read, Write};
use crate::backend::gpu::shaders::Kernel;
use crate::model::{Activation, ModelConfig};

/// What becomes of each value `x`.
#[derive(Clone, Copy)]
pub enum Pointwise {
    /// `x × sigmoid(gate)`, where each row has so many gates.
    SigmoidGate(usize),
    /// `activation(x) ×` the row's per-layer embedding for this layer.
    LayerInput(usize),
    /// `x ×` one number.
    Scale,
    /// `activation(x + bias)`
    BiasedActivation,
    /// `x +` the embedding of the row's position, from a table with no padding.
    AddPosition,
}

/// Combines each value with one of the operands.
pub fn pointwise(
    device: &Device,
    model: &ModelConfig,
    (operation, operands): (Pointwise, &Buffer),
    (values, width): (&Buffer, usize),
) -> Dispatch {
    let (name, code, [operand_stride, first_operand, sharing]) = match operation {
        Pointwise::SigmoidGate(gates) => ("attention gate", 0, [stride(gates), 0, width / gates]),
        Pointwise::LayerInput(layer) => ("layer input", 1, [stride(model.layers.len() * width), layer * width, 1]),
        Pointwise::Scale => ("layer scale", 2, [0, 0, width]),
        Pointwise::BiasedActivation => ("bias + activation", 3, [0, 0, 1]),
        Pointwise::AddPosition => ("position embedding", 4, [width, 0, 1]),
    };
    let activation = match model.activation {
        Activation::Silu => 0,
        Activation::GeluTanh => 1,
        Activation::Gelu => 2,
    };
    let sizes = [width, stride(width), operand_stride, first_operand, sharing].map(|size| size as u32);
    let bindings = [Parameters(&Buffer::uniform(device, &sizes)), Read(operands), Write(values)];
    let kernel = (Kernel::Pointwise, vec![("OPERATION", code), ("ACTIVATION", activation)]);
    Dispatch::new(device, name, kernel, &bindings, move |extent| [width.div_ceil(THREADS), extent.rows, 1])
}

/// What becomes of each segment `x` of a row.
#[derive(Clone, Copy)]
pub enum SegmentNorm {
    /// `silu(x) × RMSNorm(input)`
    Gated,
    /// `(x + RMSNorm(input / √hidden_size)) / √2`
    LayerEmbedding,
    /// `LayerNorm(x + input)`, where all rows share one input, and a bias follows the weights.
    LayerNorm,
}

/// Norms segments of `size` values.
pub fn segment_norm(
    device: &Device,
    model: &ModelConfig,
    (operation, size): (SegmentNorm, usize),
    [input, weights]: [&Buffer; 2],
    (values, width): (&Buffer, usize),
) -> Dispatch {
    let (name, code, input_scale) = match operation {
        SegmentNorm::Gated => ("gated norm", 0, 1.0),
        SegmentNorm::LayerEmbedding => ("layer embedding", 1, (model.hidden_size as f32).sqrt().recip()),
        SegmentNorm::LayerNorm => ("layer norm", 2, 1.0),
    };
    let words = [size as u32, stride(width) as u32, f32::to_bits(input_scale), model.norm_epsilon.to_bits()];
    let bindings = [Parameters(&Buffer::uniform(device, &words)), Read(input), Read(weights), Write(values)];
    let kernel = (Kernel::SegmentNorm, vec![("OPERATION", code)]);
    Dispatch::new(device, name, kernel, &bindings, move |extent| [width / size, extent.rows, 1])
}
