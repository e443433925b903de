//! The parts of a layer that look at other tokens. Each takes the normed rows of a batch, and returns its output.

mod attention;
mod convolution;
mod delta_cache;
mod delta_rule;
mod filter;

pub use attention::{Places, attention};
pub use convolution::{ConvolutionCache, convolution};
pub use delta_cache::DeltaCache;
pub use delta_rule::delta_rule;
