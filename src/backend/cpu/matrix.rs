//! A weight matrix in memory, as panels.

use half::f16;

use super::fixed::{Fixed, PAIRS, columns_of_pair};
use super::memory::reserve;
use super::pace::Pace;
use super::panel::{Factors, PANEL, Panel, WIDE, is_signed};
use crate::Result;
use crate::backend::simd::*;
use crate::model::{GROUP, Layout, Matrix, ModelConfig, Planes, Quantized, Weights, row_ranges};

/// A matrix, ready to multiply. Quantized weights keep their codes; floats become 16-bit codes with a scale a group.
pub struct Packed {
    pub(super) rows: usize,
    pub(super) columns: usize,
    format: Quantized,
    /// The vectors that one panel has in each plane.
    lengths: Planes<usize>,
    codes: Vec<I16x16>,
    high: Vec<I16x16>,
    scales: Vec<F32x8>,
    subscales: Vec<U16x8>,
}

impl Packed {
    /// The memory that a matrix takes.
    pub fn bytes(layout: Layout, (rows, columns): (usize, usize)) -> u64 {
        let lengths = panel_lengths(layout, columns);
        let words = (lengths.codes + lengths.high + lengths.scales) as u64 * size_of::<F32x8>() as u64;
        rows.div_ceil(PANEL) as u64 * (words + lengths.subscales as u64 * size_of::<U16x8>() as u64)
    }

    /// Reads one of a model's matrices.
    pub async fn load(model: &ModelConfig, weights: &dyn Weights, matrix: Matrix, pace: &Pace) -> Result<Self> {
        let (layout, (rows, columns)) = (weights.layout(matrix), model.shape(matrix));
        let (lengths, panels) = (panel_lengths(layout, columns), rows.div_ceil(PANEL));
        let mut packed = Self {
            rows,
            columns,
            format: if let Layout::Quantized(format) = layout { format } else { WIDE },
            codes: reserve(panels * lengths.codes)?,
            high: reserve(panels * lengths.high)?,
            scales: reserve(panels * lengths.scales)?,
            subscales: reserve(panels * lengths.subscales)?,
            lengths,
        };
        for range in row_ranges(0..rows, columns) {
            let planes = weights.rows(matrix, range).await?;
            match layout {
                Layout::F32 => packed.push_floats(&planes.codes, f32::from_le_bytes),
                Layout::F16 => packed.push_floats(&planes.codes, |bytes| f16::from_le_bytes(bytes).to_f32()),
                Layout::Bf16 => packed.push_floats(&planes.codes, |[low, high]| f32::from_le_bytes([0, 0, low, high])),
                Layout::Quantized(_) => packed.push_quantized(&planes),
            }
            pace.maybe_yield().await;
        }
        Ok(packed)
    }

    fn push_floats<const BYTES: usize>(&mut self, bytes: &[u8], float: impl Fn([u8; BYTES]) -> f32) {
        let (mut codes, mut scales) = (Vec::new(), Vec::new());
        for group in bytes.as_chunks::<BYTES>().0.as_chunks::<GROUP>().0 {
            let fixed = Fixed::of_weights(&group.map(&float));
            codes.extend(fixed.pairs);
            scales.push(fixed.scale);
        }
        self.codes.extend(transpose::<_, I32x8>(&codes, self.lengths.codes, |pair| pair).map(I32x8::bitcast::<I16x16>));
        self.scales.extend(transpose::<_, F32x8>(&scales, self.lengths.scales, |scale| scale));
    }

    fn push_quantized(&mut self, planes: &Planes) {
        let words = |plane, length| transpose::<_, I32x8>(<[u8]>::as_chunks(plane).0, length, i32::from_le_bytes);
        let signs = match self.format.low_bits {
            8 if is_signed(self.format) => 0x8080_8080_u32.cast_signed(),
            4 if is_signed(self.format) => 0x8888_8888_u32.cast_signed(),
            _ => 0,
        };
        let Planes { codes, high, scales, subscales } = self.lengths;
        self.codes.extend(words(&planes.codes, codes).map(|word| (word ^ signs).bitcast::<I16x16>()));
        self.high.extend(words(&planes.high, high).map(I32x8::bitcast::<I16x16>));
        let scale = |bytes| f16::from_le_bytes(bytes).to_f32();
        self.scales.extend(transpose::<_, F32x8>(planes.scales.as_chunks().0, scales, scale));
        self.subscales.extend(transpose::<_, U16x8>(planes.subscales.as_chunks().0, subscales, u16::from_le_bytes));
    }

    pub(super) fn panel(&self, index: usize) -> Panel<'_> {
        let part = |length| index * length..(index + 1) * length;
        Panel {
            format: self.format,
            codes: &self.codes[part(self.lengths.codes)],
            high: &self.high[part(self.lengths.high)],
            scales: &self.scales[part(self.lengths.scales)],
            subscales: &self.subscales[part(self.lengths.subscales)],
        }
    }

    /// A row, as floats.
    pub fn row(&self, row: usize) -> Vec<f32> {
        let (panel, lane) = (self.panel(row / PANEL), row % PANEL);
        let (mut codes, mut factors) = (Vec::new(), Factors::default());
        let (scales, offsets) = panel.factors(&mut factors);
        let mut weights = vec![0.0; scales.len() * GROUP];
        for (index, codes) in panel.widen(&mut codes).iter().enumerate() {
            let (group, pair) = (index / PAIRS, index % PAIRS);
            let offsets = offsets[..=pair / (PAIRS / 2)].iter().filter_map(|offsets| offsets.get(group));
            let offset: f32 = offsets.map(|offsets| offsets[lane]).sum();
            for (side, column) in columns_of_pair(pair).into_iter().enumerate() {
                weights[group * GROUP + column] = scales[group][lane] * f32::from(codes[2 * lane + side]) + offset;
            }
        }
        weights.truncate(self.columns);
        weights
    }
}

fn panel_lengths(layout: Layout, columns: usize) -> Planes<usize> {
    let (groups, row) = (columns.div_ceil(GROUP), layout.row_bytes(columns));
    match layout {
        Layout::Quantized(_) => {
            Planes { codes: row.codes / 4, high: row.high / 4, scales: row.scales / 2, subscales: row.subscales / 2 }
        }
        _ => Planes { codes: groups * PAIRS, scales: groups, ..Planes::default() },
    }
}

/// Turns rows of `length` items into vectors that hold an item of each row of a panel. Missing rows are zeros.
fn transpose<T: Copy, V: SimdBase<Isa, Element: Default>>(
    rows: &[T],
    length: usize,
    convert: impl Fn(T) -> V::Element + Copy,
) -> impl Iterator<Item = V> {
    rows.chunks((PANEL * length).max(1)).flat_map(move |panel| {
        let item = move |index| panel.get(index).copied().map(convert).unwrap_or_default();
        (0..length).map(move |column| V::from_fn(ISA, |row| item(row * length + column)))
    })
}
