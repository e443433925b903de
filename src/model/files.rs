//! Where a model's bytes come from.

use futures_util::future::LocalBoxFuture;

use crate::api::Result;

/// A folder of files, wherever it is. Names are relative to it, with `/` between their parts.
pub trait Files {
    /// The size of a file, or `None` if there is no such file.
    fn size<'a>(&'a self, name: &'a str) -> LocalBoxFuture<'a, Result<Option<u64>>>;

    /// Exactly `length` bytes of a file.
    fn read<'a>(&'a self, name: &'a str, offset: u64, length: usize) -> LocalBoxFuture<'a, Result<Vec<u8>>>;
}
