//! The one parallel loop. It sends a task and its arguments to the executor, and yields while the task runs.

use std::cell::{Cell, RefCell};
use std::mem::MaybeUninit;
use std::rc::Rc;
use std::slice;

use cpu_kernels::{KernelTask, Member, Span};

use super::executor::Executor;
use super::memory::out_of_memory;
use crate::{Pace, Pause, Result};

/// The most multiplications that a thread takes at once: about a tenth of a millisecond, so that none is waited for long.
const WORK_IN_PIECE: usize = 1 << 22;

/// A cache line, which is also enough for any vector.
const ALIGNMENT: usize = 64;

const MIN_SCRATCH: usize = 1 << 20;

/// Up to this many bytes cost less to copy once more than to send in a call of their own.
const SMALL_SENDING: usize = 1 << 14;

/// An executor, and the memory that holds the arguments and results of its tasks.
pub struct Dispatcher {
    executor: Rc<dyn Executor>,
    pub(super) pace: Rc<Pace>,
    scratch: Cell<Span<u8>>,
    /// What the present job has left of the scratch.
    free: Cell<Span<u8>>,
    is_running: Cell<bool>,
}

/// Some tasks in a row. What it sends and the room that it takes last until the next job begins.
pub struct Job<'a> {
    dispatcher: &'a Dispatcher,
    outbox: RefCell<Outbox>,
}

/// Neighbouring arguments that have yet to be written.
#[derive(Default)]
struct Outbox {
    address: usize,
    bytes: Vec<MaybeUninit<u8>>,
}

/// A task, as the threads are to share it.
pub struct Work {
    pub task: KernelTask,
    pub units: usize,
    /// About how many multiplications a unit is worth.
    pub cost: usize,
}

impl Dispatcher {
    /// A dispatcher that has taken no memory yet.
    pub fn new(executor: Rc<dyn Executor>, pause: Pause) -> Self {
        let (pace, scratch) = (Rc::new(Pace::new(pause)), Cell::new(Span::new(ALIGNMENT, 0)));
        Self { executor, pace, free: scratch.clone(), scratch, is_running: Cell::new(false) }
    }

    pub(super) fn threads(&self) -> usize {
        self.executor.threads()
    }

    /// Memory that lasts as long as the model.
    pub(super) fn allocate<T>(&self, length: usize) -> Result<Span<T>> {
        let address = length.checked_mul(size_of::<T>()).and_then(|bytes| self.executor.allocate(bytes));
        Ok(Span::new(address.ok_or_else(|| out_of_memory::<T>(length))?, length))
    }

    /// A copy of some of the memory that `allocate` gave. No task may be running.
    pub(super) fn read(&self, span: Span<f32>) -> Vec<f32> {
        let mut floats = Vec::with_capacity(span.length());
        // SAFETY: the span lies in a block of the executor's, and reading fills as many floats as it has.
        unsafe {
            self.executor.read(span.address(), &mut floats.spare_capacity_mut()[..span.length()]);
            floats.set_len(span.length());
        }
        floats
    }

    /// Fills memory that `allocate` gave with as many of these bytes as it holds.
    pub(super) fn write(&self, span: Span<f32>, bytes: &[u8]) {
        let length = bytes.len().min(4 * span.length());
        // SAFETY: as in `read`, and any byte is valid as one that may be uninitialized.
        unsafe { self.executor.write(span.address(), slice::from_raw_parts(bytes.as_ptr().cast(), length)) };
    }

    /// Begins a job, once the last one is finished.
    pub(super) async fn job(&self) -> Job<'_> {
        self.finish().await;
        self.free.set(self.scratch.get());
        Job { dispatcher: self, outbox: RefCell::default() }
    }

    /// Helps with the task that is running, if there is one, until it is finished.
    pub(super) async fn finish(&self) {
        if self.is_running.replace(false) {
            while !self.executor.work(self.pace.time_left()) {
                self.pace.maybe_yield().await;
            }
        }
    }
}

