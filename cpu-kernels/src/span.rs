//! Slices in the kernels' memory, which may not be the memory of whoever describes a task.

use core::marker::PhantomData;
use core::ops::Range;
use core::{ptr, slice};

/// An address and a number of items.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Span<T> {
    address: usize,
    length: usize,
    items: PhantomData<T>,
}

impl<T> Span<T> {
    /// The `length` items at an address.
    pub fn new(address: usize, length: usize) -> Self {
        Self { address, length, items: PhantomData }
    }

    /// Where the first item is.
    pub fn address(self) -> usize {
        self.address
    }

    /// The number of items.
    pub fn length(self) -> usize {
        self.length
    }

    /// Some of the items.
    #[inline(always)]
    pub fn part(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.length);
        Self::new(self.address + range.start * size_of::<T>(), range.len())
    }

    /// The run of `length` items that has this index.
    #[inline(always)]
    pub fn chunk(self, index: usize, length: usize) -> Self {
        self.part(index * length..(index + 1) * length)
    }

    /// The items must be in this memory, and no thread may be writing them.
    #[inline(always)]
    pub(crate) unsafe fn get<'a>(self) -> &'a [T] {
        unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(self.address), self.length) }
    }

    /// The items must be in this memory, and nothing else may be using them.
    #[inline(always)]
    pub(crate) unsafe fn get_mut<'a>(self) -> &'a mut [T] {
        unsafe { slice::from_raw_parts_mut(ptr::with_exposed_provenance_mut(self.address), self.length) }
    }
}
