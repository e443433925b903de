//! The formats of weights. Each kernel is compiled once for each, so that all shifts and masks are constants.

/// The weights that share a scale, and the inputs that do.
pub const GROUP: usize = 32;

/// How the codes of a group are scaled, beside the floats of its block.
#[derive(Clone, Copy)]
pub(crate) enum Subscales {
    /// The block's floats are the scale, and then the offsets.
    None,
    /// Floats `d` and `m`, and bytes `s` and `t`. The scale is `d × s`, the offset `−m × t`.
    Group,
    /// A float `d`, and a signed byte `s`. The scale is `d × s`.
    SignedGroup,
    /// A float `d`, and a signed byte `s` for each half of the group.
    Half,
    /// Floats `d` and `m`, and a byte `s | t << 4` for each half of the group.
    HalfNibbles,
}

/// A weight is `scale × (step × code − zero) + offset`.
#[derive(Clone, Copy)]
pub(crate) struct Spec {
    /// The bits of a code in the two planes that it is loaded from.
    pub low_bits: usize,
    pub high_bits: usize,
    pub step: i16,
    pub zero: i16,
    /// Whether a code is first looked up in IQ4's table.
    pub has_table: bool,
    /// The groups in a block, and the floats that they share.
    pub block: usize,
    pub floats: usize,
    pub subscales: Subscales,
}

impl Spec {
    const fn new(low_bits: usize, high_bits: usize, zero: i16, floats: usize) -> Self {
        Self { low_bits, high_bits, step: 1, zero, has_table: false, block: 1, floats, subscales: Subscales::None }
    }

    const fn in_blocks(self, block: usize, subscales: Subscales) -> Self {
        Self { block, subscales, ..self }
    }

    pub const fn bits(self) -> usize {
        self.low_bits + self.high_bits
    }

    /// Whether the codes are laid out as quads, which come out of a panel as bytes.
    pub const fn has_quads(self) -> bool {
        matches!(self.bits(), 4 | 6 | 8)
    }

    /// Whether those bytes are below 128, as relaxed SIMD's dot product requires.
    pub const fn has_small_bytes(self) -> bool {
        self.has_quads() && self.bits() < 8 && !self.has_table
    }

    /// The same weights with a byte for each code, and with the floats of each group worked out.
    pub const fn unpacked(self) -> Self {
        let subscales = if self.scales_halves() { self.subscales } else { Subscales::None };
        Self { low_bits: 8, high_bits: 0, block: 1, subscales, ..self }
    }

    pub const fn has_subscales(self) -> bool {
        !matches!(self.subscales, Subscales::None)
    }

    pub const fn scales_halves(self) -> bool {
        matches!(self.subscales, Subscales::Half | Subscales::HalfNibbles)
    }

    /// The parts of a group whose codes are scaled apart.
    pub const fn parts(self) -> usize {
        1 + self.scales_halves() as usize
    }

    /// A group has no offset, or one, or one more for its second half.
    pub const fn offsets(self) -> usize {
        if matches!(self.subscales, Subscales::HalfNibbles) { 2 } else { self.floats - 1 }
    }
}

const IQ4: Spec = Spec { has_table: true, ..Spec::new(4, 0, 128, 1) };

macro_rules! formats {
    ($($name:ident = $spec:expr,)*) => {
        /// How a matrix is kept. The wide formats have signed 16-bit codes, and the others are GGUF's.
        #[allow(missing_docs, non_camel_case_types, reason = "GGUF's names")]
        #[repr(u32)]
        #[derive(Clone, Copy, PartialEq)]
        pub enum Format {
            $($name,)*
        }

        /// By the number of a format.
        pub(crate) const SPECS: &[Spec] = &[$($spec,)*];

        /// Evaluates an expression in which the constant `F` is the number of a format.
        macro_rules! for_format {
            ($format:expr, $F:ident => $body:expr) => {
                match $format {
                    $($crate::format::Format::$name => {
                        const $F: usize = $crate::format::Format::$name as usize;
                        $body
                    })*
                }
            };
        }
        pub(crate) use for_format;
    };
}

formats! {
    Wide = Spec::new(16, 0, 0, 1),
    WideOffset = Spec::new(16, 0, 0, 2),
    WideHalfOffsets = Spec::new(16, 0, 0, 3),
    Q8_0 = Spec::new(8, 0, 128, 1),
    Q4_0 = Spec::new(4, 0, 8, 1),
    Q4_1 = Spec::new(4, 0, 0, 2),
    Q5_0 = Spec::new(4, 1, 16, 1),
    Q5_1 = Spec::new(4, 1, 0, 2),
    Q2_K = Spec::new(2, 0, 0, 2).in_blocks(8, Subscales::HalfNibbles),
    Q3_K = Spec::new(2, 1, 4, 1).in_blocks(8, Subscales::Half),
    Q4_K = Spec::new(4, 0, 0, 2).in_blocks(8, Subscales::Group),
    Q5_K = Spec::new(4, 1, 0, 2).in_blocks(8, Subscales::Group),
    Q6_K = Spec::new(4, 2, 32, 1).in_blocks(8, Subscales::Half),
    IQ4_NL = IQ4,
    IQ4_XS = IQ4.in_blocks(8, Subscales::SignedGroup),
    Q1_0 = Spec { step: 2, ..Spec::new(1, 0, 1, 1) }.in_blocks(4, Subscales::None),
    Q2_0 = Spec::new(2, 0, 1, 1).in_blocks(2, Subscales::None),
}

impl Format {
    /// Whether its codes come out of a panel as bytes below 128, which is what the relaxed kernels take.
    pub const fn has_small_bytes(self) -> bool {
        self.spec().has_small_bytes()
    }

    pub(crate) const fn spec(self) -> Spec {
        SPECS[self as usize]
    }

    /// The wide format that holds the same weights.
    pub(crate) const fn widened(self) -> Self {
        [Self::Wide, Self::WideOffset, Self::WideHalfOffsets][self.spec().offsets()]
    }
}
