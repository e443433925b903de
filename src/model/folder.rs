//! A model's files on disk, for native tests and benchmarks.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;

use futures_util::future::LocalBoxFuture;

use super::Files;
use crate::{Code, Error, Result};

/// A folder on disk.
pub struct Folder(pub PathBuf);

impl Folder {
    fn read_now(&self, name: &str, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut file = File::open(self.0.join(name))?;
        file.seek(SeekFrom::Start(offset))?;
        let mut bytes = vec![0; length];
        file.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    fn failed(&self, name: &str, cause: &io::Error) -> Error {
        Error::new(Code::ReadFailed, format!("{} could not be read: {cause}.", self.0.join(name).display()))
    }
}

impl Files for Folder {
    fn size<'a>(&'a self, name: &'a str) -> LocalBoxFuture<'a, Result<Option<u64>>> {
        Box::pin(async move {
            match self.0.join(name).metadata() {
                Ok(metadata) => Ok(Some(metadata.len())),
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
                Err(cause) => Err(self.failed(name, &cause)),
            }
        })
    }

    fn read<'a>(&'a self, name: &'a str, offset: u64, length: usize) -> LocalBoxFuture<'a, Result<Vec<u8>>> {
        Box::pin(async move { self.read_now(name, offset, length).map_err(|cause| self.failed(name, &cause)) })
    }
}
