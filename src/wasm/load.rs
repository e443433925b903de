//! From a model's files to a running engine. Whatever can be refused is refused before the weights download.

use std::rc::Rc;

use futures_util::FutureExt;
use serde::{Deserialize, Serialize};
use wasm_bindgen::prelude::*;

use super::from_js;
use super::imports::Imports;
use super::session::Session;
use crate::backend::Backend;
use crate::backend::cpu::{self, Cpu, Pause};
use crate::backend::gpu::{Device, DeviceOptions, Gpu};
use crate::engine::{Engine, ModelInfo, cache_slots};
use crate::model::{Layout, LoadOptions, Model, ModelConfig, Weights};
use crate::{Code, Result};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Options {
    name: String,
    gguf: Option<String>,
    backend: Choice,
    context_length: Option<usize>,
    quantize: Option<Quantize>,
    chat_template: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Choice {
    Auto,
    WebGpu,
    Cpu,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Quantize {
    Q8_0,
    Q4_0,
}

/// What was loaded, and where it runs.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Info {
    pub model: String,
    architecture: String,
    backend: &'static str,
    adapter: Option<String>,
    context_length: usize,
}

/// Loads a model.
#[wasm_bindgen]
pub async fn load(imports: Imports, options: JsValue) -> Result<Session> {
    let options: Options = from_js(options)?;
    let quantize = options.quantize.map(|format| match format {
        Quantize::Q8_0 => Layout::Q8_0,
        Quantize::Q4_0 => Layout::Q4_0,
    });
    let load_options = LoadOptions { quantize, context_length: options.context_length };
    let model = Model::open(Rc::new(imports.clone()), options.gguf.as_deref(), &load_options).await?;
    let (architecture, weight_files) = (model.architecture.clone(), model.weight_files.clone());
    let (model_info, weights) = ModelInfo::new(model, options.chat_template)?;
    let ModelInfo { config, context_length, .. } = &model_info;
    let slots = cache_slots(config, *context_length);

    let device = choose_device(options.backend, config, &*weights, slots).await?;
    if device.is_none() {
        cpu::check(config, &*weights, slots)?;
    }
    let info = Info {
        model: options.name,
        architecture,
        backend: if device.is_some() { "webgpu" } else { "cpu" },
        adapter: device.as_ref().map(Device::adapter_name),
        context_length: *context_length,
    };

    imports.download(weight_files).await;
    let backend: Box<dyn Backend> = match device {
        Some(device) => Box::new(Gpu::load(device, config, &*weights, slots).await?),
        None => Box::new(Cpu::load(config, &*weights, slots, pause(imports)).await?),
    };
    Ok(Session::new(Engine::new(model_info, backend), info))
}

/// A device that holds the model and computes it rightly, or `None` for the CPU.
async fn choose_device(
    choice: Choice,
    config: &ModelConfig,
    weights: &dyn Weights,
    slots: usize,
) -> Result<Option<Device>> {
    if choice == Choice::Cpu {
        return Ok(None);
    }
    let open = async {
        let options = DeviceOptions { allow_software: choice == Choice::WebGpu, ..Default::default() };
        let mut device = Device::open(options).await?;
        device.check(config, weights, slots)?;
        device.self_test(config, weights).await?;
        Result::<_>::Ok(device)
    };
    match open.await {
        Err(error) if choice == Choice::Auto => {
            if error.code != Code::NoAdapter {
                web_sys::console::warn_1(&format!("Incipit is using the CPU. {error}").into());
            }
            Ok(None)
        }
        opened => opened.map(Some),
    }
}

fn pause(imports: Imports) -> Pause {
    Rc::new(move || {
        let imports = imports.clone();
        async move { imports.pause().await }.boxed_local()
    })
}
