//! Continuous batching: decides what each request gets of the next batch.

use super::batch_builder::{BatchBuilder, ScheduledItem};
use super::job::Job;
use super::pipeline::Pipeline;

/// Requests that take part in batches at once. Later ones wait their turn.
pub const MOST_RUNNING: usize = 16;

/// Prompts get one part in this many of a prefill chunk while other requests decode, so that streams keep moving.
const PROMPT_SHARE: usize = 4;

/// Fills a batch. The oldest request chooses its slots first, so when they run out it is the newest that waits, and
/// loses its own if need be.
pub fn schedule(jobs: &mut [Job], builder: &mut BatchBuilder, pipeline: &Pipeline) -> Vec<ScheduledItem> {
    let may_draft = is_alone(jobs);
    let mut running = running(jobs, MOST_RUNNING.min(builder.sequences_left()), may_draft);
    if pipeline.is_backed_up() && running.iter().any(|job| job.needs_quick_results(may_draft)) {
        return Vec::new();
    }

    let chunk = pipeline.chunk_size();
    let mut prompt_rows = if running.iter().any(|job| job.is_decoding()) { chunk / PROMPT_SHARE } else { chunk };
    // Forced text, and a sequence that has lost its slots, can take as long as a prompt.
    let mut decode_rows = chunk - if running.iter().all(|job| job.is_decoding()) { 0 } else { chunk / PROMPT_SHARE };
    let fair_queries = builder.queries_left() / running.len().max(1);
    let reserved: Vec<usize> = running.iter_mut().map(|job| job.queries_wanted().min(fair_queries)).collect();
    let mut items = Vec::new();
    for turn in 0..running.len() {
        let (job, later) = (&running[turn], &running[turn + 1..]);
        let rows_before = builder.rows_left();
        let alike = 1 + later.iter().filter(|other| other.is_decoding() == job.is_decoding()).count();
        let (budget, least) = match job.is_decoding() {
            true => (&mut decode_rows, job.live_sequences().count().min(rows_before.div_ceil(later.len() + 1))),
            false => (&mut prompt_rows, 1),
        };
        let rows = budget.div_ceil(alike).max(least);
        builder.allow(rows, builder.queries_left().saturating_sub(reserved[turn + 1..].iter().sum()));

        items.extend(running[turn].schedule(builder, may_draft));
        *budget = budget.saturating_sub(rows_before - builder.rows_left());
    }
    items
}

/// The oldest requests that have work to do, each with its next queries planned.
fn running(jobs: &mut [Job], most: usize, may_draft: bool) -> Vec<&mut Job> {
    let mut running = Vec::new();
    for job in jobs.iter_mut().filter(|job| !job.is_held()) {
        if running.len() == most {
            break;
        }
        job.prepare(may_draft);
        if !job.is_over() {
            running.push(job);
        }
    }
    running
}

/// A draft's rows slow every sequence in the batch and help one, so drafts are for a sequence that runs alone.
fn is_alone(jobs: &[Job]) -> bool {
    jobs.iter().filter(|job| !job.is_held()).map(|job| job.live_sequences().count().max(1)).sum::<usize>() == 1
}
