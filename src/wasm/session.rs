//! A loaded engine, as JavaScript drives it.

use std::cell::RefCell;
use std::collections::HashMap;

use js_sys::Date;
use serde::Serialize;
use wasm_bindgen::prelude::*;

use super::load::Info;
use super::{from_js, local_time, to_js};
use crate::api::{self, Output, Responder};
use crate::engine::{Engine, Event};
use crate::output::Score;
use crate::request::Endpoint;
use crate::{Code, Error, Result};

/// News of a request. `pkg/src/protocol.ts` declares the same.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Report {
    Output {
        id: u32,
        value: Output,
    },
    #[serde(rename = "output")]
    Scores {
        id: u32,
        value: Vec<Score>,
    },
    Done {
        id: u32,
    },
    Failed {
        id: u32,
        error: Error,
    },
}

#[derive(Serialize)]
struct Rendered<'a> {
    text: &'a str,
    tokens: &'a [u32],
}

/// An engine and the replies that it is writing. Its other methods may be called while a step is awaited.
#[wasm_bindgen]
pub struct Session {
    engine: RefCell<Engine>,
    responders: RefCell<HashMap<u32, Responder>>,
    info: Info,
}

impl Session {
    pub(super) fn new(engine: Engine, info: Info) -> Self {
        Self { engine: RefCell::new(engine), responders: RefCell::default(), info }
    }
}

#[wasm_bindgen]
impl Session {
    /// What was loaded, and where it runs.
    pub fn info(&self) -> JsValue {
        to_js(&self.info)
    }

    /// The prompt of a chat request, and its tokens.
    pub fn render(&self, json: &str) -> Result<JsValue> {
        let prompt = self.engine.borrow().render(&api::parse(Endpoint::Chat, json)?, local_time(&Date::new_0()))?;
        Ok(to_js(&Rendered { text: &prompt.text.plain(), tokens: &prompt.tokens }))
    }

    /// Accepts or refuses a request, and says whether its reply is a stream.
    pub fn start(&self, id: u32, endpoint: JsValue, json: &str, entropy: u64) -> Result<bool> {
        let request = api::parse(from_js(endpoint)?, json)?;
        let (now, stream) = (Date::new_0(), request.stream);
        let responder = Responder::new(&request, &self.info.model, entropy, (now.get_time() / 1000.0) as i64);
        self.engine.borrow_mut().start(id, request, local_time(&now), entropy)?;
        self.responders.borrow_mut().insert(id, responder);
        Ok(stream)
    }

    /// Ends a request, with no further report.
    pub fn abort(&self, id: u32) {
        self.engine.borrow_mut().abort(id);
        self.responders.borrow_mut().remove(&id);
    }

    /// Holds back or releases a stream.
    #[wasm_bindgen(js_name = setPaused)]
    pub fn set_paused(&self, id: u32, paused: bool) {
        self.engine.borrow_mut().set_paused(id, paused);
    }

    /// Runs one batch, or says that there was none. It fails when the device can no longer be trusted.
    pub async fn step(&self) -> Result<bool> {
        let Some(pending) = self.engine.borrow_mut().submit() else { return Ok(false) };
        match pending.await {
            Err(error) if matches!(error.code, Code::DeviceLost | Code::GpuError | Code::OutOfMemory) => Err(error),
            result => {
                self.engine.borrow_mut().complete(result);
                Ok(true)
            }
        }
    }

    /// What has happened since the last call.
    #[wasm_bindgen(js_name = takeReports)]
    pub fn take_reports(&self) -> JsValue {
        let mut responders = self.responders.borrow_mut();
        let mut reports = Vec::new();
        for (id, event) in self.engine.borrow_mut().take_events() {
            let Some(mut responder) = responders.remove(&id) else { continue };
            let output = |value| Report::Output { id, value };
            match event {
                Event::Delta { choice, delta } => {
                    reports.extend(responder.delta(choice, delta).into_iter().map(output));
                    responders.insert(id, responder);
                }
                Event::Done(summary) => {
                    reports.extend(responder.finish(summary).into_iter().map(output).chain([Report::Done { id }]));
                }
                Event::Scores(value) => reports.extend([Report::Scores { id, value }, Report::Done { id }]),
                Event::Failed(error) => reports.push(Report::Failed { id, error }),
            }
        }
        to_js(&reports)
    }
}
