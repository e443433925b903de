//! The one parallel loop. It sends a task and its arguments to the executor, and yields while the task runs.

use std::cell::Cell;
use std::rc::Rc;
use std::slice;

use cpu_kernels::{Span, Task};

use super::executor::Executor;
use super::memory::out_of_memory;
use super::pace::{Pace, Pause};
use crate::Result;

/// The most multiplications that a thread takes at once: about a tenth of a millisecond, so that none is waited for long.
const WORK_IN_PIECE: usize = 1 << 21;

/// A cache line, which is also enough for any vector.
const ALIGNMENT: usize = 64;

const LEAST_SCRATCH: usize = 1 << 20;

/// An executor, and the memory that holds the arguments and results of its tasks.
pub struct Dispatcher {
    executor: Rc<dyn Executor>,
    pub(super) pace: Rc<Pace>,
    scratch: Cell<Span<u8>>,
    /// The bytes of the scratch that the present job has taken.
    taken: Cell<usize>,
    is_running: Cell<bool>,
}

/// Some tasks in a row. What it sends and the room that it takes last until the next job begins.
pub struct Job<'a>(&'a Dispatcher);

impl Dispatcher {
    /// A dispatcher that has taken no memory yet.
    pub fn new(executor: Rc<dyn Executor>, pause: Pause) -> Self {
        let (pace, scratch) = (Rc::new(Pace::new(pause)), Cell::new(Span::new(0, 0)));
        Self { executor, pace, scratch, taken: Cell::new(0), is_running: Cell::new(false) }
    }

    pub(super) fn threads(&self) -> usize {
        self.executor.threads()
    }

    /// Memory that lasts as long as the model.
    pub(super) fn allocate<T>(&self, length: usize) -> Result<Span<T>> {
        let address = length.checked_mul(size_of::<T>()).and_then(|bytes| self.executor.allocate(bytes));
        Ok(Span::new(address.ok_or_else(|| out_of_memory::<T>(length))?, length))
    }

    /// Begins a job, once the last one is finished.
    pub(super) async fn job(&self) -> Job<'_> {
        self.finish().await;
        self.taken.set(0);
        Job(self)
    }

    /// Helps with the task that is running, if there is one, until it is finished.
    pub(super) async fn finish(&self) {
        while self.is_running.get() {
            self.is_running.set(!self.executor.work(self.pace.time_left()));
            self.pace.maybe_yield().await;
        }
    }
}

impl Job<'_> {
    /// Room for what a task writes.
    pub fn room<T>(&self, length: usize) -> Result<Span<T>> {
        let Dispatcher { scratch, taken, .. } = self.0;
        let bytes = length.saturating_mul(size_of::<T>()).max(1);
        if bytes > scratch.get().length() - taken.get() {
            // The old scratch is never freed, so what this job has there stays valid. Doubling bounds the waste.
            let wanted = bytes.max(scratch.get().length()).saturating_mul(2).max(LEAST_SCRATCH);
            scratch.set(self.0.allocate(wanted / ALIGNMENT * ALIGNMENT)?);
            taken.set(0);
        }
        let start = taken.replace(taken.get() + bytes.next_multiple_of(ALIGNMENT));
        Ok(Span::new(scratch.get().address() + start, length))
    }

    /// A copy of some items in the executor's memory.
    pub fn send<T: Copy>(&self, items: &[T]) -> Result<Span<T>> {
        let span = self.room(items.len())?;
        // SAFETY: the room is as large as the items, and no task is running, since `start` takes the job.
        unsafe {
            self.0.executor.write(span.address(), slice::from_raw_parts(items.as_ptr().cast(), size_of_val(items)))
        };
        Ok(span)
    }

    /// What a task has written to some room.
    pub fn receive(&self, span: Span<f32>) -> Vec<f32> {
        let mut floats = Vec::with_capacity(span.length());
        // SAFETY: the span is this job's, and reading fills as many floats as it has.
        unsafe {
            self.0.executor.read(span.address(), &mut floats.spare_capacity_mut()[..span.length()]);
            floats.set_len(span.length());
        }
        floats
    }

    /// Runs a task whose units each take about as long as `cost` multiplications.
    ///
    /// # Safety
    ///
    /// That of [`Task::run`], with spans that come from this job or its dispatcher.
    pub async unsafe fn run(&self, task: Task, units: usize, cost: usize) -> Result<()> {
        unsafe { Job(self.0).start(task, units, cost)? };
        self.0.finish().await;
        Ok(())
    }

    /// Starts a last task, and leaves it to the other threads until the dispatcher is used again.
    ///
    /// # Safety
    ///
    /// That of [`Self::run`].
    pub unsafe fn start(self, task: Task, units: usize, cost: usize) -> Result<()> {
        let task = self.send(&[task])?;
        unsafe { self.0.executor.start(task.address(), units, (WORK_IN_PIECE / cost.max(1)).max(1)) };
        self.0.is_running.set(true);
        Ok(())
    }
}
