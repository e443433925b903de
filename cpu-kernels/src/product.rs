//! The products of matrices and any number of tokens.

use core::hint::black_box;
use core::ops::Range;

use crate::Span;
pub use crate::fixed::Fixed;
use crate::format::{Format, GROUP};
use crate::panel::{PANEL, Panels, Vector};
use crate::relaxed::{self, IS_RELAXED, RELAXED};
use crate::simd::*;
use crate::task::own_units;
use crate::tile::{DIRECT_TILE, Kernels, MAX_DIRECT, PLAIN, TILE};
use crate::widen::{Room, STRIP};

/// The tokens that share one widening of a panel.
const TOKENS_AT_ONCE: usize = 32 * TILE;

/// Rounds tokens for [`Multiply`].
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Round {
    /// The values of a token.
    pub columns: usize,
    /// One token after another.
    pub values: Span<f32>,
    /// Written: by tile, then group, then token.
    pub inputs: Span<Fixed>,
    /// Whether all the matrices that they will multiply have small bytes.
    pub small_bytes: bool,
}

impl Round {
    pub(crate) unsafe fn run(&self, token: usize) {
        let (tokens, groups) = (self.values.length() / self.columns, self.columns.div_ceil(GROUP));
        let as_bytes = IS_RELAXED && self.small_bytes;
        // All the relaxed kernels take the same tile, so each matrix may choose its own among them.
        let tile = if as_bytes || tokens <= MAX_DIRECT { DIRECT_TILE } else { TILE };
        let first = token / tile * tile;
        let in_tile = tile.min(tokens - first);
        for (group, values) in unsafe { self.values.chunk(token, self.columns).get() }.chunks(GROUP).enumerate() {
            let place = self.inputs.chunk(first * groups + group * in_tile + token - first, 1);
            let mut rounded = Fixed::new(values);
            if as_bytes {
                relaxed::split_into_bytes(&mut rounded);
            }
            unsafe { place.get_mut()[0] = rounded };
        }
    }
}

/// A matrix, and where its outputs go.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Product {
    /// The matrix.
    pub matrix: Panels,
    /// Written: one token after another.
    pub outputs: Span<f32>,
}

/// Several matrices times the same tokens.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Multiply {
    /// The units are their panels, end to end.
    pub products: Span<Product>,
    /// As [`Round`] writes them.
    pub inputs: Span<Fixed>,
    /// The number of tokens.
    pub tokens: usize,
    /// Whether all the matrices have small bytes, as [`Round`] was told.
    pub small_bytes: bool,
}

impl Multiply {
    pub(crate) unsafe fn run(&self, units: Range<usize>) {
        let (inputs, products) = unsafe { (self.inputs.get(), self.products.get()) };
        let (tokens, as_bytes) = (self.tokens, IS_RELAXED && self.small_bytes);
        let kernels = if as_bytes { &RELAXED } else { &PLAIN };
        for (product, mut panels) in own_units(products, units, |product| product.matrix.count()) {
            let spec = product.matrix.format.spec();
            if as_bytes && tokens == 1 && relaxed::takes_two_panels(spec) {
                panels = unsafe { product.multiply_in_twos(panels, inputs) };
            }
            if tokens <= (kernels.max_direct)(spec) {
                unsafe { product.multiply_directly(kernels, panels, inputs, tokens) };
            } else {
                unsafe { product.multiply_widened(kernels, panels, inputs, tokens) };
            }
        }
    }
}

impl Product {
    /// Multiplies one token by two panels at a time, and returns the panel that is left, if any. The two come from
    /// different halves of the range, since memory is quick only when it is read in long straight lines.
    #[inline(never)]
    unsafe fn multiply_in_twos(&self, panels: Range<usize>, inputs: &[Fixed]) -> Range<usize> {
        let half = panels.len() / 2;
        for first in panels.start..panels.start + half {
            let both = [first, first + half].map(|index| unsafe { self.matrix.panel(index).get() });
            let totals = relaxed::multiply_two_panels(self.matrix.format, both, inputs);
            unsafe { self.write(first, 0, &totals[..1]) };
            unsafe { self.write(first + half, 0, &totals[1..]) };
        }
        panels.start + 2 * half..panels.end
    }

    unsafe fn multiply_directly(&self, kernels: &Kernels, panels: Range<usize>, inputs: &[Fixed], tokens: usize) {
        let groups = inputs.len() / tokens;
        for index in panels {
            let panel = unsafe { self.matrix.panel(index).get() };
            for (first, inputs) in (0..).step_by(DIRECT_TILE).zip(inputs.chunks(DIRECT_TILE * groups)) {
                let totals = &mut [splat(0.0); DIRECT_TILE][..DIRECT_TILE.min(tokens - first)];
                (kernels.direct)(self.matrix.format, totals.len())(panel, inputs, totals);
                unsafe { self.write(index, first, totals) };
            }
        }
    }

    // A call of its own, so that the direct path does not pay for this one's stack.
    #[inline(never)]
    unsafe fn multiply_widened(&self, kernels: &Kernels, panels: Range<usize>, inputs: &[Fixed], tokens: usize) {
        let (mut room, mut totals) = (Room::new(), [splat(0.0); TOKENS_AT_ONCE]);
        let groups = inputs.len() / tokens;
        prefetch(unsafe { self.matrix.panels(panels.clone()).get() });
        for index in panels {
            let panel = unsafe { self.matrix.panel(index).get() };
            for (first, inputs) in (0..).step_by(TOKENS_AT_ONCE).zip(inputs.chunks(TOKENS_AT_ONCE * groups)) {
                let totals = &mut totals[..inputs.len() / groups];
                multiply_panel(kernels, self.matrix.format, panel, inputs, &mut room, totals);
                unsafe { self.write(index, first, totals) };
            }
        }
    }

    /// Writes a panel's outputs for the tokens from `first` on.
    #[inline(always)]
    unsafe fn write(&self, panel: usize, first: usize, totals: &[F32x8]) {
        let rows = panel * PANEL..self.matrix.rows.min((panel + 1) * PANEL);
        for (token, &total) in (first..).zip(totals) {
            store(total, unsafe { self.outputs.chunk(token, self.matrix.rows).part(rows.clone()).get_mut() });
        }
    }
}

/// Brings some vectors into the cache, for which wasm has no instruction. With one load from each cache line they all
/// come together, where widening would wait for a few at a time.
fn prefetch(vectors: &[Vector]) {
    black_box(vectors.as_chunks::<4>().0.iter().fold(0, |bits, line| bits ^ line[0][0]));
}

/// Widens each strip once, which costs less than extracting its codes for every tile.
#[inline(never)]
fn multiply_panel(
    kernels: &Kernels,
    format: Format,
    panel: &[Vector],
    inputs: &[Fixed],
    room: &mut Room,
    totals: &mut [F32x8],
) {
    let (groups, tile) = (inputs.len() / totals.len(), kernels.wide_tile);
    let whole_tile = (kernels.wide)(format, tile);
    totals.fill(splat(0.0));
    for start in (0..groups).step_by(STRIP) {
        let end = groups.min(start + STRIP);
        let strip = (kernels.widen)(room, format, format.spec().blocks(panel, start..end));
        for (inputs, totals) in inputs.chunks(tile * groups).zip(totals.chunks_mut(tile)) {
            let tokens = totals.len();
            let kernel = if tokens == tile { whole_tile } else { (kernels.wide)(format, tokens) };
            kernel(strip, &inputs[start * tokens..end * tokens], totals);
        }
    }
}
