//! What a device reports, as errors that say what to do.

use std::sync::{Arc, OnceLock};

use wgpu::{ErrorFilter, ErrorScopeGuard};

use super::Counters;
use crate::{Code, Error, Result};

/// Why a device was lost, once it has been.
#[derive(Clone, Default)]
pub(super) struct Loss(Arc<OnceLock<String>>);

impl Loss {
    pub fn of(device: &wgpu::Device) -> Self {
        let loss = Self::default();
        let reason = loss.0.clone();
        device.set_device_lost_callback(move |kind, message| {
            _ = reason.set(match kind {
                wgpu::DeviceLostReason::Destroyed => "it was destroyed".into(),
                _ if message.is_empty() => "the driver gave no reason".into(),
                _ => message,
            });
        });
        // All work that can fail is watched. Natively, the default handler panics.
        device.on_uncaptured_error(Arc::new(drop));
        loss
    }

    /// Fails if the device is known to be lost.
    pub fn check(&self) -> Result<()> {
        if self.0.get().is_some() { Err(self.error()) } else { Ok(()) }
    }

    /// The error for work that a device dropped, which it may do before it says why.
    pub fn error(&self) -> Error {
        let reason = self.0.get().map_or("it was destroyed or reset", |reason| reason.trim_end_matches('.'));
        let message = format!(
            "The GPU device was lost: {reason}. Send the request again. If this keeps happening, use a smaller model \
             or `contextLength`, or set `backend` to \"cpu\"."
        );
        Error::new(Code::DeviceLost, message)
    }
}

/// Catches the errors of the calls made while it lives. End it before any `await`: scopes are a stack.
pub(super) struct Watch {
    /// Innermost first, which is the order in which they must be popped.
    scopes: [ErrorScopeGuard; 3],
    device: wgpu::Device,
    loss: Loss,
    counters: Counters,
}

impl Watch {
    pub fn new(device: &wgpu::Device, loss: Loss, counters: Counters) -> Self {
        // Running out of memory is looked at first, since it makes later calls invalid too.
        let filters = [ErrorFilter::Internal, ErrorFilter::Validation, ErrorFilter::OutOfMemory];
        let mut scopes = filters.map(|filter| device.push_error_scope(filter));
        scopes.reverse();
        Self { scopes, device: device.clone(), loss, counters }
    }

    /// Stops watching. `task` completes "The GPU could not".
    pub fn end(self, task: &'static str) -> impl Future<Output = Result<()>> + use<> {
        let caught = self.scopes.map(ErrorScopeGuard::pop);
        let needed = self.counters.get().bytes_allocated;
        async move {
            for error in caught {
                if let Some(error) = error.await {
                    // A lost device makes calls invalid too. Natively, it says that it is lost only when polled.
                    _ = self.device.poll(wgpu::PollType::Poll);
                    return self.loss.check().and(Err(explain(error, task, needed)));
                }
            }
            self.loss.check()
        }
    }
}

fn explain(error: wgpu::Error, task: &str, needed: u64) -> Error {
    let needed = readable_size(needed);
    match error {
        wgpu::Error::OutOfMemory { .. } => Error::new(
            Code::OutOfMemory,
            format!(
                "The GPU could not {task}: it ran out of memory, and {needed} is needed. Use a smaller model or \
                 `contextLength`, set `quantize`, or close other programs that use the GPU."
            ),
        ),
        wgpu::Error::Validation { description, .. } | wgpu::Error::Internal { description, .. } => Error::new(
            Code::GpuError,
            format!("The GPU could not {task}, with {needed} in use. Set `backend` to \"cpu\". It said: {description}"),
        ),
    }
}

/// Bytes, for a person to read.
pub(super) fn readable_size(bytes: u64) -> String {
    let (unit, name) = if bytes < 1 << 20 { (1 << 10, "KiB") } else { (1 << 20, "MiB") };
    format!("{} {name}", bytes.div_ceil(unit))
}
