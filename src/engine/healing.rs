//! Token healing: a prefix that ends inside a token goes on as if the model had written it. Every tokenization of the
//! prefix's end is a branch from one stem, and the first token is sampled among the new texts that they lead to.
//!
//! `It is unbeli` tokenizes as ` un`, `b`, `eli`, a path that the model never takes to ` unbelie`, `vable`. So every
//! byte near the end is tried as the start of a last token that goes past the prefix.

use super::generation_config::GenerationConfig;
use super::overruled::Overruled;
use super::prefix_cache::Context;
use super::query_set::QuerySet;
use super::sequence::{Decision, Sequence, dead_end};
use super::token_filter::TokenFilter;
use crate::Result;
use crate::output::{Logprob, TokenLogprobs};
use crate::prompt::Prompt;
use crate::sample::logits::{self, log_add, log_sum_exp};
use crate::vocab::{TokenId, Vocab, common_length};

/// How many tokens at the end of a prompt are looked at: the longest token's worth, and some context to tokenize it in.
const WINDOW: usize = 48;

/// The prompt as it stands, and the other tokenizations that compete with it.
pub struct Tokenizations {
    /// How many of the prompt's tokens all tokenizations share.
    pub stem: usize,
    /// The rest of the prompt's own tokens, which any token may follow.
    pub plain: Vec<TokenId>,
    pub alternatives: Vec<Alternative>,
}

/// Tokens up to some byte near the end, and those that could start there and go past the prefix.
pub struct Alternative {
    /// The tokens after the stem. Unlike a [`Backtrack`]'s branch, it includes the prompt's own.
    pub branch: Vec<TokenId>,
    /// The bytes at the start of each candidate that are the prefix's.
    pub overlap: usize,
    pub candidates: Vec<TokenId>,
}

impl Tokenizations {
    /// The tokenizations of a prompt, with a stem of `longest_stem` tokens at most. Without `healing` there are no
    /// alternatives.
    pub fn new(vocab: &Vocab, prompt: &Prompt, healing: bool, longest_stem: usize, context_length: usize) -> Self {
        let text = prompt.text.text.as_bytes();
        let prefix = &text[text.len().saturating_sub(prompt.prefix_len)..];
        let mut alternatives =
            if healing && !prefix.is_empty() { backtracks(vocab, &prompt.tokens, prefix) } else { Vec::new() };
        alternatives.retain(|alternative| alternative.kept + alternative.branch.len() < context_length);

        let stem = alternatives
            .iter()
            .map(|alternative| alternative.kept)
            .fold(longest_stem.min(prompt.tokens.len()), usize::min);
        let alternatives = alternatives.into_iter().map(|alternative| Alternative {
            branch: [&prompt.tokens[stem..alternative.kept], &alternative.branch].concat(),
            overlap: alternative.overlap,
            candidates: alternative.candidates,
        });
        Self { alternatives: alternatives.collect(), stem, plain: prompt.tokens[stem..].to_vec() }
    }

    /// What [`Tokenizations::total_logprob`] needs to know.
    pub fn queries(&self) -> QuerySet {
        let mut wanted = QuerySet::new(self.stem, 0);
        wanted.ask_branch(&self.plain);
        for alternative in &self.alternatives {
            wanted.ask_after(&alternative.branch, Some(&alternative.candidates));
        }
        wanted
    }

    /// The log-probability, after the stem, that the model writes the rest of the prefix in any of these ways.
    pub fn total_logprob(&self, logprobs: &QuerySet) -> Result<f32> {
        let mut ways = vec![logprobs.logprob(&self.plain)?];
        for alternative in &self.alternatives {
            let (before, next) = logprobs.after(&alternative.branch)?;
            ways.extend(alternative.candidates.iter().map(|&token| before + next.logprob(token)));
        }
        Ok(log_sum_exp(&ways))
    }
}

/// One place at which the last token could have started.
#[derive(Clone, Debug, PartialEq)]
pub struct Backtrack {
    /// How many of the prompt's own tokens come before it.
    pub kept: usize,
    /// The tokens between those and this place. Empty where it is between two of the prompt's tokens.
    pub branch: Vec<TokenId>,
    /// The bytes of the prefix after this place.
    pub overlap: usize,
    /// The tokens that begin with those bytes and go past them, in the order of their bytes.
    pub candidates: Vec<TokenId>,
}

