//! Products of four-bit and six-bit weights through relaxed SIMD's dot product of bytes, which takes fewer instructions.
//!
//! Each 16-bit input is split into a high and a low byte, so the sums are the same whole numbers as the plain kernels'.

use core::hint::black_box;

use crate::fixed::{Fixed, QUADS};
use crate::format::{Format, SPECS, Spec, for_format};
use crate::panel::{Group, Vector, set_word, unrolled};
use crate::simd::*;
use crate::tile::{DIRECT_TILE, Kernel, Kernels, MAX_DIRECT, add_scaled};
use crate::widen::{Room, write_floats};

/// Whether this build of the kernels has the instruction.
pub const IS_RELAXED: bool = cfg!(target_feature = "relaxed-simd");

/// The kernels for formats with small bytes, and inputs that are split into bytes. A token has two sums, so fewer tokens
/// fill the registers.
pub const RELAXED: Kernels =
    Kernels { direct: kernel::<false>, max_direct, widen: unpack, wide: kernel::<true>, wide_tile: DIRECT_TILE };

/// Replaces the pairs of a group by quads of signed bytes: first all the high ones, then the low.
///
/// It also multiplies the sums by minus the zero of the one format that reads each, so that a kernel can start from them.
pub fn split_into_bytes(inputs: &mut Fixed) {
    let pairs = inputs.pairs;
    for (half, eight) in pairs.as_chunks::<QUADS>().0.iter().enumerate() {
        let (firsts, seconds) = I32x4::from_slice(ISA, &eight[..4]).deinterleave(I32x4::from_slice(ISA, &eight[4..]));
        let (firsts, seconds) = (firsts.bitcast::<U16x8>(), seconds.bitcast::<U16x8>());
        let highs = (firsts + 128) >> 8 | (seconds + 128) & 0xFF00;
        let lows = firsts & 0xFF | seconds << 8;
        highs.bitcast::<I32x4>().store_slice(&mut inputs.pairs[4 * half..][..4]);
        lows.bitcast::<I32x4>().store_slice(&mut inputs.pairs[QUADS + 4 * half..][..4]);
    }
    inputs.sum *= -i32::from(Format::Q4_0.spec().zero);
    inputs.half_sums = inputs.half_sums.map(|sum| sum * -i32::from(Format::Q6_K.spec().zero));
}

/// Whether [`multiply_two_panels`] takes a format. Extracting six-bit codes leaves no registers for a second panel.
pub const fn takes_two_panels(spec: Spec) -> bool {
    spec.has_small_bytes() && spec.bits() == 4
}

/// Two panels times one token. One panel has too few sums to keep the processor busy, since each waits for its last term.
pub fn multiply_two_panels(format: Format, panels: [&[Vector]; 2], inputs: &[Fixed]) -> [F32x8; 2] {
    let mut totals = [splat(0.0); 2];
    for_format!(format, F => {
        assert!(const { takes_two_panels(SPECS[F]) });
        add_products::<F, false, 2, 1>(panels, inputs, &mut totals);
    });
    totals
}

fn kernel<const IS_UNPACKED: bool>(format: Format, tokens: usize) -> Kernel {
    let kernels: [Kernel; DIRECT_TILE] = for_format!(format, F => {
        assert!(const { SPECS[F].has_small_bytes() });
        [multiply::<F, IS_UNPACKED, 1>, multiply::<F, IS_UNPACKED, 2>]
    });
    kernels[tokens - 1]
}

fn multiply<const F: usize, const IS_UNPACKED: bool, const TOKENS: usize>(
    blocks: &[Vector],
    inputs: &[Fixed],
    totals: &mut [F32x8],
) {
    add_products::<F, IS_UNPACKED, 1, TOKENS>([blocks], inputs, totals);
}

/// Unpacking saves less where there are no subscales to work out.
fn max_direct(spec: Spec) -> usize {
    if spec.has_subscales() { MAX_DIRECT } else { 8 * DIRECT_TILE }
}

/// Rewrites some blocks as [`Spec::unpacked`].
fn unpack<'a>(room: &'a mut Room, format: Format, blocks: &'a [Vector]) -> &'a [Vector] {
    let room = room.for_blocks(blocks, format.spec(), format.spec().unpacked());
    for_format!(format, F => {
        assert!(const { SPECS[F].has_small_bytes() });
        unpack_blocks::<F>(blocks, room);
    });
    room
}

#[inline(never)]
fn unpack_blocks<const F: usize>(blocks: &[Vector], room: &mut [Vector]) {
    let (spec, unpacked) = const { (SPECS[F], SPECS[F].unpacked()) };
    let mask = hidden_mask(spec);
    for (index, block) in room.chunks_exact_mut(unpacked.block_length()).enumerate() {
        let group = Group::new(spec, blocks, index);
        let (subscales, words) = write_floats(spec, group, block).split_at_mut(unpacked.has_subscales() as usize);
        subscales.copy_from_slice(&group.subscales()[..subscales.len()]);
        unrolled!(for quad in ..QUADS => { set_word(words, quad, (group.quad(group.words(), quad) & mask).bitcast()) });
    }
}

