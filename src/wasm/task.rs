//! A call that may take long, such as tokenizing a book. JavaScript runs it a slice at a time, between steps.

use std::task::{Context, Poll, Waker};

use futures_util::future::LocalBoxFuture;
use wasm_bindgen::prelude::*;

use crate::Result;

/// Freeing it gives up the work that is left.
#[wasm_bindgen]
pub struct Task(pub(super) LocalBoxFuture<'static, Result<JsValue>>);

#[wasm_bindgen]
impl Task {
    /// Works until the next pause, and gives the result if that was the last. It must not be called after that.
    pub fn resume(&mut self) -> Result<JsValue> {
        match self.0.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(result) => result,
            Poll::Pending => Ok(JsValue::UNDEFINED),
        }
    }
}