/// The backtracks of a prompt that ends with `prefix`. None is inside an added token, or at the prompt's first token,
/// whose probability the model cannot give.
pub fn backtracks(vocab: &Vocab, prompt: &[TokenId], prefix: &[u8]) -> Vec<Backtrack> {
    let is_text = |token: TokenId| !vocab.is_added(token) && !vocab.bytes(token).is_empty();
    let first = prompt.len() - prompt.iter().rev().take(WINDOW).take_while(|&&token| is_text(token)).count();
    let mut tail = Vec::new();
    let mut edges = Vec::new();
    for &token in &prompt[first..] {
        edges.push(tail.len());
        tail.extend_from_slice(vocab.bytes(token));
    }

    // Text is tokenized again from an edge at which that gives the prompt's own tokens.
    let anchor = std::cell::LazyCell::new(|| {
        (0..edges.len()).find(|&index| vocab.encode_bytes(&tail[edges[index]..]) == prompt[first + index..])
    });
    let before = |at: usize| match edges.binary_search(&at) {
        Ok(index) => (first + index, Vec::new()),
        Err(next) => {
            let from = anchor.map_or(next - 1, |anchor| anchor.min(next - 1));
            let tokens = vocab.encode_bytes(&tail[edges[from]..at]);
            let same = common_length(&tokens, &prompt[first + from..]);
            (first + from + same, tokens[same..].to_vec())
        }
    };

    let mut backtracks = Vec::new();
    for at in (earliest_start(&tail, &edges, prefix)..tail.len()).rev() {
        let rest = &tail[at..];
        let candidates = &vocab.starting_with(rest)[vocab.tokens_of(rest).len()..];
        if candidates.is_empty() {
            continue;
        }
        let (kept, branch) = before(at);
        let written: usize = prompt[first..kept].iter().chain(&branch).map(|&token| vocab.bytes(token).len()).sum();
        if kept > 0 && written == at {
            backtracks.push(Backtrack { kept, branch, overlap: rest.len(), candidates: candidates.to_vec() });
        }
    }
    backtracks
}

/// Where the prefix starts in `tail`. A space just before its first word counts as the word's, since tokens carry
/// their leading space, and SentencePiece adds one to the start of any text.
fn earliest_start(tail: &[u8], edges: &[usize], prefix: &[u8]) -> usize {
    let start = tail.len() - tail.iter().rev().zip(prefix.iter().rev()).take_while(|(a, b)| a == b).count();
    let word_starts = tail.get(start).is_some_and(|byte| !byte.is_ascii_whitespace());
    match start.checked_sub(1) {
        Some(space) if word_starts && tail[space] == b' ' && edges.contains(&space) => space,
        _ => start,
    }
}

/// The tokenizations of a prefix, waiting for their logprobs.
pub struct TokenHealing {
    tokenizations: Tokenizations,
    filter: TokenFilter,
    pub query_set: QuerySet,
}

/// A new text, and all the tokenizations that lead to it.
struct Outcome<'a> {
    text: &'a [u8],
    /// The model's own log-probability.
    logprob: f32,
    /// The log-probability after bias and penalties.
    score: f32,
    /// The best tokenization, which the sequence goes on from.
    best: Spelling<'a>,
}

#[derive(Clone, Copy)]
struct Spelling<'a> {
    score: f32,
    branch: &'a [TokenId],
    token: TokenId,
}

impl TokenHealing {
    pub fn new(tokenizations: Tokenizations, filter: TokenFilter, config: &GenerationConfig) -> Self {
        let mut query_set = tokenizations.queries();
        query_set.ask_after(&tokenizations.plain, None);
        // A repetition penalty scales the logit, which a log-probability does not give.
        for alternative in tokenizations.alternatives.iter().filter(|_| config.sampler.has_penalties()) {
            query_set.ask_after(&alternative.branch, None);
        }
        // When the prefix grows by a keystroke, nearly the same branches are asked about again.
        query_set.kept_depth = usize::MAX;
        Self { tokenizations, filter, query_set }
    }

