//! Matrix products.

use std::ops::RangeInclusive;

use super::{Buffer, Dispatch, Stack, stride};
use crate::backend::gpu::Device;
use crate::backend::gpu::dispatch::Binding::{Parameters, Read, Write};
use crate::backend::gpu::shaders::Kernel;
use crate::backend::gpu::step::Extent;
use crate::backend::gpu::variants::{BatchShape, MatmulShape, MatvecShape, Variants};
use crate::model::{Activation, GROUP, ModelConfig};

/// The most tokens that go through `matvec_batch.wgsl`. More fill the tiles of `matmul.wgsl`.
const FEW_TOKENS: usize = 16;

/// What is multiplied, and what becomes of the products. A buffer holds the weights of the input's norm.
#[derive(Clone, Copy)]
pub enum Product<'a> {
    /// Up to three matrices, such as queries, keys and values, side by side in a row.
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
    let (name, norm) = match product {
        Product::Qkv(norm) => ("norm + query, key, value", Some(norm)),
        Product::Gated(norm) => ("norm + gate, up", Some(norm)),
        Product::Logits(norm) => ("norm + logits", Some(norm)),
        Product::Store | Product::Add => ("attention output, down", None),
    };
    let (is_gated, is_queried) = (matches!(product, Product::Gated(_)), matches!(product, Product::Logits(_)));
    let role = [
        ("GATED", is_gated),
        ("GELU", is_gated && model.activation == Activation::GeluTanh),
        ("NORMED", norm.is_some()),
        ("ADDS", matches!(product, Product::Add)),
        ("QUERIED", is_queried),
        ("CAPPED", is_queried && model.soft_cap.is_some()),
    ]
    .map(|(name, is_set)| (name, u32::from(is_set)));
    let width = if is_gated { stack.rows / 2 } else { stack.rows };
    let variants = device.variants();
    let lanes = lanes(variants.matvec, stack);
    let (epsilon, soft_cap) = (model.norm_epsilon, model.soft_cap.unwrap_or(1.0));
    let parameters =
        Buffer::uniform(device, &[stride(width) as u32, lanes as u32, epsilon.to_bits(), soft_cap.to_bits()]);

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
        let mixed = !is_gated && piece.is_mixed();
        for Tiling { kernel, sizes, tokens, lines } in tilings(variants, lanes, mixed, product) {
            let line_tiles = piece.lines().div_ceil(lines);
            let grid = move |extent: Extent| {
                let count = if is_queried { extent.outputs } else { extent.rows };
                [count.div_ceil(tokens), line_tiles, sizes.contains(&count).into()]
            };
            let overrides = [&piece.formats()[..], &role].concat();
            dispatches.push(Dispatch::new(device, name, (kernel, overrides), &bindings, grid));
        }
    }
    dispatches
}

/// A kernel, the numbers of tokens that it is for, and what one of its workgroups takes.
struct Tiling {
    kernel: Kernel,
    sizes: RangeInclusive<usize>,
    tokens: usize,
    lines: usize,
}

fn tilings(
    Variants { matvec, matvec_batch, matmul, .. }: Variants,
    lanes: usize,
    mixed: bool,
    product: Product,
) -> [Tiling; 4] {
    let batch = |shape: BatchShape, sizes| Tiling {
        kernel: Kernel::MatvecBatch { shape, mixed },
        sizes,
        tokens: shape.tokens,
        lines: BatchShape::LINES,
    };
    let matmul = match product {
        // Logits are wanted of too few rows to fill a wider tile.
        Product::Logits(_) => MatmulShape::NARROW,
        Product::Gated(_) => matmul,
        // With more than gate and up in f16, a real model's logprobs are off by over 0.02.
        _ => MatmulShape { f16: false, ..matmul },
    };
    [
        Tiling {
            kernel: Kernel::Matvec { lines: matvec.lines, mixed },
            sizes: 1..=1,
            tokens: 1,
            lines: MatvecShape::THREADS / lanes * matvec.lines,
        },
        batch(BatchShape::FOUR, 2..=4),
        batch(matvec_batch, 5..=FEW_TOKENS),
        Tiling {
            kernel: Kernel::Matmul(matmul),
            sizes: FEW_TOKENS + 1..=usize::MAX,
            tokens: matmul.tokens,
            lines: MatmulShape::LINES,
        },
    ]
}

/// The threads that share a line of `matvec.wgsl`. A matrix with few rows gets more, or it would leave a GPU idle.
fn lanes(shape: MatvecShape, stack: &Stack) -> usize {
    let wanted = shape.grid_threads.div_ceil(stack.rows.div_ceil(shape.lines)).next_power_of_two();
    let most_with_work = 1 << stack.columns.div_ceil(GROUP).ilog2();
    wanted.min(most_with_work).clamp(8, MatvecShape::THREADS)
}
