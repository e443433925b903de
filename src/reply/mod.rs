//! Tokens to deltas. New bytes pass the stop strings, then the think tags, then the call syntax. Each stage holds back
//! only what it cannot yet decide, so a streamed reply and a whole one are the same text.

mod calls;
mod reasoning;
mod shares;
mod stop;

use std::rc::Rc;

pub use calls::{CallParser, Part};
pub use reasoning::{Kind, Phase, Splitter};
use shares::{Destination, Shares};
use stop::Scan;

use crate::output::{CallDelta, Delta, FinishReason, StopCause, TokenLogprobs};
use crate::prompt::Prompt;
use crate::request::{Input, Request};

/// One choice's text, as it is written.
pub struct Reply {
    /// The stop string that ended the reply, if one did.
    pub stop_string: Option<String>,
    stops: Rc<[String]>,
    include_stop: bool,
    /// Whether reasoning and its tags stay in the content.
    raw: bool,
    splitter: Splitter,
    calls: Option<CallParser>,
    call_count: usize,
    shares: Shares,
    /// The bytes that wait at each stage.
    before_stops: Vec<u8>,
    before_split: Vec<u8>,
    before_calls: Vec<u8>,
    delta: Delta,
}

impl Reply {
    /// Starts a reply. `splitter` stands where the prompt ends.
    pub fn new(request: &Request, prompt: &Prompt, stops: Rc<[String]>, splitter: Splitter) -> Self {
        let mut delta = Delta { content: prompt.raw_lead.clone().unwrap_or_default(), ..Delta::default() };
        if request.echo {
            delta.reasoning.push_str(&prompt.echo.reasoning);
            delta.content.push_str(&prompt.echo.content);
        }
        let calls = match (&request.input, prompt.calls) {
            (Input::Chat(chat), Some(syntax)) => Some(CallParser::new(syntax, &chat.tools, &prompt.answer_prefix)),
            _ => None,
        };
        Self {
            stop_string: None,
            stops,
            include_stop: request.include_stop,
            raw: prompt.raw_lead.is_some(),
            splitter,
            calls,
            call_count: 0,
            shares: Shares::default(),
            before_stops: Vec::new(),
            before_split: Vec::new(),
            before_calls: Vec::new(),
            delta,
        }
    }

    /// Adds a token's new bytes, and returns whether they complete a stop string.
    pub fn push(&mut self, bytes: &[u8], logprobs: Option<TokenLogprobs>) -> bool {
        self.shares.push(bytes.len(), logprobs);
        self.before_stops.extend_from_slice(bytes);
        // A stop string inside a call would leave arguments that break their schema.
        let answering = matches!(self.splitter.phase(), Phase::Gap(_) | Phase::MayOpen | Phase::Answer);
        let calling = answering && self.calls.as_ref().is_some_and(CallParser::is_calling);
        match stop::scan(&self.before_stops, if calling { &[] } else { &self.stops }) {
            Scan::Clear(length) => {
                self.release(length.min(whole_characters(&self.before_stops)));
                false
            }
            Scan::Found { start, end } => {
                self.stop_string = Some(String::from_utf8_lossy(&self.before_stops[start..end]).into());
                self.release(if self.include_stop { end } else { start });
                self.before_stops.clear();
                true
            }
        }
    }

    /// Ends the reply. What was held back is let through, but for an unfinished last character.
    pub fn finish(&mut self, cause: StopCause) {
        self.release(whole_characters(&self.before_stops));
        let spans = self.splitter.finish();
        self.route(spans);
        let parts = self.calls.as_mut().map(CallParser::finish).unwrap_or_default();
        self.place_parts(parts);
        self.shares.close_first(&mut self.delta.logprobs);

        let called = self.calls.as_ref().is_some_and(CallParser::ended_after_calls);
        self.delta.finish = Some(match cause {
            StopCause::Eos if called => FinishReason::ToolCalls,
            StopCause::Eos | StopCause::Stop => FinishReason::Stop,
            StopCause::MaxTokens | StopCause::Context => FinishReason::Length,
        });
    }

    /// What has been decided since the last call, if anything.
    pub fn take_delta(&mut self) -> Option<Delta> {
        Some(std::mem::take(&mut self.delta)).filter(|delta| *delta != Delta::default())
    }

    /// The tokens that had a share in the reasoning.
    pub fn reasoning_tokens(&self) -> usize {
        self.shares.reasoning_tokens
    }

    fn release(&mut self, length: usize) {
        let spans = self.splitter.push(&self.before_stops[..length]);
        self.before_split.extend(self.before_stops.drain(..length));
        self.route(spans);
    }

    fn route(&mut self, spans: Vec<(Kind, usize)>) {
        for (kind, length) in spans {
            let bytes = take(&mut self.before_split, length);
            match (&mut self.calls, kind) {
                (Some(calls), Kind::Answer) => {
                    let parts = calls.push(&bytes);
                    self.before_calls.extend(bytes);
                    self.place_parts(parts);
                }
                _ => self.place(&bytes, self.raw || kind == Kind::Answer, kind == Kind::Reasoning),
            }
        }
    }

    fn place_parts(&mut self, parts: Vec<Part>) {
        for part in parts {
            match part {
                Part::Text(length) | Part::Markup(length) => {
                    let bytes = take(&mut self.before_calls, length);
                    self.place(&bytes, matches!(part, Part::Text(_)), false);
                }
                Part::Call(name) => {
                    let call = CallDelta { index: self.call_count, name: Some(name), arguments: String::new() };
                    self.delta.tool_calls.push(call);
                    self.call_count += 1;
                }
                Part::Arguments(length) => {
                    let bytes = take(&mut self.before_calls, length);
                    self.place(&bytes, false, false);
                    let arguments = String::from_utf8_lossy(&bytes).into_owned();
                    let index = self.call_count.saturating_sub(1);
                    match self.delta.tool_calls.last_mut() {
                        Some(call) => call.arguments.push_str(&arguments),
                        None => self.delta.tool_calls.push(CallDelta { index, name: None, arguments }),
                    }
                }
            }
        }
    }

    fn place(&mut self, bytes: &[u8], content: bool, reasoning: bool) {
        self.shares.place(bytes, Destination { content, reasoning }, &mut self.delta.logprobs);
        if content {
            self.delta.content.push_str(&String::from_utf8_lossy(bytes));
        } else if reasoning {
            self.delta.reasoning.push_str(&String::from_utf8_lossy(bytes));
        }
    }
}

fn take(bytes: &mut Vec<u8>, length: usize) -> Vec<u8> {
    bytes.drain(..length.min(bytes.len())).collect()
}

/// The length of `bytes` without a last character that more bytes could complete.
fn whole_characters(bytes: &[u8]) -> usize {
    let last = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
    let unfinished = std::str::from_utf8(last).is_err_and(|error| error.error_len().is_none());
    bytes.len() - if unfinished { last.len() } else { 0 }
}
