//! Large allocations, which fail with an error and not with a trap.

use std::hint::black_box;

use crate::{Code, Error, Result};

pub const MIB: u64 = 1 << 20;

/// What must stay free after a reservation, for the plain allocations of reading weights and of a step.
const HEADROOM: usize = 24 << 20;

/// An empty list with room for `length` items, or an error where a plain allocation would abort.
pub fn reserve<T>(length: usize) -> Result<Vec<T>> {
    let (mut list, mut headroom) = (Vec::new(), Vec::<u8>::new());
    let reserved = list.try_reserve_exact(length).and_then(|()| black_box(&mut headroom).try_reserve_exact(HEADROOM));
    reserved.map_err(|_| out_of_memory::<T>(length))?;
    Ok(list)
}

/// The error for `length` items that there is no room for.
pub fn out_of_memory<T>(length: usize) -> Error {
    let size = (length as u64).saturating_mul(size_of::<T>() as u64).div_ceil(MIB);
    let message = format!(
        "There is no memory for another {size} MiB of the model or its cache. Use a smaller `contextLength`, fewer bits \
         a weight, or a smaller model."
    );
    Error::new(Code::OutOfMemory, message)
}
