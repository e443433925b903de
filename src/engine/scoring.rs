//! `chat.score`: how likely whole candidates are after a prefix.

use super::Profile;
use super::boundary::Boundary;
use super::survey::Survey;
use super::weighing::{Branches, Weights};
use crate::api::{Code, Error, Request, Result, Score};
use crate::backend::logits::log_sum_exp;
use crate::prompt::Prompt;
use crate::vocab::{Escaped, TokenId, Vocab, common_length};

/// Candidates that wait for their weights.
pub struct Scoring {
    boundary: Boundary,
    /// Each candidate, and the tokens from the stem to its end.
    candidates: Vec<(String, Vec<TokenId>)>,
    pub survey: Survey,
    branches: Branches,
}

impl Scoring {
    pub fn new(profile: &Profile, request: &Request, prompt: &Prompt) -> Result<Self> {
        let Profile { vocab, context_length, .. } = profile;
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
        let boundary = Boundary::new(vocab, prompt, request.token_healing, longest_stem, *context_length);
        let from_stem = |(text, kept, rest): (&String, usize, Vec<TokenId>)| {
            (text.clone(), [&prompt.tokens[boundary.stem.len()..kept], &rest].concat())
        };
        let candidates: Vec<_> = forks.into_iter().map(from_stem).collect();
        let mut wanted = boundary.wanted();
        candidates.iter().for_each(|(_, branch)| wanted.branch(branch));
        let (survey, branches) = wanted.survey(&boundary.stem);
        Ok(Self { boundary, candidates, survey, branches })
    }

    pub fn scores(self) -> Result<Vec<Score>> {
        let weights = Weights::new(self.survey, self.branches)?;
        let total = self.boundary.total_weight(&weights)?;
        let logprobs = self.candidates.iter().map(|(_, branch)| Ok(weights.of(branch)? - total));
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
