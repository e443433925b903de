//! `chat.score`: how likely whole candidates are after a prefix.

use super::branch_logprobs::{BranchLogprobs, Branches};
use super::healing::Tokenizations;
use super::model_info::ModelInfo;
use super::query_set::QuerySet;
use crate::backend::logits::log_sum_exp;
use crate::output::Score;
use crate::prompt::Prompt;
use crate::request::Request;
use crate::vocab::{Escaped, TokenId, Vocab, common_length};
use crate::{Code, Error, Result};

/// Candidates that wait for their logprobs.
pub struct Scoring {
    tokenizations: Tokenizations,
    /// Each candidate, and the tokens from the stem to its end.
    candidates: Vec<(String, Vec<TokenId>)>,
    pub query_set: QuerySet,
    branches: Branches,
}

impl Scoring {
    pub fn new(model_info: &ModelInfo, request: &Request, prompt: &Prompt) -> Result<Self> {
        let ModelInfo { vocab, context_length, .. } = model_info;
        let (settled, tail) = open_end(vocab, prompt)?;
        let mut forks = Vec::new();
        for (index, text) in request.candidates.iter().enumerate() {
            let mut tokens = match request.token_healing {
                true => [settled, &vocab.encode(&Escaped { text: tail.text.clone() + text, ..tail })?].concat(),
                false => [&prompt.tokens[..], &vocab.encode_bytes(text.as_bytes())].concat(),
            };
            if tokens.len() > *context_length {
                let message = format!(
                    "The prompt and this candidate have {} tokens, and the context holds {context_length}. Shorten them.",
                    tokens.len()
                );
                return Err(Error::new(Code::ContextLengthExceeded, message).at(format!("candidates[{index}]")));
            }
            let kept = common_length(&tokens, &prompt.tokens);
            if kept == 0 {
                let message = "The prompt is too short to score this candidate: its first token would change.";
                return Err(Error::invalid(format!("candidates[{index}]"), message));
            }
            forks.push((text, kept, tokens.split_off(kept)));
        }

        let longest_stem = forks.iter().map(|&(_, kept, _)| kept).fold(usize::MAX, usize::min);
        let tokenizations = Tokenizations::new(vocab, prompt, request.token_healing, longest_stem, *context_length);
        let from_stem = |(text, kept, rest): (&String, usize, Vec<TokenId>)| {
            (text.clone(), [&prompt.tokens[tokenizations.stem.len()..kept], &rest].concat())
        };
        let candidates: Vec<_> = forks.into_iter().map(from_stem).collect();
        let mut wanted = tokenizations.queries();
        candidates.iter().for_each(|(_, branch)| wanted.branch(branch));
        let (query_set, branches) = wanted.query_set(&tokenizations.stem);
        Ok(Self { tokenizations, candidates, query_set, branches })
    }

    pub fn scores(self) -> Result<Vec<Score>> {
        let logprobs = BranchLogprobs::new(self.query_set, self.branches)?;
        let total = self.tokenizations.total_logprob(&logprobs)?;
        let logprobs = self.candidates.iter().map(|(_, branch)| Ok(logprobs.of(branch)? - total));
        let logprobs = logprobs.collect::<Result<Vec<f32>>>()?;
        let all = log_sum_exp(&logprobs);
        let score = |((text, _), logprob): (_, f32)| Score {
            text,
            logprob: logprob.into(),
            probability: f64::from(logprob - all).exp(),
        };
        Ok(self.candidates.into_iter().zip(logprobs).map(score).collect())
    }
}

/// Splits a prompt before its last added token. Text that is appended changes no token before that, so each candidate
/// need not be tokenized with the whole conversation.
fn open_end<'a>(vocab: &Vocab, prompt: &'a Prompt) -> Result<(&'a [TokenId], Escaped)> {
    let Prompt { tokens, text: Escaped { text, escape }, .. } = prompt;
    if let Some(index) = tokens.iter().rposition(|&token| vocab.is_added(token))
        && let Some(at) = text.rfind(&*String::from_utf8_lossy(vocab.label(tokens[index])))
    {
        let tail = Escaped { text: text[at..].into(), escape: *escape };
        if vocab.encode(&tail)? == tokens[index..] {
            return Ok((&tokens[..index], tail));
        }
    }
    Ok((&[], prompt.text.clone()))
}
