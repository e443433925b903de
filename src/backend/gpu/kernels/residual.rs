//! What writes the residual stream without a matrix product.

use super::{Buffer, Dispatch, Stack, THREADS, stride};
use crate::backend::gpu::Device;
use crate::backend::gpu::dispatch::Binding::{Parameters, Read, Write};
use crate::backend::gpu::shaders::Kernel;
use crate::backend::gpu::stack::{Piece, STRIP};
use crate::model::ModelConfig;

/// Looks up each row's token, or the device_token that stands for it.
pub fn embed(
    device: &Device,
    (stack, scale): (&Stack, f32),
    device_tokens: &Buffer,
    residual: &Buffer,
) -> Vec<Dispatch> {
    let scale = Buffer::uniform(device, &[scale.to_bits()]);
    let groups = (stride(stack.columns) / STRIP).div_ceil(THREADS);
    let dispatch = |piece: &Piece| {
        let bindings = [
            Parameters(&piece.parameters),
            Read(&piece.weights),
            Parameters(&scale),
            Read(device_tokens),
            Write(residual),
        ];
        Dispatch::new(device, "embed", (Kernel::Embed, piece.formats()), &bindings, move |extent| {
            [groups, extent.rows, 1]
        })
    };
    stack.pieces.iter().map(dispatch).collect()
}

/// Norms each row of `input` and adds it to the residual stream.
pub fn add_rms_norm(
    device: &Device,
    model: &ModelConfig,
    input: &Buffer,
    norm: &Buffer,
    residual: &Buffer,
) -> Dispatch {
    let width = model.hidden_size;
    let rows = Buffer::uniform(device, &[width as u32, stride(width) as u32 / 4, model.norm_epsilon.to_bits()]);
    let bindings = [Parameters(&rows), Read(input), Read(norm), Write(residual)];
    Dispatch::new(device, "output norm", (Kernel::AddRmsNorm, vec![]), &bindings, |extent| [extent.rows, 1, 1])
}