impl Job<'_> {
    /// Room for what a task writes. It comes from the end of the scratch, so that what is sent lies together.
    pub fn room<T>(&self, length: usize) -> Result<Span<T>> {
        let (free, bytes) = self.make_room::<T>(length)?;
        self.dispatcher.free.set(free.part(0..free.length() - bytes));
        Ok(Span::new(free.address() + free.length() - bytes, length))
    }

    /// A copy of some items in the executor's memory, which is there by the time that a task starts.
    pub fn send<T: Copy>(&self, items: &[T]) -> Result<Span<T>> {
        let (free, taken) = self.make_room::<T>(items.len())?;
        self.dispatcher.free.set(free.part(taken..free.length()));
        let span = Span::new(free.address(), items.len());
        // SAFETY: any value is valid as bytes that may be uninitialized.
        let bytes = unsafe { slice::from_raw_parts(items.as_ptr().cast(), size_of_val(items)) };
        if bytes.len() > SMALL_SENDING {
            self.write(span.address(), bytes);
        } else {
            let mut outbox = self.outbox.borrow_mut();
            if span.address() != outbox.address + outbox.bytes.len() {
                self.flush(&mut outbox);
                outbox.address = span.address();
            }
            outbox.bytes.extend_from_slice(bytes);
            let padded = outbox.bytes.len().next_multiple_of(ALIGNMENT);
            outbox.bytes.resize(padded, MaybeUninit::uninit());
        }
        Ok(span)
    }

    /// What a task has written to some room.
    pub fn receive(&self, span: Span<f32>) -> Vec<f32> {
        self.dispatcher.read(span)
    }

    /// One task that does the work of several, so that the threads meet once for all of them.
    pub fn join<'w>(&self, works: impl Iterator<Item = &'w Work> + Clone) -> Result<Work> {
        let members: Vec<_> = works.clone().map(|&Work { task, units, .. }| Member { task, units }).collect();
        let (units, cost) = works.fold((0, 0), |(units, cost), work| (units + work.units, work.cost.max(cost)));
        Ok(Work { task: KernelTask::Joint(self.send(&members)?), units, cost })
    }

    /// Runs tasks, each when the one before it is finished.
    ///
    /// # Safety
    ///
    /// The tasks must meet the rules of [`KernelTask::run`], with spans that come from this job or its dispatcher.
    pub async unsafe fn run(&self, works: &[Work]) -> Result<()> {
        let tasks = works.iter().map(|work| self.send(&[work.task])).collect::<Result<Vec<_>>>()?;
        for (work, task) in works.iter().zip(tasks) {
            unsafe { self.offer(work, task) };
            self.dispatcher.finish().await;
        }
        Ok(())
    }

    /// Starts a last task, and leaves it to the other threads until the dispatcher is used again.
    ///
    /// # Safety
    ///
    /// The task must meet the rules of [`Self::run`].
    pub unsafe fn start(self, work: Work) -> Result<()> {
        unsafe { self.offer(&work, self.send(&[work.task])?) };
        Ok(())
    }

    /// The free part of the scratch, once it holds so many items, and the bytes that they take of it.
    fn make_room<T>(&self, length: usize) -> Result<(Span<u8>, usize)> {
        let Dispatcher { scratch, free, .. } = self.dispatcher;
        let lines = length.saturating_mul(size_of::<T>()).div_ceil(ALIGNMENT);
        if lines > free.get().length() / ALIGNMENT {
            // The old scratch is never freed, so what this job has there stays valid. Doubling bounds the waste.
            let wanted = lines.max(scratch.get().length() / ALIGNMENT).saturating_mul(2 * ALIGNMENT);
            scratch.set(self.dispatcher.allocate(wanted.max(MIN_SCRATCH))?);
            free.set(scratch.get());
        }
        Ok((free.get(), lines * ALIGNMENT))
    }

    unsafe fn offer(&self, work: &Work, task: Span<KernelTask>) {
        self.flush(&mut self.outbox.borrow_mut());
        let grain = (WORK_IN_PIECE / work.cost.max(1)).max(1);
        let is_finished = unsafe { self.dispatcher.executor.start(task.address(), work.units, grain) };
        self.dispatcher.is_running.set(!is_finished);
    }

    fn flush(&self, outbox: &mut Outbox) {
        if !outbox.bytes.is_empty() {
            self.write(outbox.address, &outbox.bytes);
            outbox.bytes.clear();
        }
    }

    fn write(&self, address: usize, bytes: &[MaybeUninit<u8>]) {
        // SAFETY: the bytes are for this job's own room, and no task is running, since `start` takes the job.
        unsafe { self.dispatcher.executor.write(address, bytes) };
    }
}
