//! The only Rust that knows JavaScript. `pkg/src/host/glue.d.ts` declares the other side.

mod convert;
mod executor;
mod heap;
mod imports;
mod session;
mod stored_context;
mod task;

use convert::{from_js, with_time_zone};
use js_sys::Date;
use serde::Deserialize;
use wasm_bindgen::prelude::*;

use crate::Result;
use crate::api;
use crate::prompt::{self, TemplateSource};
use crate::request::Endpoint;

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
    prompt::render_prompt(&api::parse(Endpoint::Chat, json)?, source, with_time_zone(now).naive_local())
}
