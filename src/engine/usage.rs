//! What a request has cost so far.

use web_time::Instant;

use super::sequence::Sequence;
use crate::output::{Details, PromptProgress, StopCause, Summary};
use crate::prompt::Prompt;
use crate::request::Scope;

/// The counts and times of a request's summary.
pub struct Usage {
    prompt_tokens: usize,
    cached_tokens: Option<usize>,
    /// The tokens of the prompt that have been reported as run.
    processed: usize,
    dropped_messages: usize,
    pub constraint_scope: Option<Scope>,
    pub unenforced: Vec<String>,
    forward_passes: usize,
    started: Instant,
    pub first_token: Option<Instant>,
}

impl Usage {
    pub fn new(prompt: &Prompt, started: Instant) -> Self {
        Self {
            prompt_tokens: prompt.tokens.len(),
            cached_tokens: None,
            processed: 0,
            dropped_messages: prompt.dropped_messages,
            constraint_scope: None,
            unenforced: Vec::new(),
            forward_passes: 0,
            started,
            first_token: None,
        }
    }

    /// Counts a batch that the request took part in, in which it ran nothing before position `first_run`.
    pub fn count_pass(&mut self, first_run: Option<usize>) {
        self.forward_passes += 1;
        if self.first_token.is_none() {
            let cached = self.cached_tokens.unwrap_or(self.prompt_tokens);
            self.cached_tokens = Some(first_run.map_or(cached, |first| first.min(cached)));
        }
    }

    /// The prompt's progress once the positions below `end` have run, if that is news.
    pub fn progress_to(&mut self, end: usize) -> Option<PromptProgress> {
        let processed = end.min(self.prompt_tokens);
        if processed <= self.processed {
            return None;
        }
        self.processed = processed;
        let (cache, time_ms) = (self.cached_tokens.unwrap_or(0), milliseconds(self.started, Instant::now()));
        Some(PromptProgress { total: self.prompt_tokens, cache, processed, time_ms })
    }

    pub fn count_first_token(&mut self) {
        self.first_token.get_or_insert_with(Instant::now);
    }

    pub fn summary(&self, sequences: &[Sequence]) -> Summary {
        let now = Instant::now();
        let first_token = self.first_token.unwrap_or(now);
        Summary {
            prompt_tokens: self.prompt_tokens,
            cached_tokens: self.cached_tokens.unwrap_or(0),
            completion_tokens: sequences.iter().map(|sequence| sequence.generated).sum(),
            reasoning_tokens: sequences.iter().map(|sequence| sequence.reply.reasoning_tokens()).sum(),
            details: Details {
                stop_cause: sequences.first().and_then(|sequence| sequence.ended).unwrap_or(StopCause::Eos),
                stop_string: sequences.first().and_then(|sequence| sequence.reply.stop_string.clone()),
                dropped_messages: self.dropped_messages,
                constraint_scope: self.constraint_scope,
                unenforced: self.unenforced.clone(),
                forward_passes: self.forward_passes,
                prefill_ms: milliseconds(self.started, first_token),
                decode_ms: milliseconds(first_token, now),
            },
        }
    }
}

fn milliseconds(from: Instant, to: Instant) -> f64 {
    to.duration_since(from).as_micros() as f64 / 1e3
}
