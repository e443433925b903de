//! A request with a list of prompts is several jobs, and has one last event.

use std::collections::BTreeMap;

use super::event::Event;
use crate::output::Summary;

/// The requests that have jobs left, by their ids.
#[derive(Default)]
pub struct PromptLists(BTreeMap<u32, List>);

struct List {
    jobs_left: usize,
    /// Of the jobs that are done.
    summary: Option<Summary>,
}

impl PromptLists {
    pub fn start(&mut self, id: u32, jobs: usize) {
        self.0.insert(id, List { jobs_left: jobs, summary: None });
    }

    pub fn forget(&mut self, id: u32) {
        self.0.remove(&id);
    }

    /// The events of requests, given those of their jobs. Summaries are added up, and nothing follows a failure.
    pub fn merge(&mut self, events: Vec<(u32, Event)>) -> Vec<(u32, Event)> {
        let mut merged = Vec::new();
        for (id, mut event) in events {
            let Some(list) = self.0.get_mut(&id) else { continue };
            if let Event::Done(summary) = &mut event {
                if let Some(mut earlier) = list.summary.take() {
                    earlier.add(summary);
                    *summary = earlier;
                }
                list.jobs_left -= 1;
                if list.jobs_left > 0 {
                    list.summary = Some(summary.clone());
                    continue;
                }
            }
            if matches!(event, Event::Done(_) | Event::Scores(_) | Event::Failed(_)) {
                self.forget(id);
            }
            merged.push((id, event));
        }
        merged
    }
}
