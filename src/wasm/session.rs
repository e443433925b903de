//! The runtime, as JavaScript calls it.

use std::arch::wasm32::memory_size;
use std::rc::Rc;

use js_sys::Date;
use serde::Serialize;
use wasm_bindgen::prelude::*;

use super::convert::{from_js, to_js, with_time_zone};
use super::imports::Imports;
use super::task::Task;
use crate::Result;
use crate::runtime::{self, Runtime};

const PAGE_BYTES: u64 = 64 << 10;

#[derive(Serialize)]
struct Rendered<'a> {
    text: &'a str,
    tokens: &'a [u32],
}

/// Loads a model.
#[wasm_bindgen]
pub async fn load(imports: Imports, options: JsValue) -> Result<Session> {
    Ok(Session(Rc::new(runtime::load(Rc::new(imports), from_js(options)?).await?)))
}

/// Tells what loading a model would take.
#[wasm_bindgen]
pub async fn inspect(imports: Imports, options: JsValue) -> Result<JsValue> {
    let mut findings = runtime::inspect(Rc::new(imports), from_js(options)?).await?;
    // The tokenizer has been built, and wasm never gives memory back.
    let heap = memory_size::<0>() as u64 * PAGE_BYTES;
    findings.memory_bytes += heap;
    findings.max_memory_bytes += heap;
    Ok(to_js(&findings))
}

/// A loaded model. [`Runtime`] documents the methods.
#[wasm_bindgen]
pub struct Session(pub(super) Rc<Runtime>);

#[wasm_bindgen]
impl Session {
    pub fn info(&self) -> JsValue {
        to_js(&self.0.info)
    }

    pub fn render(&self, json: String) -> Task {
        let runtime = Rc::clone(&self.0);
        Task(Box::pin(async move {
            let prompt = runtime.render(&json, with_time_zone(&Date::new_0())).await?;
            Ok(to_js(&Rendered { text: &prompt.text.plain(), tokens: &prompt.tokens }))
        }))
    }

    pub fn lookup(&self, name: String, json: String) -> Task {
        let runtime = Rc::clone(&self.0);
        Task(Box::pin(async move { Ok(runtime.lookup(&name, &json, with_time_zone(&Date::new_0())).await?.into()) }))
    }

    pub fn start(&self, id: u32, endpoint: JsValue, json: String, entropy: u64) -> Task {
        let runtime = Rc::clone(&self.0);
        Task(Box::pin(async move {
            Ok(runtime.start(id, from_js(endpoint)?, &json, with_time_zone(&Date::new_0()), entropy).await?.into())
        }))
    }

    pub fn embed(&self, id: u32, json: String) -> Task {
        let runtime = Rc::clone(&self.0);
        Task(Box::pin(async move { runtime.embed(id, &json).await.map(|()| JsValue::NULL) }))
    }

    pub fn abort(&self, id: u32) {
        self.0.abort(id);
    }

    #[wasm_bindgen(js_name = setPaused)]
    pub fn set_paused(&self, id: u32, paused: bool) {
        self.0.set_paused(id, paused);
    }

    pub async fn step(&self) -> Result<bool> {
        self.0.step().await
    }

    #[wasm_bindgen(js_name = takeReports)]
    pub fn take_reports(&self) -> JsValue {
        let events = self.0.take_events().into_iter();
        to_js(&events.flat_map(|(id, event)| self.0.route(id, event)).collect::<Vec<_>>())
    }
}
