//! What a network keeps of each token, and for how many tokens.

use super::{Attention, Network, Op};

/// The least size of the window pool. It has room for several conversations, beside the largest batch.
const MIN_WINDOW_SLOTS: usize = 3072;

/// The window pool holds at least this many windows: one at a sequence's end, a checkpoint, and room for new rows.
const MIN_WINDOWS: usize = 3;

/// The two sets of slots in which layers keep their tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pool {
    /// For layers that attend to the whole sequence.
    Full,
    /// For layers with a sliding window, and for short convolutions. Unless [`Network::window_slots`] makes this pool
    /// smaller, a token has the same slot in both.
    Window,
}

impl Attention {
    /// Where the layer's keys and values are.
    pub fn pool(&self) -> Pool {
        if self.window.is_some() { Pool::Window } else { Pool::Full }
    }
}

/// The most tokens that any of these operations reads in the window pool, if one has a sliding window.
pub(super) fn widest_window(ops: &[Op]) -> Option<usize> {
    let window = |op: &Op| if let Op::Attention { heads, .. } = op { heads.window } else { None };
    let taps = |op: &Op| if let Op::ShortConvolution { taps, .. } = *op { Some(taps) } else { None };
    let widest = ops.iter().filter_map(window).max()?;
    Some(ops.iter().filter_map(taps).fold(widest, usize::max))
}

impl Network {
    /// The size of the window pool beside a full pool of so many slots, if it is smaller.
    pub fn window_slots(&self, slots: usize) -> Option<usize> {
        // An encoder runs a whole text at once, and the delta rule's checkpoints need every earlier token.
        let window = self.window.filter(|_| self.head.is_some() && !self.has_delta_rule())?;
        Some(window.saturating_mul(MIN_WINDOWS).max(MIN_WINDOW_SLOTS)).filter(|&size| size < slots)
    }

    /// The size of a pool, given that of the full one.
    pub fn pool_size(&self, pool: Pool, slots: usize) -> usize {
        self.window_slots(slots).filter(|_| pool == Pool::Window).unwrap_or(slots)
    }

    /// The numbers that a token has in each layer's keys, values or inputs to a convolution, and the pool that they are in.
    pub fn cached_widths(&self) -> impl Iterator<Item = (usize, Pool)> {
        let keys_and_values = self.kv_caches().flat_map(|(_, heads)| [(heads.kv_size(), heads.pool()); 2]);
        keys_and_values.chain(self.convolutions().map(|(_, channels)| (channels, Pool::Window)))
    }

    /// The bytes of one token in both pools, in f16.
    pub fn slot_bytes(&self) -> u64 {
        self.cached_widths().map(|(width, _)| 2 * width as u64).sum()
    }
}
