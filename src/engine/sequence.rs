//! One reply in the making.

use std::rc::Rc;

use super::decode_step::{DecodeStep, Position, Standing};
use super::generation_config::GenerationConfig;
use super::query_set::QuerySet;
use super::speculative::draft;
use super::token_filter::TokenFilter;
use crate::Result;
use crate::backend::{QueryKind, QueryResult};
use crate::output::{StopCause, TokenLogprobs};
use crate::reply::Reply;
use crate::sample::DrawKey;
use crate::vocab::TokenId;

/// A sequence, and the text that it has written.
pub struct Sequence {
    config: Rc<GenerationConfig>,
    index: usize,
    /// The prompt and the new tokens. The last of them has not run.
    pub tokens: Vec<TokenId>,
    pub generated: usize,
    pub reply: Reply,
    pub ended: Option<StopCause>,
    filter: TokenFilter,
    step: Option<DecodeStep>,
    needs_logits: bool,
}

impl Sequence {
    pub fn new(
        config: Rc<GenerationConfig>,
        index: usize,
        prompt: &[TokenId],
        filter: TokenFilter,
        reply: Reply,
    ) -> Result<Self> {
        let tokens = prompt.to_vec();
        let mut choice =
            Self { config, index, tokens, generated: 0, reply, ended: None, filter, step: None, needs_logits: false };
        choice.end_if_due()?;
        Ok(choice)
    }

    /// Which draw comes next.
    pub fn key(&self) -> DrawKey {
        DrawKey { choice: self.index, position: self.generated }
    }

    /// What the choice is waiting to know.
    pub fn query_set(&self) -> Option<&QuerySet> {
        self.step.as_ref().map(|step| &step.query_set)
    }

    /// Plans the next decode step, unless one is under way. Forced text that asks nothing is written at once.
    pub fn prepare(&mut self, may_draft: bool) -> Result<()> {
        while self.ended.is_none() && self.step.is_none() {
            let standing =
                Standing { tokens: &self.tokens, generated: self.generated, needs_logits: self.needs_logits };
            let guesses = if may_draft { guesses(&self.config, &self.tokens) } else { &[] };
            self.step = Some(DecodeStep::new(&self.config, standing, &mut self.filter, guesses)?);
            self.receive(Vec::new())?;
        }
        Ok(())
    }

    /// Takes answers to the query set, and writes the decode step's tokens once it has them all.
    pub fn receive(&mut self, answers: Vec<QueryResult>) -> Result<()> {
        let answered = |step: &mut DecodeStep| {
            step.query_set.answers.extend(answers);
            step.query_set.unanswered().is_empty()
        };
        let Some(step) = self.step.take_if(answered) else { return Ok(()) };
        let config = Rc::clone(&self.config);
        let mut answers = step.query_set.answers.into_iter();
        for position in step.positions {
            let settled = position.verify(&config, self.key(), &mut answers)?;
            self.needs_logits = settled.is_none();
            let Some((token, logprobs)) = settled else { break };
            self.write(token, config.vocab.bytes(token), logprobs)?;
            if self.ended.is_some() || position.assumed() != Some(token) {
                break;
            }
        }
        Ok(())
    }

    /// Adds a token, of which `bytes` are new.
    pub fn write(&mut self, token: TokenId, bytes: &[u8], logprobs: Option<TokenLogprobs>) -> Result<()> {
        self.generated += 1;
        if let Some(cause) = self.config.ended_by(token) {
            self.end(cause);
            return Ok(());
        }
        self.tokens.push(token);
        self.filter.push(bytes)?;
        if self.reply.push(bytes, logprobs) {
            self.end(StopCause::Stop);
            return Ok(());
        }
        self.end_if_due()
    }

    /// Whether the next token will be the backend's own pick, so that the step after it need not wait for the result.
    pub fn follows_device_tokens(&self) -> bool {
        let sampler = &self.config.sampler;
        let one_draw = self.step.as_ref().is_none_or(|step| step.positions.len() == 1);
        sampler.is_greedy() && !sampler.has_penalties() && self.filter.is_free() && one_draw
    }

    /// The queries of the step after `in_flight` such picks, unless the choice will have ended by then.
    pub fn queries_after(&self, in_flight: usize) -> Option<Vec<QueryKind>> {
        let ends = self.config.limit_reached(self.tokens.len() + in_flight, self.generated + in_flight).is_some();
        let selection = self.config.sampler.selection(&[], 0, None);
        (!ends).then(|| Position::Drawn { selection, guess: None }.queries(&self.config, false))
    }

    /// Whether the text so far suggests what comes next.
    pub fn has_draft(&self) -> bool {
        !guesses(&self.config, &self.tokens).is_empty()
    }

    fn end_if_due(&mut self) -> Result<()> {
        let complete = self.filter.is_finished()?.then_some(StopCause::Eos);
        if let Some(cause) = complete.or(self.config.limit_reached(self.tokens.len(), self.generated)) {
            self.end(cause);
        }
        Ok(())
    }

    fn end(&mut self, cause: StopCause) {
        self.reply.finish(cause);
        self.ended = Some(cause);
    }
}

/// Sampled text follows a draft too seldom to pay for it.
fn guesses<'a>(config: &GenerationConfig, tokens: &'a [TokenId]) -> &'a [TokenId] {
    if config.sampler.is_greedy() { draft(tokens, &config.capacity) } else { &[] }
}
