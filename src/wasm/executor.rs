//! The CPU kernels' own wasm module and its threads, which `pkg/src/host/cpu` keeps.

use std::mem::MaybeUninit;
use std::time::Duration;

use wasm_bindgen::prelude::*;

use crate::backend::cpu::Executor;

// A trap in a kernel is thrown through these, and the host then discards the whole instance.
#[wasm_bindgen]
extern "C" {
    pub type Kernels;

    #[wasm_bindgen(method, getter, js_name = threads)]
    fn thread_count(this: &Kernels) -> usize;

    #[wasm_bindgen(method, js_name = allocate)]
    fn allocate_bytes(this: &Kernels, bytes: usize) -> Option<usize>;

    #[wasm_bindgen(method, js_name = write)]
    fn write_bytes(this: &Kernels, address: usize, bytes: &[MaybeUninit<u8>]);

    #[wasm_bindgen(method, js_name = read)]
    fn read_floats(this: &Kernels, address: usize, floats: &mut [MaybeUninit<f32>]);

    #[wasm_bindgen(method, js_name = start)]
    fn start_task(this: &Kernels, task: usize, units: usize, grain: usize) -> bool;

    #[wasm_bindgen(method, js_name = work)]
    fn work_for(this: &Kernels, milliseconds: f64) -> bool;
}

impl Executor for Kernels {
    fn threads(&self) -> usize {
        self.thread_count()
    }

    fn allocate(&self, bytes: usize) -> Option<usize> {
        self.allocate_bytes(bytes)
    }

    unsafe fn write(&self, address: usize, bytes: &[MaybeUninit<u8>]) {
        self.write_bytes(address, bytes);
    }

    unsafe fn read(&self, address: usize, floats: &mut [MaybeUninit<f32>]) {
        self.read_floats(address, floats);
    }

    unsafe fn start(&self, task: usize, units: usize, grain: usize) -> bool {
        self.start_task(task, units, grain)
    }

    fn work(&self, time: Duration) -> bool {
        self.work_for(1000.0 * time.as_secs_f64())
    }
}
