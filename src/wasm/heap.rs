//! Grows the wasm memory in large steps. The standard allocator grows it a page at a time, and V8 answers each growth
//! of a large memory with a garbage collection, which made up half of a model's loading.

use std::alloc::{GlobalAlloc, Layout, System};
use std::arch::wasm32::memory_size;
use std::hint::black_box;

const HEADROOM: Layout = Layout::new::<[u8; 24 << 20]>();

#[global_allocator]
static HEAP: Heap = Heap;

struct Heap;

// SAFETY: every call is passed on to the standard allocator unchanged.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        with_headroom(|| unsafe { System.alloc(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        with_headroom(|| unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}

/// Allocates, and if that grew the memory, grows it some more. A freed block stays with the allocator.
fn with_headroom(allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
    let pages = memory_size::<0>();
    let block = allocate();
    if memory_size::<0>() > pages {
        // SAFETY: the layout is not empty, and the block is freed with it, unused.
        unsafe {
            let spare = black_box(System.alloc(HEADROOM));
            if !spare.is_null() {
                System.dealloc(spare, HEADROOM);
            }
        }
    }
    block
}
