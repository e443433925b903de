//! The parts of a layer that look at other tokens. Each takes the normed rows of a batch, and returns its output.

mod attention;
mod convolution;

pub use attention::{Places, attention};
pub use convolution::{ConvolutionCache, convolution};
