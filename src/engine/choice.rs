//! One reply in the making.

use std::rc::Rc;

use super::draft::draft;
use super::gate::Gate;
use super::round::{Position, Round, Standing};
use super::rules::Rules;
use super::survey::Survey;
use crate::api::{Result, StopCause, TokenLogprobs};
use crate::backend::{Answer, Ask};
use crate::reply::Reply;
use crate::sample::DrawKey;
use crate::vocab::TokenId;

/// A sequence, and the text that it has written.
pub struct Choice {
    rules: Rc<Rules>,
    index: usize,
    /// The prompt and the new tokens. The last of them has not run.
    pub tokens: Vec<TokenId>,
    pub generated: usize,
    pub reply: Reply,
    pub ended: Option<StopCause>,
    gate: Gate,
    round: Option<Round>,
    needs_logits: bool,
}

impl Choice {
    pub fn new(rules: Rc<Rules>, index: usize, prompt: &[TokenId], gate: Gate, reply: Reply) -> Result<Self> {
        let tokens = prompt.to_vec();
        let mut choice =
            Self { rules, index, tokens, generated: 0, reply, ended: None, gate, round: None, needs_logits: false };
        choice.end_if_due()?;
        Ok(choice)
    }

    /// Which draw comes next.
    pub fn key(&self) -> DrawKey {
        DrawKey { choice: self.index, position: self.generated }
    }

    /// What the choice is waiting to know.
    pub fn survey(&self) -> Option<&Survey> {
        self.round.as_ref().map(|round| &round.survey)
    }

    /// Plans the next round, unless one is under way. Forced text that asks nothing is written at once.
    pub fn prepare(&mut self, may_draft: bool) -> Result<()> {
        while self.ended.is_none() && self.round.is_none() {
            let standing =
                Standing { tokens: &self.tokens, generated: self.generated, needs_logits: self.needs_logits };
            let guesses = if may_draft { guesses(&self.rules, &self.tokens) } else { &[] };
            self.round = Some(Round::new(&self.rules, standing, &mut self.gate, guesses)?);
            self.receive(Vec::new())?;
        }
        Ok(())
    }

    /// Takes answers to the survey, and writes the round's tokens once it has them all.
    pub fn receive(&mut self, answers: Vec<Answer>) -> Result<()> {
        let answered = |round: &mut Round| {
            round.survey.answers.extend(answers);
            round.survey.unanswered().is_empty()
        };
        let Some(round) = self.round.take_if(answered) else { return Ok(()) };
        let rules = Rc::clone(&self.rules);
        let mut answers = round.survey.answers.into_iter();
        for position in round.positions {
            let settled = position.settle(&rules, self.key(), &mut answers)?;
            self.needs_logits = settled.is_none();
            let Some((token, logprobs)) = settled else { break };
            self.write(token, rules.vocab.bytes(token), logprobs)?;
            if self.ended.is_some() || position.assumed() != Some(token) {
                break;
            }
        }
        Ok(())
    }

    /// Adds a token, of which `bytes` are new.
    pub fn write(&mut self, token: TokenId, bytes: &[u8], logprobs: Option<TokenLogprobs>) -> Result<()> {
        self.generated += 1;
        if let Some(cause) = self.rules.ended_by(token) {
            self.end(cause);
            return Ok(());
        }
        self.tokens.push(token);
        self.gate.push(bytes)?;
        if self.reply.push(bytes, logprobs) {
            self.end(StopCause::Stop);
            return Ok(());
        }
        self.end_if_due()
    }

    /// Whether the next token will be the backend's own pick, so that the step after it need not wait for the result.
    pub fn follows_picks(&self) -> bool {
        let sampler = &self.rules.sampler;
        let one_draw = self.round.as_ref().is_none_or(|round| round.positions.len() == 1);
        sampler.is_greedy() && !sampler.has_penalties() && self.gate.is_free() && one_draw
    }

    /// The questions of the step after `in_flight` such picks, unless the choice will have ended by then.
    pub fn asks_after(&self, in_flight: usize) -> Option<Vec<Ask>> {
        let ends = self.rules.limit_reached(self.tokens.len() + in_flight, self.generated + in_flight).is_some();
        let selection = self.rules.sampler.selection(&[], 0, None);
        (!ends).then(|| Position::Drawn { selection, guess: None }.asks(&self.rules, false))
    }

    /// Whether the text so far suggests what comes next.
    pub fn has_draft(&self) -> bool {
        !guesses(&self.rules, &self.tokens).is_empty()
    }

    fn end_if_due(&mut self) -> Result<()> {
        let complete = self.gate.is_finished()?.then_some(StopCause::Eos);
        if let Some(cause) = complete.or(self.rules.limit_reached(self.tokens.len(), self.generated)) {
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
fn guesses<'a>(rules: &Rules, tokens: &'a [TokenId]) -> &'a [TokenId] {
    if rules.sampler.is_greedy() { draft(tokens, &rules.capacity) } else { &[] }
}
