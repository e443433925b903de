//! Runs requests on the runtime and gathers what comes back.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use incipit::backend::{Backend, Capacity};
use incipit::engine::{Engine, Event, ModelInfo};
use incipit::model::{LoadOptions, Mixer, Weights};
use incipit::output::{Delta, FinishReason, Score, Summary, TokenLogprobs};
use incipit::request::Endpoint;
use incipit::runtime::{Info, Runtime};
use incipit::vocab::{TokenId, Vocab};
use incipit::{Error, Result};
use serde_json::{Value, json};

use crate::fixtures;
use crate::requests::with;
use crate::scripted::{LIKE_A_CPU, Log, Mind, Scripted, reciting};

/// Has no think tags of its own, and says nothing of tools.
pub const PLAIN: &str = "{% for m in messages %}{{ m.role }}: {{ m.content }}|{% endfor %}\
                         {% if add_generation_prompt %}assistant: {% endif %}";

pub struct Setup {
    pub model: &'static str,
    pub template: Option<&'static str>,
    /// Added tokens of the model's, and the names that they get instead.
    pub renamed: &'static [(&'static str, &'static str)],
    pub context: usize,
    /// Replaces the size of the model's sliding window.
    pub window: Option<usize>,
    pub capacity: Capacity,
    pub lost_devices: u32,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            model: "llama",
            template: None,
            renamed: &[],
            context: 1024,
            window: None,
            capacity: LIKE_A_CPU,
            lost_devices: 0,
        }
    }
}

pub struct Rig {
    pub runtime: Runtime,
    pub vocab: Rc<Vocab>,
    pub log: Rc<RefCell<Log>>,
    pub outcomes: BTreeMap<u32, Outcome>,
    next_id: u32,
}

/// All the events of one request.
#[derive(Debug, Default)]
pub struct Outcome {
    pub choices: BTreeMap<usize, Vec<Delta>>,
    pub summary: Option<Summary>,
    pub scores: Option<Vec<Score>>,
    pub error: Option<Error>,
    /// What JavaScript would be told.
    pub reports: Vec<Value>,
}

impl Setup {
    pub fn scripted(self, mind: Mind) -> Rig {
        let (log, capacity) = (Rc::<RefCell<Log>>::default(), self.capacity);
        let backend = |model_info: &ModelInfo, _: &dyn Weights| -> Box<dyn Backend> {
            Box::new(Scripted::new(model_info, mind, capacity, Rc::clone(&log)))
        };
        let rig = self.on(backend);
        Rig { log, ..rig }
    }

    pub fn on(self, backend: impl FnOnce(&ModelInfo, &dyn Weights) -> Box<dyn Backend>) -> Rig {
        let options = LoadOptions { context_length: Some(self.context), ..LoadOptions::default() };
        let mut model = fixtures::named(self.model).open_with(&options);
        if !self.renamed.is_empty() {
            let json = std::fs::read_to_string(fixtures::path(self.model).join("tokenizer.json")).unwrap();
            let json = self.renamed.iter().fold(json, |json, (old, new)| json.replace(old, new));
            model.vocab = Vocab::new(json.parse().unwrap(), model.vocab.size(), model.vocab.eos().to_vec()).unwrap();
        }
        for layer in &mut model.config.layers {
            if let Mixer::Attention(heads) = &mut layer.mixer {
                heads.window = heads.window.map(|own| self.window.unwrap_or(own));
            }
        }
        model.network = model.config.network();
        let model = ModelInfo::new(model, self.template.map(str::to_owned)).unwrap();
        self.serving(model, backend)
    }

    pub fn serving(
        self,
        model: (ModelInfo, Box<dyn Weights>),
        backend: impl FnOnce(&ModelInfo, &dyn Weights) -> Box<dyn Backend>,
    ) -> Rig {
        let (model_info, weights) = model;
        let (backend, vocab) = (backend(&model_info, &*weights), Rc::clone(&model_info.vocab));
        Rig {
            runtime: Runtime::new(Engine::new(model_info, backend, self.lost_devices), Info::default()),
            vocab,
            log: Rc::default(),
            outcomes: BTreeMap::new(),
            next_id: 0,
        }
    }
}

/// An engine that answers an empty turn with these pieces.
pub fn saying(pieces: &[&str]) -> Rig {
    Setup::default().scripted(reciting(&[&[&["assistant\n"], pieces].concat()]))
}

