//! Each shader's bindings, constants and grid. They are public so that each can be tested alone.

mod attention;
mod pointwise;
mod projection;
mod recurrent;
mod residual;
mod top_k;

pub use attention::{HeadVectors, KvCache, attend, rope};
pub use pointwise::{Pointwise, SegmentNorm, pointwise, segment_norm};
pub use projection::{Product, project};
pub use recurrent::{convolution, delta_rule};
pub use residual::{add_rms_norm, embed};
pub use top_k::top_k;

pub use super::buffer::Buffer;
pub use super::dispatch::Dispatch;
pub use super::plan::{Plan, stride};
pub use super::results::Results;
pub use super::runner::Runner;
pub use super::stack::Stack;
pub use super::step::Step;

/// The size of the workgroups in which threads work alone.
const THREADS: usize = 64;