/// The bits of a quad's codes. V8 builds a constant vector in each turn of a loop, but keeps an unknown one in a register.
#[inline(always)]
fn hidden_mask(spec: Spec) -> U16x16 {
    let half = black_box(splat::<U8x16>(0xFF >> 8_usize.saturating_sub(spec.bits())));
    half.combine(half).bitcast()
}

/// Adds the products of one or two panels and some tokens to their totals, which are by panel and then by token.
#[inline(never)]
fn add_products<const F: usize, const IS_UNPACKED: bool, const PANELS: usize, const TOKENS: usize>(
    panels: [&[Vector]; PANELS],
    inputs: &[Fixed],
    totals: &mut [F32x8],
) {
    let spec = const { if IS_UNPACKED { SPECS[F].unpacked() } else { SPECS[F] } };
    let (inputs, totals) = (inputs.as_chunks::<TOKENS>().0, &mut totals[..PANELS * TOKENS]);
    let (quads, mask) = (black_box(QUADS), hidden_mask(spec));
    let blocks = panels[0].chunks_exact(spec.block_length()).zip(panels[PANELS - 1].chunks_exact(spec.block_length()));
    for ((first, last), inputs) in blocks.zip(inputs.chunks_exact(spec.block)) {
        for (index, inputs) in inputs.iter().enumerate() {
            let groups = [Group::new(spec, first, index), Group::new(spec, last, index)];
            let sums = sum_groups::<F, PANELS, TOKENS>(groups, inputs, quads, mask);
            for panel in 0..PANELS {
                for token in 0..TOKENS {
                    let total = &mut totals[panel * TOKENS + token];
                    add_scaled(spec, total, sums[panel][token], groups[panel], &inputs[token]);
                }
            }
        }
    }
}

/// The product of each panel's group and each token, in whole numbers. `quads` is [`QUADS`], hidden from LLVM.
#[inline(always)]
fn sum_groups<const F: usize, const PANELS: usize, const TOKENS: usize>(
    groups: [Group; 2],
    inputs: &[Fixed; TOKENS],
    quads: usize,
    mask: U16x16,
) -> [[I32x8; TOKENS]; PANELS] {
    let (spec, zeros) = (const { SPECS[F] }, [[splat::<I32x8>(0); TOKENS]; PANELS]);
    let mut sums = zeros;
    unrolled!(for part in ..SPECS[F].parts() => {
        let (mut highs, mut lows) = (zeros, zeros);
        if spec.zero != 0 {
            for token in 0..TOKENS {
                let start = if spec.scales_halves() { inputs[token].half_sums[part] } else { inputs[token].sum };
                lows.iter_mut().for_each(|lows| lows[token] = splat(start));
            }
        }
        'quads: {
            unrolled!(for within in ..QUADS / SPECS[F].parts() => {
                let quad = part * QUADS / 2 + within;
                // This exit is never taken. It keeps LLVM from loading all of a group first, which would spill the sums.
                if quad > 0 && quad >= quads {
                    break 'quads;
                }
                for panel in 0..PANELS {
                    let codes = (groups[panel].quad(groups[panel].words(), quad) & mask).bitcast();
                    for token in 0..TOKENS {
                        highs[panel][token] = dot(inputs[token].pairs[quad], codes, highs[panel][token]);
                        lows[panel][token] = dot(inputs[token].pairs[QUADS + quad], codes, lows[panel][token]);
                    }
                }
            });
        }
        for panel in 0..PANELS {
            let subscale = if spec.scales_halves() { groups[panel].half_subscale(part as u32) } else { splat(1) };
            for token in 0..TOKENS {
                sums[panel][token] += ((highs[panel][token] << 8) + lows[panel][token]) * subscale;
            }
        }
    });
    sums
}

/// Adds the products of four signed bytes and each row's four codes to the row's sum.
#[cfg(target_feature = "relaxed-simd")]
#[inline(always)]
fn dot(bytes: i32, codes: I32x8, sums: I32x8) -> I32x8 {
    use core::arch::wasm32::{i32x4_relaxed_dot_i8x16_i7x16_add, i32x4_splat};
    let half = |codes: I32x4, sums: I32x4| -> I32x4 {
        i32x4_relaxed_dot_i8x16_i7x16_add(i32x4_splat(bytes), codes.into(), sums.into()).simd_into(ISA)
    };
    let (codes, sums) = (codes.split(), sums.split());
    half(codes.0, sums.0).combine(half(codes.1, sums.1))
}

#[cfg(not(target_feature = "relaxed-simd"))]
fn dot(_: i32, _: I32x8, _: I32x8) -> I32x8 {
    unreachable!("only the relaxed build multiplies bytes")
}

/// The dot product of two bytes, each four times over. With the second's top bit set, it shows how the engine computes it.
#[cfg(all(feature = "module", target_feature = "relaxed-simd"))]
#[unsafe(no_mangle)]
extern "C" fn probe_dot(first: u8, second: u8) -> i32 {
    dot(i32::from_le_bytes([first; 4]), splat(i32::from_le_bytes([second; 4])), splat(0))[0]
}
