//! A panel times a few tokens. This is where the time goes.
//!
//! Every kernel finds the same whole numbers and scales them in the same order, so a token's outputs do not depend on
//! its batch.

use core::hint::black_box;

use crate::fixed::{Fixed, PAIRS};
use crate::format::{Format, SPECS, Spec, for_format};
use crate::panel::{Group, Vector, unrolled};
use crate::simd::*;
use crate::widen::{Room, widen};

/// The tokens that share a reading of widened weights. Their sums fill the vector registers that V8 has on x86.
pub const TILE: usize = 4;

/// Adds the products of some blocks and a tile of tokens to the tokens' totals.
pub type Kernel = fn(&[Vector], &[Fixed], &mut [F32x8]);

/// The tokens in a tile of the kernels that read a format as it is. Extracting the codes takes registers too.
pub const DIRECT_TILE: usize = 2;

/// Up to this many tokens read the codes as they are, and so compute while they wait for memory.
pub const MAX_DIRECT: usize = 2 * DIRECT_TILE;

/// The kernels for one form of the inputs. Each is chosen by the format and by the number of tokens in its tile.
pub struct Kernels {
    /// Reads a format as it is.
    pub direct: fn(Format, usize) -> Kernel,
    /// The most tokens for which `direct` is quicker than widening.
    pub max_direct: fn(Spec) -> usize,
    /// Rewrites a strip of blocks so that their codes cost nothing to extract.
    pub widen: for<'a> fn(&'a mut Room, Format, &'a [Vector]) -> &'a [Vector],
    /// Reads what `widen` wrote.
    pub wide: fn(Format, usize) -> Kernel,
    /// The most tokens that `wide` takes.
    pub wide_tile: usize,
}

/// The kernels for 16-bit inputs.
pub const PLAIN: Kernels =
    Kernels { direct: direct_kernel, max_direct: |_| MAX_DIRECT, widen, wide: wide_kernel, wide_tile: TILE };

fn direct_kernel(format: Format, tokens: usize) -> Kernel {
    let kernels: [Kernel; DIRECT_TILE] = for_format!(format, F => [multiply::<F, 1>, multiply::<F, 2>]);
    kernels[tokens - 1]
}

fn wide_kernel(format: Format, tokens: usize) -> Kernel {
    const fn all<const F: usize>() -> [Kernel; TILE] {
        [multiply::<F, 1>, multiply::<F, 2>, multiply::<F, 3>, multiply::<F, 4>]
    }
    static KERNELS: [[Kernel; TILE]; 3] = [
        all::<{ Format::Wide as usize }>(),
        all::<{ Format::WideOffset as usize }>(),
        all::<{ Format::WideHalfOffsets as usize }>(),
    ];
    KERNELS[format.spec().offsets()][tokens - 1]
}

fn multiply<const F: usize, const TOKENS: usize>(blocks: &[Vector], inputs: &[Fixed], totals: &mut [F32x8]) {
    let spec = const { SPECS[F] };
    let (inputs, totals) = (inputs.as_chunks::<TOKENS>().0, &mut totals[..TOKENS]);
    // V8 loads all that a block of code reads before it computes, and spills what its registers cannot hold. So the
    // number of pairs is hidden from LLVM, which would otherwise make a whole group one block.
    let pairs = black_box(PAIRS);
    for (index, inputs) in inputs.iter().enumerate() {
        let group = Group::new(spec, blocks, index);
        let sums = sum_group::<F, TOKENS>(group, inputs, pairs);
        for token in 0..TOKENS {
            add_scaled(spec, &mut totals[token], sums[token], group, &inputs[token]);
        }
    }
}

/// Adds the product of a group and a token to a total, given their product in whole numbers.
#[inline(always)]
pub fn add_scaled(spec: Spec, total: &mut F32x8, sum: I32x8, group: Group, inputs: &Fixed) {
    *total += sum.to_float::<F32x8>() * group.scale() * inputs.scale;
    for index in 0..spec.offsets() {
        *total += group.offset(index) * inputs.float_sums[index];
    }
}

/// Makes a sum over codes the sum over the weights that they stand for, given the sum of the inputs.
#[inline(always)]
fn centred(spec: Spec, sum: I32x8, inputs: i32) -> I32x8 {
    sum * i32::from(spec.step) - splat::<I32x8>(inputs) * i32::from(spec.zero)
}

/// The product of a group and each token, in whole numbers.
#[inline(always)]
fn sum_group<const F: usize, const TOKENS: usize>(
    group: Group,
    inputs: &[Fixed; TOKENS],
    pairs: usize,
) -> [I32x8; TOKENS] {
    let spec = const { SPECS[F] };
    let mut sums = [splat::<I32x8>(0); TOKENS];
    unrolled!(for part in ..SPECS[F].parts() => {
        let mut products = [splat::<I32x8>(0); TOKENS];
        'pairs: {
            unrolled!(for within in ..PAIRS / SPECS[F].parts() => {
                let pair = part * PAIRS / 2 + within;
                // This exit is never taken, but it cuts the code into blocks.
                if pair > 0 && pair.is_multiple_of(TILE / TOKENS) && pair >= pairs {
                    break 'pairs;
                }
                let codes = group.codes(group.words(), pair);
                for token in 0..TOKENS {
                    products[token] += codes.pairwise_dot_product(splat::<I32x8>(inputs[token].pairs[pair]).bitcast::<I16x16>());
                }
            });
        }
        for token in 0..TOKENS {
            sums[token] += if spec.scales_halves() {
                centred(spec, products[token], inputs[token].half_sums[part]) * group.half_subscale(part as u32)
            } else {
                centred(spec, products[token], inputs[token].sum)
            };
        }
    });
    sums
}
