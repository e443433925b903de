//! What a runtime needs from outside Rust.

use std::rc::Rc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;

use crate::backend::cpu::{Executor, InProcess};
use crate::model::Files;

/// What the program around a runtime does for it.
pub trait Host: Files {
    /// Fetches whole files ahead of reading them.
    fn download(&self, files: Vec<String>) -> LocalBoxFuture<'_, ()>;

    /// Where the CPU backend's kernels run, with a memory that may grow to this size.
    fn executor(&self, _most_bytes: u64) -> LocalBoxFuture<'_, Rc<dyn Executor>> {
        Box::pin(async { Rc::new(InProcess::default()) as _ })
    }

    /// Resolves once the event loop has had a turn.
    fn pause(&self) -> LocalBoxFuture<'static, ()>;

    /// Resolves after a time.
    fn sleep(&self, time: Duration) -> LocalBoxFuture<'_, ()>;

    /// What [`Host::remember_tuning`] was last given under a key, or an empty text. It may have been damaged.
    fn recall_tuning<'a>(&'a self, key: &'a str) -> LocalBoxFuture<'a, String>;

    /// Stores what a GPU has measured of its kernels, if there is storage.
    fn remember_tuning<'a>(&'a self, key: &'a str, text: &'a str) -> LocalBoxFuture<'a, ()>;

    /// Tells the developer of something that is not an error.
    fn warn(&self, message: &str);
}
