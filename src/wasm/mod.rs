//! The only Rust that knows JavaScript. `pkg/src/host/glue.d.ts` declares the other side.

mod heap;
mod imports;
mod load;
mod session;

use chrono::{DateTime, NaiveDateTime};
use js_sys::Date;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wasm_bindgen::prelude::*;

use crate::api;
use crate::prompt::{self, TemplateSource};
use crate::request::Endpoint;
use crate::{Error, Result};

#[wasm_bindgen]
extern "C" {
    /// Takes a panic's message, which the trap that follows does not carry.
    #[wasm_bindgen(js_name = onPanic)]
    fn on_panic(message: &str);
}

#[wasm_bindgen(start)]
fn report_panics() {
    std::panic::set_hook(Box::new(|panic| {
        on_panic(&panic.to_string());
        console_error_panic_hook::hook(panic);
    }));
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TemplateOptions {
    chat_template: String,
    bos_token: Option<String>,
    eos_token: Option<String>,
}

/// The prompt that a template makes of a chat request.
#[wasm_bindgen(js_name = renderPrompt)]
pub fn render_prompt(json: &str, options: JsValue, now: &Date) -> Result<String> {
    let TemplateOptions { chat_template, bos_token, eos_token } = from_js(options)?;
    let source = TemplateSource { template: Some(chat_template), tool_template: None, bos_token, eos_token };
    prompt::render_prompt(&api::parse(Endpoint::Chat, json)?, source, local_time(now))
}

/// What a clock on the wall shows, which is what templates print.
fn local_time(date: &Date) -> NaiveDateTime {
    let milliseconds = date.get_time() - date.get_timezone_offset() * 60_000.0;
    DateTime::from_timestamp_millis(milliseconds as i64).unwrap_or_default().naive_utc()
}

fn from_js<T: DeserializeOwned>(value: JsValue) -> Result<T> {
    serde_wasm_bindgen::from_value(value).map_err(|error| Error::internal(error.to_string()))
}

/// The value as `JSON.parse` would give it.
fn to_js(value: &impl Serialize) -> JsValue {
    value.serialize(&serde_wasm_bindgen::Serializer::json_compatible()).expect("wire types are plain JSON")
}

/// An error is thrown as its fields.
impl From<Error> for JsValue {
    fn from(error: Error) -> Self {
        to_js(&error)
    }
}
