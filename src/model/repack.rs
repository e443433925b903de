//! Stored rows to planes, without loss. This is the one place that knows how ggml lays out its blocks.

use std::array;

use super::{GROUP, GROUPS_IN_BLOCK, Layout, Planes};

/// A byte for each weight of a group, of which only the lowest bits count.
type Codes = [u8; GROUP];

/// The weights and the bytes in one stored block.
pub(super) fn block(layout: Layout) -> (usize, usize) {
    const K: usize = GROUP * GROUPS_IN_BLOCK;
    match layout {
        Layout::F32 => (1, 4),
        Layout::F16 | Layout::Bf16 => (1, 2),
        Layout::Q8_0 => (GROUP, 34),
        Layout::Q1_0 => (4 * GROUP, 18),
        Layout::Q2_0 => (2 * GROUP, 18),
        Layout::Q4_0 | Layout::IQ4_NL => (GROUP, 18),
        Layout::Q4_1 => (GROUP, 20),
        Layout::Q5_0 => (GROUP, 22),
        Layout::Q5_1 => (GROUP, 24),
        Layout::Q2_K => (K, 84),
        Layout::Q3_K => (K, 110),
        Layout::Q4_K => (K, 144),
        Layout::Q5_K => (K, 176),
        Layout::IQ4_XS => (K, 136),
        _ => (K, 210),
    }
}

/// Empty planes that `rows` rows will fill.
pub(super) fn with_room(layout: Layout, rows: usize, columns: usize) -> Planes {
    let Planes { codes, high, scales, subscales } = layout.row_bytes(columns);
    let plane = |row_bytes: usize| Vec::with_capacity(rows * row_bytes);
    Planes { codes: plane(codes), high: plane(high), scales: plane(scales), subscales: plane(subscales) }
}

/// The planes of whole stored rows.
pub(super) fn repack(layout: Layout, bytes: Vec<u8>, columns: usize) -> Planes {
    if layout.is_float() && columns.is_multiple_of(GROUP) {
        return Planes { codes: bytes, ..Planes::default() };
    }
    let (weights, block_bytes) = block(layout);
    let rows = bytes.chunks_exact(columns / weights * block_bytes);
    let mut planes = with_room(layout, rows.len(), columns);
    match layout {
        Layout::F32 | Layout::F16 | Layout::Bf16 => {
            for row in rows {
                planes.codes.extend_from_slice(row);
                planes.codes.resize(planes.codes.len().next_multiple_of(GROUP * block_bytes), 0);
            }
        }
        Layout::Q8_0 => each_block(&bytes, &mut planes, q8_0),
        Layout::Q1_0 => each_block(&bytes, &mut planes, q1_0),
        Layout::Q2_0 => each_block(&bytes, &mut planes, q2_0),
        Layout::Q4_0 | Layout::IQ4_NL => each_block(&bytes, &mut planes, q4::<18>),
        Layout::Q4_1 => each_block(&bytes, &mut planes, q4::<20>),
        Layout::Q5_0 => each_block(&bytes, &mut planes, q5::<22>),
        Layout::Q5_1 => each_block(&bytes, &mut planes, q5::<24>),
        Layout::Q2_K => each_block(&bytes, &mut planes, q2_k),
        Layout::Q3_K => each_block(&bytes, &mut planes, q3_k),
        Layout::Q4_K => each_block(&bytes, &mut planes, q4_k),
        Layout::Q5_K => each_block(&bytes, &mut planes, q5_k),
        Layout::IQ4_XS => each_block(&bytes, &mut planes, iq4_xs),
        _ => each_block(&bytes, &mut planes, q6_k),
    }
    planes
}

fn each_block<const N: usize>(bytes: &[u8], planes: &mut Planes, append: impl Fn(&[u8; N], &mut Planes)) {
    bytes.as_chunks().0.iter().for_each(|block| append(block, planes));
}

/// A scale, then signed codes.
fn q8_0(block: &[u8; 34], planes: &mut Planes) {
    planes.scales.extend_from_slice(&block[..2]);
    planes.codes.extend(block[2..].iter().map(|code| code ^ 0x80));
}

/// A scale, perhaps an offset, then codes that are already in the planes' order.
fn q4<const N: usize>(block: &[u8; N], planes: &mut Planes) {
    planes.scales.extend_from_slice(&block[..N - 16]);
    planes.codes.extend_from_slice(&block[N - 16..]);
}

/// As [`q4`], with a word of high bits before the codes.
fn q5<const N: usize>(block: &[u8; N], planes: &mut Planes) {
    planes.scales.extend_from_slice(&block[..N - 20]);
    planes.high.extend(bits_in_plane_order(array::from_fn(|byte| block[N - 20 + byte])));
    planes.codes.extend_from_slice(&block[N - 16..]);
}

/// A scale, then a bit for each weight.
fn q1_0(block: &[u8; 18], planes: &mut Planes) {
    planes.scales.extend_from_slice(&block[..2]);
    for &group in block[2..].as_chunks().0 {
        planes.codes.extend(bits_in_plane_order(group));
    }
}

