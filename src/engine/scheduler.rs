//! Decides what the next batch holds.

use std::collections::VecDeque;

use super::job::{Asker, Job};
use super::planner::{Pick, Placed, Planner};
use super::round::KEPT_OF_REPLY;

/// Requests that take part in steps at once. Later ones wait their turn.
const MOST_RUNNING: usize = 16;

/// The share of a batch that prompts get while other requests are writing, so that their streams keep moving.
const PROMPT_SHARE: usize = 4;

/// A survey's or a pick's part in a batch.
pub struct Claim {
    pub job: u32,
    pub asker: Asker,
    pub placed: Placed,
    /// The query whose best token the next batch may run before it is known.
    pub pick: Option<usize>,
}

/// Fills a batch from the requests' surveys. The oldest request chooses its slots first, so when they run out it is
/// the newest that waits, and loses its own if need be.
pub fn plan(jobs: &mut [Job], planner: &mut Planner) -> Vec<Claim> {
    let may_draft = is_alone(jobs);
    let prepared = jobs.iter_mut().filter(|job| !job.paused).map(|job| job.prepare(may_draft));
    let running: Vec<&Job> = prepared.filter(|job| !job.surveys().is_empty()).take(MOST_RUNNING).collect();

    let anyone_writes = running.iter().any(|job| job.is_writing());
    let mut prompt_rows = planner.rows_left() / if anyone_writes { PROMPT_SHARE } else { 1 };
    let mut claims = Vec::new();
    for (turn, job) in running.iter().enumerate() {
        let waiting = &running[turn..];
        let rows_before = planner.rows_left();
        let prompts = waiting.iter().filter(|job| !job.is_writing()).count();
        planner.allow(match job.is_writing() {
            true => rows_before.div_ceil(waiting.len()),
            false => prompt_rows.div_ceil(prompts).max(1),
        });
        for (asker, survey) in job.surveys() {
            let Some(placed) = planner.place(survey) else { continue };
            let whole = placed.queries.len() == survey.questions.len();
            let follows = matches!(asker, Asker::Choice(index) if whole && job.choices[index].follows_picks());
            claims.push(Claim { job: job.id, asker, pick: follows.then_some(placed.queries.start), placed });
        }
        if !job.is_writing() {
            prompt_rows = prompt_rows.saturating_sub(rows_before - planner.rows_left());
        }
    }
    claims
}

/// Fills a batch that runs the picks of the newest batch in flight. It stays empty unless every choice can go on in
/// this way: any other would have to wait behind these steps for each of its tokens.
pub fn plan_ahead(jobs: &[Job], in_flight: &VecDeque<Vec<Claim>>, planner: &mut Planner) -> Vec<Claim> {
    let may_draft = is_alone(jobs);
    let mut steps = Vec::new();
    for job in running(jobs) {
        if job.choices.is_empty() {
            return Vec::new();
        }
        for (index, choice) in job.live_choices() {
            let is_own = |claim: &&Claim| claim.job == job.id && claim.asker == Asker::Choice(index);
            let own: Vec<&Claim> = in_flight.iter().flatten().filter(is_own).collect();
            let Some(asks) = choice.asks_after(own.len()) else { continue };
            let pick = in_flight.back().and_then(|newest| newest.iter().find(is_own)?.pick);
            let Some(query) = pick.filter(|_| !(may_draft && choice.has_draft())) else { return Vec::new() };

            // If the oldest step in flight ran a pick too, that is the choice's last token, and its slot is loose.
            let loose: Vec<_> = own.iter().filter_map(|claim| claim.placed.loose).collect();
            let known = &choice.tokens[..choice.tokens.len() - usize::from(loose.len() == own.len())];
            let keeps_logits = choice.generated + own.len() < KEPT_OF_REPLY;
            steps.push((job.id, Asker::Choice(index), Pick { known, loose, query, asks, keeps_logits }));
        }
    }
    let claims = steps.into_iter().filter_map(|(job, asker, pick)| {
        let placed = planner.place_pick(pick)?;
        Some(Claim { job, asker, pick: Some(placed.queries.start), placed })
    });
    claims.collect()
}

fn running(jobs: &[Job]) -> impl Iterator<Item = &Job> {
    jobs.iter().filter(|job| !job.paused).take(MOST_RUNNING)
}

/// Guessed rows slow every sequence in the batch and help one, so drafts are for a sequence that runs alone.
fn is_alone(jobs: &[Job]) -> bool {
    running(jobs).map(|job| job.live_choices().count().max(1)).sum::<usize>() == 1
}
