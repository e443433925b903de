//! What to read back for a batch's queries, and how it becomes their answers.

use super::Device;
use super::buffer::Buffer;
use super::plan::{LOGIT_ROWS, MAX_QUERIES, Plan, row_bytes, stride};
use super::runner::Read;
use super::step::{ANSWER_BODY, ANSWER_HEAD, NONE, Step, needs_all_logits};
use crate::backend::query::check_finite;
use crate::backend::{Candidate, Query, QueryKind, QueryResult, Top};
use crate::{Error, Result};

/// The buffers in which a step leaves its results.
pub struct Results {
    /// A row for each row of the batch that has queries, and for each row of the logits cache.
    pub logits: Buffer,
    /// As `top_k.wgsl` lays them out.
    pub(super) answers: Buffer,
    /// Each query's best token, for the next step's inputs.
    pub device_tokens: Buffer,
    vocab_size: usize,
}

impl Results {
    /// Allocates them.
    pub fn new(device: &Device, plan: &Plan) -> Self {
        let vocab_size = plan.model.vocab_size;
        let per_query = |label, bytes: u64| Buffer::storage(device, label, bytes * MAX_QUERIES as u64);
        Self {
            logits: Buffer::storage(device, "logits", LOGIT_ROWS as u64 * row_bytes(vocab_size)),
            answers: per_query("answers", 4 * (ANSWER_HEAD + ANSWER_BODY) as u64),
            device_tokens: per_query("device_tokens", 4),
            vocab_size,
        }
    }

    /// What to read after a step, and the function that makes answers of it.
    pub fn request(
        &self,
        step: &Step,
        queries: Vec<Query>,
    ) -> (Vec<Read<'_>>, impl FnOnce(&[u32]) -> Result<Vec<QueryResult>> + use<>) {
        let vocab_size = self.vocab_size;
        // Even with no query something is read, which tells when the step is done.
        let mut length = step.answer_words.max(ANSWER_HEAD);
        let mut reads = vec![(&self.answers, 0..length)];
        let mut places = Vec::new();
        for (query, encoded) in queries.iter().zip(&step.header.queries) {
            let head = encoded.answer as usize;
            let mut body = head + ANSWER_HEAD..head + ANSWER_HEAD + encoded.body_words();
            if needs_all_logits(&query.kind) {
                let row = encoded.place as usize * stride(vocab_size);
                reads.push((&self.logits, row..row + vocab_size));
                body = length..length + vocab_size;
                length = body.end;
            }
            places.push((head, body));
        }

        let decode_all = move |words: &[u32]| {
            let decode = |(query, (head, body)): (Query, (usize, _))| {
                let found = words.get(head..).and_then(<[u32]>::first_chunk).zip(words.get(body));
                let (head, body) = found.ok_or_else(|| Error::internal("The GPU's answers are too short."))?;
                decode(&query.kind, head.map(f32::from_bits), body)
            };
            queries.into_iter().zip(places).map(decode).collect()
        };
        (reads, decode_all)
    }
}

fn decode(kind: &QueryKind, [broken, top_logit, total, mass]: [f32; ANSWER_HEAD], body: &[u32]) -> Result<QueryResult> {
    check_finite(&[broken])?;
    let log_total = total.ln();
    let logprob = |logit: u32| f32::from_bits(logit) - top_logit - log_total;
    Ok(match kind {
        QueryKind::Logits => QueryResult::Logits(bytemuck::cast_slice(body).to_vec()),
        QueryKind::Logprobs(tokens) if needs_all_logits(kind) => {
            QueryResult::Logprobs(tokens.iter().map(|&token| logprob(body[token as usize])).collect())
        }
        QueryKind::Logprobs(_) => QueryResult::Logprobs(body.iter().copied().map(logprob).collect()),
        QueryKind::Top(_) => {
            let found = body.as_chunks().0.iter().take_while(|[token, _, _]| *token != NONE);
            let candidate = |&[token, score, logit]: &[u32; 3]| Candidate {
                token,
                score: f32::from_bits(score),
                logprob: logprob(logit),
            };
            QueryResult::Top(Top { candidates: found.map(candidate).collect(), log_mass: mass.ln() })
        }
    })
}
