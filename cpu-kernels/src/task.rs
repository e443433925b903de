//! What one parallel loop does.

use core::ops::Range;

use crate::Span;
use crate::activation::Gate;
use crate::attention::Attention;
use crate::delta_rule::Scan;
use crate::kv::Store;
use crate::pack::Pack;
use crate::product::{Multiply, Round};
use crate::widen::Rows;

/// A kernel with its arguments. It is plain data, so that it can be copied to the kernels' memory.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum KernelTask {
    /// Multiplies matrices and tokens. A unit is a panel.
    Multiply(Multiply),
    /// Rounds the inputs of a product. A unit is a token.
    Round(Round),
    /// Applies an activation and a gate. A unit is a token.
    Gate(Gate),
    /// Turns rows from a file into panels. A unit is a panel.
    Pack(Pack),
    /// Reads rows of a matrix as floats. A unit is a row.
    Rows(Rows),
    /// Writes keys and values to the KV cache. A unit is a token.
    Store(Store),
    /// Attends. A unit is one split of a tile's context.
    Attend(Attention),
    /// Merges the splits of [`Self::Attend`] into its outputs. A unit is a tile.
    Merge(Attention),
    /// Takes the delta rule's state through some tokens. A unit is a block of a head's columns.
    Scan(Scan),
    /// Runs several tasks that do not depend on each other. The units are theirs, end to end.
    Joint(Span<Member>),
}

/// One of the tasks of [`KernelTask::Joint`].
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Member {
    /// The task.
    pub task: KernelTask,
    /// The number of its units.
    pub units: usize,
}

impl KernelTask {
    /// Runs some of the units.
    ///
    /// # Safety
    ///
    /// The task's spans must be aligned and in this memory, and those that it writes must overlap no other. While it
    /// runs, only other units of the same task may use them.
    pub unsafe fn run(&self, units: Range<usize>) {
        unsafe {
            match self {
                Self::Multiply(task) => task.run(units),
                Self::Round(task) => units.for_each(|token| task.run(token)),
                Self::Gate(task) => units.for_each(|token| task.run(token)),
                Self::Pack(task) => units.for_each(|panel| task.run(panel)),
                Self::Rows(task) => task.run(units),
                Self::Store(task) => units.for_each(|token| task.run(token)),
                Self::Attend(task) => units.for_each(|unit| task.attend(unit)),
                Self::Merge(task) => units.for_each(|tile| task.merge(tile)),
                Self::Scan(task) => units.for_each(|block| task.run(block)),
                Self::Joint(members) => {
                    for (member, own) in own_units(members.get(), units, |member| member.units) {
                        member.task.run(own);
                    }
                }
            }
        }
    }
}

/// The items that have some of these units, each with its own numbers for them. The items' units lie end to end.
pub(crate) fn own_units<T>(
    items: &[T],
    units: Range<usize>,
    count_of: impl Fn(&T) -> usize,
) -> impl Iterator<Item = (&T, Range<usize>)> {
    let mut first = 0;
    items.iter().filter_map(move |item| {
        let own = units.start.saturating_sub(first)..units.end.saturating_sub(first).min(count_of(item));
        first += count_of(item);
        (!own.is_empty()).then_some((item, own))
    })
}

/// The module's one export. Each thread has an instance of the module, and all of them import the same memory.
#[cfg(feature = "module")]
#[unsafe(no_mangle)]
unsafe extern "C" fn run(task: &KernelTask, start: usize, end: usize) {
    unsafe { task.run(start..end) }
}