/// A greedy request with one user message, a prefix unless it is empty, and further fields.
pub fn ask(user: &str, prefix: &str, fields: Value) -> Value {
    let mut messages = vec![json!({"role": "user", "content": user})];
    messages.extend((!prefix.is_empty()).then(|| json!({"role": "assistant", "content": prefix, "prefix": true})));
    with(json!({"messages": messages, "temperature": 0}), fields)
}

impl Rig {
    pub fn try_start(&mut self, endpoint: Endpoint, request: &Value) -> Result<u32> {
        self.next_id += 1;
        let (id, json) = (self.next_id, request.to_string());
        pollster::block_on(self.runtime.start(id, endpoint, &json, Default::default(), Default::default(), id.into()))?;
        self.outcomes.insert(self.next_id, Outcome::default());
        Ok(self.next_id)
    }

    pub fn start(&mut self, request: &Value) -> u32 {
        self.try_start(Endpoint::Chat, request).unwrap()
    }

    /// Completes one batch, and returns whether there was one.
    pub fn step(&mut self) -> bool {
        let stepped = pollster::block_on(self.runtime.step()).unwrap();
        let events = self.runtime.engine().take_events();
        for (id, event) in events {
            let outcome = self.outcomes.get_mut(&id).unwrap();
            assert!(!outcome.is_settled(), "an event after the last one");
            outcome.reports.extend(self.runtime.route(id, event.clone()).iter().map(|report| json!(report)));
            match event {
                Event::Progress(_) | Event::PromptLogprobs { .. } | Event::Embeddings(_) => {}
                Event::Written(_) | Event::Replayed { .. } => panic!("no request of the rig has a journal"),
                Event::Delta { choice, delta } => outcome.choices.entry(choice).or_default().push(delta),
                Event::Done(summary) => outcome.summary = Some(summary),
                Event::Scores(scores, _) => outcome.scores = Some(scores),
                Event::Failed(error) => outcome.error = Some(error),
            }
        }
        stepped
    }

    /// Runs until the engine is idle, and takes one request's outcome.
    pub fn finish(&mut self, id: u32) -> Outcome {
        while self.step() {}
        let outcome = self.outcomes.remove(&id).unwrap();
        assert!(outcome.is_settled(), "the engine is idle, and a request has not ended");
        outcome
    }

    pub fn chat(&mut self, request: &Value) -> Outcome {
        let id = self.start(request);
        let outcome = self.finish(id);
        assert_eq!(outcome.error, None);
        outcome
    }

    pub fn score(&mut self, request: &Value) -> Vec<Score> {
        let id = self.try_start(Endpoint::Score, request).unwrap();
        self.finish(id).scores.unwrap()
    }

    pub fn prompt(&self, request: &Value) -> (String, Vec<TokenId>) {
        let prompt =
            pollster::block_on(self.runtime.render(&request.to_string(), Default::default(), Default::default()))
                .unwrap();
        (prompt.text.plain(), prompt.tokens)
    }

    /// The rows that have run since the last call.
    pub fn take_rows(&mut self) -> usize {
        self.log.borrow_mut().batches.drain(..).map(|batch| batch.rows()).sum()
    }
}

impl Outcome {
    pub fn is_settled(&self) -> bool {
        self.summary.is_some() || self.scores.is_some() || self.error.is_some()
    }

    pub fn deltas(&self) -> &[Delta] {
        self.choices.get(&0).map_or(&[], Vec::as_slice)
    }

    pub fn content(&self) -> String {
        self.deltas().iter().map(|delta| delta.content.as_str()).collect()
    }

    /// The content of every choice.
    pub fn contents(&self) -> Vec<String> {
        self.choices.values().map(|deltas| deltas.iter().map(|delta| delta.content.as_str()).collect()).collect()
    }

    pub fn reasoning(&self) -> String {
        self.deltas().iter().map(|delta| delta.reasoning.as_str()).collect()
    }

    pub fn logprobs(&self) -> Vec<TokenLogprobs> {
        self.deltas().iter().flat_map(|delta| delta.logprobs.clone()).collect()
    }

    /// Each call's name and arguments.
    pub fn calls(&self) -> Vec<(String, String)> {
        let mut calls = Vec::new();
        for part in self.deltas().iter().flat_map(|delta| &delta.tool_calls) {
            calls.extend(part.name.clone().map(|name| (name, String::new())));
            calls[part.index].1.push_str(&part.arguments);
        }
        calls
    }

    pub fn finish(&self) -> FinishReason {
        self.deltas().last().unwrap().finish.unwrap()
    }

    pub fn summary(&self) -> &Summary {
        self.summary.as_ref().unwrap()
    }
}
