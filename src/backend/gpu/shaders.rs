//! Each kernel's source.
//!
//! A source is whole files joined, after a `const` for each size that their headers list as given. Each `override` in
//! them becomes a `const` too, so no browser sees one. Safari fails on an override that is computed from another or that
//! the entry point does not use, and it keeps the value of one from a pipeline to the next.

use super::plan::MAX_CHUNK_ROWS;
use super::variants::{Arithmetic, AttentionShape, BatchShape, MatmulShape, MatvecShape, PART_ROWS, Variant};
use crate::model::{MAX_EXPERTS, MAX_USED_EXPERTS};

/// The text of some files of `shaders/`.
macro_rules! wgsl {
    ($($name:literal),+) => { &[$(include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/shaders/", $name, ".wgsl"))),+] };
}

/// A kernel, with the sizes that it is compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kernel {
    Embed,
    Input,
    Copy,
    Matvec {
        rows: usize,
        mixed: bool,
    },
    MatvecBatch {
        shape: BatchShape,
        mixed: bool,
    },
    Matmul(MatmulShape),
    SplitInput,
    Rope {
        vec4s: usize,
        heads: usize,
    },
    Attention {
        shape: AttentionShape,
        vec4s: usize,
        rows: usize,
        heads: usize,
    },
    MergeSplits {
        vec4s: usize,
    },
    ChooseExperts,
    ExpertMatvec,
    ExpertMatmul,
    SumExperts,
    AddRmsNorm,
    LayerInputGate,
    LayerInputAdd,
    Pointwise,
    SegmentNorm,
    CacheInputs,
    Convolution,
    GridConvolution,
    DeltaRule,
    GatedNorm,
    PartialTopK,
    TopK,
    Sample,
    #[cfg(not(target_arch = "wasm32"))]
    Idle,
}

impl Kernel {
    /// Some kernels that between them hold all the source of a variant.
    pub fn examples(variant: Variant) -> Vec<Self> {
        match variant {
            Variant::Matvec(MatvecShape { rows, .. }) => [false, true].map(|mixed| Self::Matvec { rows, mixed }).into(),
            Variant::MatvecBatch(shape) => vec![Self::MatvecBatch { shape, mixed: false }],
            Variant::Matmul(shape) => vec![Self::Matmul(shape), Self::SplitInput],
            Variant::DecodeAttention(shape) => vec![Self::Attention { shape, vec4s: 16, rows: 1, heads: 4 }],
            Variant::PrefillAttention(shape) => vec![Self::Attention { shape, vec4s: 16, rows: 16, heads: 1 }],
        }
    }

    fn files(self) -> &'static [&'static str] {
        match self {
            Self::Embed => wgsl!("shared/formats", "embed"),
            Self::Input => wgsl!("input"),
            Self::Copy => wgsl!("copy"),
            Self::Matvec { .. } => wgsl!("matvec"),
            Self::MatvecBatch { .. } => wgsl!("matvec_batch"),
            Self::Matmul(shape) => match shape.arithmetic {
                Arithmetic::F32 => wgsl!("shared/tiles", "matmul"),
                Arithmetic::F16 => wgsl!("shared/tiles", "matmul_f16"),
                Arithmetic::PackedDots => wgsl!("shared/tiles", "shared/split", "matmul_packed"),
            },
            Self::SplitInput => wgsl!("shared/split", "split_input"),
            Self::Rope { .. } => wgsl!("shared/heads", "shared/halves", "shared/rotation", "rope"),
            Self::Attention { rows: 1, .. } => wgsl!("shared/halves", "shared/rotation", "attention_row", "attention"),
            Self::Attention { .. } => wgsl!("attention_tile", "attention"),
            Self::MergeSplits { .. } => wgsl!("merge_splits"),
            Self::ChooseExperts => wgsl!("shared/sigmoid", "shared/experts", "choose_experts"),
            Self::ExpertMatvec => wgsl!("expert_matvec"),
            Self::ExpertMatmul => wgsl!("expert_matmul"),
            Self::SumExperts => wgsl!("shared/sigmoid", "shared/experts", "sum_experts"),
            Self::AddRmsNorm => wgsl!("shared/stream_rows", "add_rms_norm"),
            Self::LayerInputGate => wgsl!("shared/formats", "shared/activation", "layer_input_gate"),
            Self::LayerInputAdd => wgsl!("shared/stream_rows", "layer_input_add"),
            Self::Pointwise => wgsl!("shared/activation", "pointwise"),
            Self::SegmentNorm => wgsl!("segment_norm"),
            Self::CacheInputs => wgsl!("shared/halves", "shared/filter", "cache_inputs"),
            Self::Convolution => wgsl!("shared/halves", "shared/filter", "convolution"),
            Self::GridConvolution => wgsl!("grid_convolution"),
            Self::DeltaRule => wgsl!("shared/sigmoid", "shared/halves", "shared/filter", "delta_rule"),
            Self::GatedNorm => wgsl!("shared/sigmoid", "gated_norm"),
            Self::PartialTopK => wgsl!("shared/scores", "partial_top_k"),
            Self::TopK => wgsl!("shared/scores", "top_k"),
            Self::Sample => wgsl!("shared/scores", "sample"),
            #[cfg(not(target_arch = "wasm32"))]
            Self::Idle => wgsl!("idle"),
        }
    }

    fn sizes(self) -> Vec<(&'static str, usize)> {
        let part_rows = ("PART_ROWS", PART_ROWS);
        match self {
            Self::Matvec { rows, .. } => vec![part_rows, ("THREADS", MatvecShape::THREADS), ("ROWS", rows)],
            Self::MatvecBatch { shape, .. } => vec![part_rows, ("THREADS", shape.threads), ("TOKENS", shape.tokens)],
            Self::Matmul(shape) => vec![part_rows, ("ROWS", shape.rows), ("TOKENS", shape.tokens)],
            Self::Rope { vec4s, heads } => vec![("VEC4S", vec4s), ("HEADS", heads)],
            Self::Attention { shape, vec4s, rows, heads } => vec![
                ("VEC4S", vec4s),
                ("THREADS", shape.threads),
                ("ROWS", rows),
                ("HEADS", heads),
                ("THREAD_GROUPS", shape.threads / shape.lanes(vec4s)),
                ("SLICES", shape.slices(vec4s)),
                ("KEYS_AHEAD", shape.keys_ahead(vec4s)),
                ("VALUES_AHEAD", shape.loads.min(shape.lanes(vec4s))),
            ],
            Self::ExpertMatmul => vec![("MAX_ROWS", MAX_CHUNK_ROWS)],
            Self::ChooseExperts => vec![("MAX_EXPERTS", MAX_EXPERTS), ("MAX_USED", MAX_USED_EXPERTS)],
            Self::MergeSplits { vec4s } => vec![("VEC4S", vec4s)],
            _ => vec![],
        }
    }

    /// The kernel's name, without its sizes.
    pub fn label(self) -> String {
        format!("{self:?}").chars().take_while(char::is_ascii_alphanumeric).collect()
    }

    pub fn sums_across_threads(self) -> bool {
        matches!(
            self,
            Self::Matvec { .. }
                | Self::ExpertMatvec
                | Self::AddRmsNorm
                | Self::LayerInputGate
                | Self::LayerInputAdd
                | Self::GatedNorm
        )
    }

    pub fn source(self, subgroups: bool, overrides: &Overrides) -> String {
        let mut source = String::new();
        // The web needs this directive, and naga refuses it.
        let needs_subgroups = matches!(self, Self::Attention { shape, .. } if shape.subgroups);
        if (subgroups || needs_subgroups) && cfg!(target_arch = "wasm32") {
            source += "enable subgroups;\n";
        }
        if matches!(self, Self::Matmul(shape) if shape.arithmetic == Arithmetic::F16) {
            source += "enable f16;\n";
        }
        source.extend(self.sizes().iter().map(|(name, size)| format!("const {name} = {size}u;\n")));
        let sums: &[&str] = match (self.sums_across_threads(), subgroups) {
            (false, _) => &[],
            (true, false) => wgsl!("shared/sum_plain"),
            (true, true) => wgsl!("shared/sum_subgroup"),
        };
        let family: &[&str] = match self {
            Self::Matvec { .. } | Self::MatvecBatch { .. } | Self::Matmul(_) => {
                wgsl!("shared/formats", "shared/activation", "shared/projection")
            }
            Self::ExpertMatvec | Self::ExpertMatmul => {
                wgsl!("shared/formats", "shared/activation", "shared/experts", "shared/expert_product")
            }
            Self::Attention { .. } | Self::MergeSplits { .. } => {
                wgsl!("shared/sigmoid", "shared/heads", "shared/attended")
            }
            _ => &[],
        };
        let choice: &[&str] = match self {
            Self::Matvec { mixed: true, .. } | Self::MatvecBatch { mixed: true, .. } => wgsl!("shared/parts_mixed"),
            Self::Matvec { .. } | Self::MatvecBatch { .. } => wgsl!("shared/parts_alike"),
            Self::Attention { shape, .. } if shape.subgroups => wgsl!("shared/columns_subgroup"),
            Self::Attention { .. } => wgsl!("shared/columns_plain"),
            _ => &[],
        };
        source += &[wgsl!("shared/step") as &[_], sums, family, choice, self.files()].concat().concat();
        overrides.iter().fold(source, |source, &(name, value)| make_constant(source, name, value))
    }
}

/// Turns `override NAME: TYPE;` into `const NAME = TYPE(value);`.
fn make_constant(source: String, name: &str, value: u32) -> String {
    let Some((before, rest)) = source.split_once(&format!("override {name}: ")) else { return source };
    let Some((kind, after)) = rest.split_once(';') else { return source };
    format!("{before}const {name} = {kind}({value}u);{after}")
}

/// The values of a kernel's `override` constants, which choose among its branches. The sizes of matrices are not among
/// them, so that layers share their pipelines, and the self-test runs the very ones that the model will.
pub(super) type Overrides = Vec<(&'static str, u32)>;
