//! Matrix products.

use super::{Buffer, Dispatch, Stack, stride};
use crate::backend::gpu::Device;
use crate::backend::gpu::dispatch::Binding::{Parameters, Read, Write};
use crate::backend::gpu::shaders::Kernel;
use crate::backend::gpu::step::Extent;
use crate::model::{Activation, ModelConfig};

/// The most tokens that go through `matvec.wgsl`. More fill the tiles of `matmul.wgsl`.
const FEW_TOKENS: usize = 16;

/// What is multiplied, and what becomes of the products. A buffer holds the weights of the input's norm.
#[derive(Clone, Copy)]
pub enum Product<'a> {
    /// Queries, keys and values, side by side in a row.
    Qkv(&'a Buffer),
    /// The activation of the gate, times up.
    Gated(&'a Buffer),
    /// Logits, of only the rows that have queries.
    Logits(&'a Buffer),
    /// A block's output, as it is.
    Store,
    /// A block's output, added to what is there.
    Add,
}

/// Multiplies each row of `input` by a stack. Of the dispatches for each piece, a step runs the one for its size.
pub fn project(
    device: &Device,
    model: &ModelConfig,
    (stack, product): (&Stack, Product),
    input: &Buffer,
    output: &Buffer,
) -> Vec<Dispatch> {
    // A matrix with few rows gets more lanes for each, or it would leave a large GPU idle.
    let (name, parts, lanes, norm) = match product {
        Product::Qkv(norm) => ("norm + query, key, value", 3, 32, Some(norm)),
        Product::Gated(norm) => ("norm + gate, up", 2, 16, Some(norm)),
        Product::Logits(norm) => ("norm + logits", 1, 16, Some(norm)),
        Product::Store | Product::Add => ("attention output, down", 1, 64, None),
    };
    let (is_gated, is_queried) = (matches!(product, Product::Gated(_)), matches!(product, Product::Logits(_)));
    let role = [
        ("PARTS", parts),
        ("NORMED", norm.is_some().into()),
        ("GELU", (is_gated && model.activation == Activation::GeluTanh).into()),
        ("ADDS", matches!(product, Product::Add).into()),
        ("QUERIED", is_queried.into()),
    ];
    let width = if is_gated { stack.rows / 2 } else { stack.rows };
    let parameters = Buffer::uniform(device, &[stride(width) as u32, lanes, model.norm_epsilon.to_bits()]);
    let matvec = |tokens: u32| (Kernel::Matvec, vec![("TOKENS", tokens)], [tokens, 4 * 64 / lanes]);
    let variants = [
        (1..=1, matvec(1)),
        (2..=FEW_TOKENS, matvec(4)),
        (FEW_TOKENS + 1..=usize::MAX, (Kernel::Matmul, vec![], [32, 64])),
    ];

    let mut dispatches = Vec::new();
    for piece in &stack.pieces {
        let bindings = [
            Parameters(&piece.parameters),
            Read(&piece.weights),
            Parameters(&parameters),
            Read(input),
            Read(norm.unwrap_or(input)),
            Write(output),
        ];
        for (sizes, (kernel, shape, [tile_tokens, tile_lines])) in variants.clone() {
            let line_tiles = piece.rows().div_ceil(tile_lines as usize);
            let grid = move |extent: Extent| {
                let tokens = if is_queried { extent.outputs } else { extent.rows };
                [tokens.div_ceil(tile_tokens as usize), line_tiles, sizes.contains(&tokens).into()]
            };
            let overrides = [&piece.formats()[..], &role, &shape].concat();
            dispatches.push(Dispatch::new(device, name, (kernel, overrides), &bindings, grid));
        }
    }
    dispatches
}