/// Reorders a group whose bits are in the order of its weights: every fourth bit is gathered into a byte.
fn bits_in_plane_order(group: [u8; 4]) -> [u8; 4] {
    array::from_fn(|byte| {
        let bits = u32::from_le_bytes(group) >> byte & 0x1111_1111;
        let pairs = (bits | bits >> 3) & 0x0303_0303;
        let nibbles = (pairs | pairs >> 6) & 0x000F_000F;
        (nibbles | nibbles >> 12) as u8
    })
}

/// A scale, then codes in the order of their weights. Every eighth code is gathered into a byte.
fn q2_0(block: &[u8; 18], planes: &mut Planes) {
    planes.scales.extend_from_slice(&block[..2]);
    for &group in block[2..].as_chunks().0 {
        planes.codes.extend(array::from_fn::<_, 8, _>(|byte| {
            let codes = u64::from_le_bytes(group) >> (2 * byte) & 0x0003_0003_0003_0003;
            let pairs = codes | codes >> 14;
            (pairs | pairs >> 28) as u8
        }));
    }
}

/// A scale, subscales of 2 + 4 bits, then codes that are already in the planes' order.
fn iq4_xs(block: &[u8; 136], planes: &mut Planes) {
    planes.scales.extend_from_slice(&block[..2]);
    let (high, low) = (&block[2..4], &block[4..8]);
    let subscale = |i: usize| (low[i / 2] >> (i % 2 * 4) & 15) | (high[i / 4] >> (i % 4 * 2) & 3) << 4;
    planes.subscales.extend(array::from_fn::<_, 16, _>(|half| subscale(half / 2).wrapping_sub(32)));
    planes.codes.extend_from_slice(&block[8..]);
}

/// Subscales, codes, scales.
fn q2_k(block: &[u8; 84], planes: &mut Planes) {
    planes.subscales.extend_from_slice(&block[..16]);
    transpose::<2>(&block[16..80], &mut planes.codes);
    planes.scales.extend_from_slice(&block[80..]);
}

/// High bits, codes, subscales of 4 + 2 bits, a scale.
fn q3_k(block: &[u8; 110], planes: &mut Planes) {
    transpose::<1>(&block[..32], &mut planes.high);
    transpose::<2>(&block[32..96], &mut planes.codes);
    let (low, high) = (&block[96..104], &block[104..108]);
    let subscale = |i: usize| (low[i % 8] >> (i / 8 * 4) & 15) | (high[i % 4] >> (i / 4 * 2) & 3) << 4;
    planes.subscales.extend((0..16).map(|i| subscale(i).wrapping_sub(32)));
    planes.scales.extend_from_slice(&block[108..]);
}

/// Scales, subscales, codes.
fn q4_k(block: &[u8; 144], planes: &mut Planes) {
    scales_with_six_bit_pairs(&block[..16], planes);
    transpose::<4>(&block[16..], &mut planes.codes);
}

/// Scales, subscales, high bits, codes.
fn q5_k(block: &[u8; 176], planes: &mut Planes) {
    scales_with_six_bit_pairs(&block[..16], planes);
    transpose::<1>(&block[16..48], &mut planes.high);
    transpose::<4>(&block[48..], &mut planes.codes);
}

/// Codes, high bits, subscales, a scale. Groups share their codes' bytes with the next but one.
fn q6_k(block: &[u8; 210], planes: &mut Planes) {
    for pair in block[..128].as_chunks::<GROUP>().0.chunks_exact(2) {
        for (codes, shift) in [(&pair[0], 0), (&pair[1], 0), (&pair[0], 4), (&pair[1], 4)] {
            pack::<4>(codes, shift, &mut planes.codes);
        }
    }
    transpose::<2>(&block[128..192], &mut planes.high);
    planes.subscales.extend_from_slice(&block[192..208]);
    planes.scales.extend_from_slice(&block[208..]);
}

/// Two f16, then 12 bytes. The first four groups have their pairs in the low bits of 8 of those. The other groups have
/// a nibble each in the last 4, and their top bits in what the first four left free.
fn scales_with_six_bit_pairs(head: &[u8], planes: &mut Planes) {
    planes.scales.extend_from_slice(&head[..4]);
    let (s, t, rest) = (&head[4..8], &head[8..12], &head[12..16]);
    for i in 0..4 {
        planes.subscales.extend([s[i] & 63, t[i] & 63]);
    }
    for i in 0..4 {
        planes.subscales.extend([rest[i] & 15 | s[i] >> 6 << 4, rest[i] >> 4 | t[i] >> 6 << 4]);
    }
}

/// ggml stacks several groups in the bits of each run of 32 bytes. A plane gives each group bytes of its own.
fn transpose<const BITS: usize>(runs: &[u8], plane: &mut Vec<u8>) {
    for run in runs.as_chunks().0 {
        for shift in (0..8).step_by(BITS) {
            pack::<BITS>(run, shift, plane);
        }
    }
}

/// Appends the group whose codes are the `BITS` bits at `shift`. It moves four codes at a time.
fn pack<const BITS: usize>(codes: &Codes, shift: usize, plane: &mut Vec<u8>) {
    let mask = 0x0101_0101 * ((1 << BITS) - 1);
    let mut words = [0; BITS];
    for (index, &four) in codes.as_chunks().0.iter().enumerate() {
        words[index % BITS] |= (u32::from_le_bytes(four) >> shift & mask) << (index / BITS * BITS);
    }
    plane.extend_from_slice(words.map(u32::to_le_bytes).as_flattened());
}
