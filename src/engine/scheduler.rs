//! Decides what the next batch holds.

use std::collections::VecDeque;

use super::batch_builder::{BatchBuilder, DeviceToken, Placed};
use super::decode_step::KEPT_OF_REPLY;
use super::job::{Job, Owner};

/// Requests that take part in steps at once. Later ones wait their turn.
pub const MOST_RUNNING: usize = 16;

/// The share of a batch that prompts get while other requests are writing, so that their streams keep moving.
const PROMPT_SHARE: usize = 4;

/// A query set's or a pick's part in a batch.
pub struct ScheduledItem {
    pub job: u32,
    pub owner: Owner,
    pub placed: Placed,
    /// The query whose best token the next batch may run before it is known.
    pub pick: Option<usize>,
}

/// Fills a batch from the requests' query sets. The oldest request chooses its slots first, so when they run out it is
/// the newest that waits, and loses its own if need be.
pub fn plan(jobs: &mut [Job], builder: &mut BatchBuilder) -> Vec<ScheduledItem> {
    let may_draft = is_alone(jobs);
    let prepared = jobs.iter_mut().filter(|job| !job.paused).map(|job| job.prepare(may_draft));
    let running: Vec<&Job> = prepared.filter(|job| !job.query_sets().is_empty()).take(MOST_RUNNING).collect();

    let anyone_writes = running.iter().any(|job| job.is_decoding());
    let mut prompt_rows = builder.rows_left() / if anyone_writes { PROMPT_SHARE } else { 1 };
    let mut items = Vec::new();
    for (turn, job) in running.iter().enumerate() {
        let waiting = &running[turn..];
        let rows_before = builder.rows_left();
        let prompts = waiting.iter().filter(|job| !job.is_decoding()).count();
        builder.allow(match job.is_decoding() {
            true => rows_before.div_ceil(waiting.len()),
            false => prompt_rows.div_ceil(prompts).max(1),
        });
        for (owner, query_set) in job.query_sets() {
            let Some(placed) = builder.place(query_set) else { continue };
            let whole = placed.queries.len() == query_set.queries.len();
            let follows =
                matches!(owner, Owner::Sequence(index) if whole && job.choices[index].follows_device_tokens());
            items.push(ScheduledItem { job: job.id, owner, pick: follows.then_some(placed.queries.start), placed });
        }
        if !job.is_decoding() {
            prompt_rows = prompt_rows.saturating_sub(rows_before - builder.rows_left());
        }
    }
    items
}

/// Fills a batch that runs the picks of the newest batch in flight. It stays empty unless every choice can go on in
/// this way: any other would have to wait behind these steps for each of its tokens.
pub fn plan_ahead(
    jobs: &[Job],
    in_flight: &VecDeque<Vec<ScheduledItem>>,
    builder: &mut BatchBuilder,
) -> Vec<ScheduledItem> {
    let may_draft = is_alone(jobs);
    let mut steps = Vec::new();
    for job in running(jobs) {
        if job.choices.is_empty() {
            return Vec::new();
        }
        for (index, choice) in job.live_choices() {
            let is_own = |item: &&ScheduledItem| item.job == job.id && item.owner == Owner::Sequence(index);
            let own: Vec<&ScheduledItem> = in_flight.iter().flatten().filter(is_own).collect();
            let Some(queries) = choice.queries_after(own.len()) else { continue };
            let pick = in_flight.back().and_then(|newest| newest.iter().find(is_own)?.pick);
            let Some(query) = pick.filter(|_| !(may_draft && choice.has_draft())) else { return Vec::new() };

            // If the oldest step in flight ran a pick too, that is the choice's last token, and its slot is loose.
            let unlinked: Vec<_> = own.iter().filter_map(|item| item.placed.unlinked).collect();
            let known = &choice.tokens[..choice.tokens.len() - usize::from(unlinked.len() == own.len())];
            let keeps_logits = choice.generated + own.len() < KEPT_OF_REPLY;
            steps.push((job.id, Owner::Sequence(index), DeviceToken { known, unlinked, query, queries, keeps_logits }));
        }
    }
    let items = steps.into_iter().filter_map(|(job, owner, pick)| {
        let placed = builder.place_device_token(pick)?;
        Some(ScheduledItem { job, owner, pick: Some(placed.queries.start), placed })
    });
    items.collect()
}

fn running(jobs: &[Job]) -> impl Iterator<Item = &Job> {
    jobs.iter().filter(|job| !job.paused).take(MOST_RUNNING)
}

/// Guessed rows slow every sequence in the batch and help one, so drafts are for a sequence that runs alone.
fn is_alone(jobs: &[Job]) -> bool {
    running(jobs).map(|job| job.live_choices().count().max(1)).sum::<usize>() == 1
}