    /// Writes the first token of each sequence.
    pub fn sample(mut self, prompt: &Context, config: &GenerationConfig, sequences: &mut [Sequence]) -> Result<()> {
        let outcomes = outcomes(&self.tokenizations, prompt, &self.query_set, config)?;
        let scores = allowed_scores(&outcomes, &mut self.filter, config)?;

        let entry = |outcome: &Outcome| {
            let bytes = if outcome.text.is_empty() { config.vocab.label(outcome.best.token) } else { outcome.text };
            Logprob { bytes: bytes.to_vec(), logprob: outcome.logprob.min(0.0) }
        };
        let top: Option<Vec<_>> = config.logprobs.map(|count| {
            let own: Vec<f32> = outcomes.iter().map(|outcome| outcome.logprob).collect();
            logits::best(&own, count).into_iter().map(|index| entry(&outcomes[index])).collect()
        });

        let likeliest = outcomes.iter().zip(&scores).max_by(|(a, _), (b, _)| a.logprob.total_cmp(&b.logprob));
        let overruled = likeliest.filter(|(_, score)| score.is_infinite()).and_then(|(wanted, _)| {
            let allowed = outcomes.iter().zip(&scores).filter(|(_, score)| score.is_finite());
            Overruled::new(wanted.text, allowed.map(|(outcome, _)| outcome.logprob.exp()).sum())
        });

        for sequence in sequences {
            let outcome = &outcomes[sequence.sampler.params(0, None).pick(&scores).ok_or_else(dead_end)?];
            let logprobs = top.clone().map(|top| TokenLogprobs { chosen: entry(outcome), top });
            let decision = Decision { logprobs, overruled: overruled.clone(), ..Decision::new(outcome.best.token) };
            if sequence.admit_or_close(&decision, outcome.text, self.tokenizations.stem + outcome.best.branch.len())? {
                sequence.retokenize(self.tokenizations.stem, outcome.best.branch);
                sequence.write(decision, outcome.text)?;
            }
        }
        Ok(())
    }
}

/// Every new text once, in the order of its bytes. Tokens that write nothing come first, and stay apart.
fn outcomes<'a>(
    tokenizations: &'a Tokenizations,
    prompt: &Context,
    logprobs: &QuerySet,
    config: &'a GenerationConfig,
) -> Result<Vec<Outcome<'a>>> {
    let vocab = &*config.vocab;
    let silent = (0..vocab.size() as TokenId).filter(|&token| !vocab.writing().allows(token));
    let everything: Vec<TokenId> = silent.chain(vocab.starting_with(&[]).iter().copied()).collect();
    let alternatives = tokenizations
        .alternatives
        .iter()
        .map(|alternative| (&alternative.branch, alternative.overlap, &alternative.candidates));

    let total = tokenizations.total_logprob(logprobs)?;
    let mut outcomes = Vec::new();
    for (branch, overlap, candidates) in [(&tokenizations.plain, 0, &everything)].into_iter().chain(alternatives) {
        let (before, next) = logprobs.after(branch).map(|(before, next)| (before - total, next))?;
        let mut sampler = config.sampler.clone();
        sampler.set_prompt(prompt.tokens()[..tokenizations.stem].iter().chain(branch), vocab.size());
        let params = sampler.params(0, None);
        outcomes.extend(candidates.iter().map(|&token| {
            let own = next.logprob(token);
            let logit = own + next.normalizer;
            let score = before + own + (params.score(token, logit) - logit);
            Outcome {
                text: &vocab.bytes(token)[overlap..],
                logprob: before + own,
                score,
                best: Spelling { score, branch, token },
            }
        }));
    }

    // Each tokenization's texts are in order already, which a stable sort makes use of.
    outcomes.sort_by_key(|outcome| outcome.text);
    outcomes.dedup_by(|other, kept| {
        let same = other.text == kept.text && !kept.text.is_empty();
        if same {
            kept.logprob = log_add(kept.logprob, other.logprob);
            kept.score = log_add(kept.score, other.score);
            kept.best = if other.best.score > kept.best.score { other.best } else { kept.best };
        }
        same
    });
    Ok(outcomes)
}

/// The outcomes' scores, with −∞ for what the filter forbids.
fn allowed_scores(outcomes: &[Outcome], filter: &mut TokenFilter, config: &GenerationConfig) -> Result<Vec<f32>> {
    let Some(mask) = filter.mask()? else { return Ok(outcomes.iter().map(|outcome| outcome.score).collect()) };
    // What starts with a refused text is refused too, and comes right after it.
    let mut refused: Option<&[u8]> = None;
    let mut allows = |text, token| -> Result<bool> {
        let text: &[u8] = text;
        let allowed = match refused {
            // The mask speaks of whole tokens, so it holds only where none of the token's bytes are the prefix's.
            _ if config.vocab.bytes(token).len() == text.len() => mask.allows(token),
            Some(start) if text.starts_with(start) => false,
            _ => filter.allows(text)?,
        };
        if !allowed && !text.is_empty() && !refused.is_some_and(|start| text.starts_with(start)) {
            refused = Some(text);
        }
        Ok(allowed)
    };
    let score = |outcome: &Outcome, allowed| if allowed { outcome.score } else { f32::NEG_INFINITY };
    outcomes.iter().map(|outcome| Ok(score(outcome, allows(outcome.text, outcome.best.token)?))).collect()
}
