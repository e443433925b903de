//! One step's work, its results, and how those follow from logits.

mod scan;

use std::ops::Range;
use std::rc::Rc;

pub use scan::*;

use crate::model::{Axis, Coordinates, Index, Network, Pool};
use crate::sample::logits::{Softmax, are_finite};
use crate::sample::{DEVICE_TOKENS, DeviceToken, SamplingParams, Top};
use crate::vocab::TokenId;
use crate::{Error, Result};

/// The place of one token's keys and values in the KV cache.
pub type Slot = u32;

/// The rows of logits that a backend keeps for later batches.
pub const CACHED_LOGITS: usize = 32;

/// New tokens for several sequences, and what is wanted of them.
///
/// Each layer writes the keys and values of the whole batch before it attends, so a run's earlier slots may be ones
/// that another run of the same batch fills. No slot is written twice in a batch.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    /// The sequences. Their rows, end to end, are the batch's rows. There are none if cached logits answer every query.
    pub runs: Vec<Run>,
    /// What to return. A row may have any number of queries, and they come in any order.
    pub queries: Vec<Query>,
}

impl Batch {
    /// The number of new tokens.
    pub fn rows(&self) -> usize {
        self.runs.iter().map(|run| run.rows.len()).sum()
    }

    /// Refuses a batch that reaches outside a network, or outside a cache of so many slots.
    pub(super) fn check(&self, network: &Network, slots: usize) -> Result<()> {
        let [positions, token_types] =
            [Index::Position, Index::TokenType].map(|index| network.table_rows(index).unwrap_or(usize::MAX));
        let rows = self.rows();
        let window_slots = network.pool_size(Pool::Window, slots);
        let is_token = |&token: &TokenId| (token as usize) < network.vocab_size;
        let is_input = |input| match input {
            Input::Token(token) => is_token(&token),
            Input::DeviceToken(place) => place < DEVICE_TOKENS,
            Input::Embedding => network.input_size() > 0,
        };
        let is_run = |run: &Run| {
            let embedded = run.rows.iter().filter(|row| row.input == Input::Embedding).count();
            run.fits(slots)
                && network.window.map_or(run.window_slots.is_empty(), |window| run.has_window(window, window_slots))
                && run.embeddings.len() == embedded * network.input_size()
                && run
                    .rows
                    .iter()
                    .all(|row| is_input(row.input) && row.position < positions && row.token_type < token_types)
                && (run.scans_fit() || !network.has_delta_rule())
        };
        let is_query = |query: &Query| {
            query.rows().end <= rows
                && query.source.cache_row().is_none_or(|cache_row| cache_row < CACHED_LOGITS)
                && matches!(query.kind, QueryKind::HiddenStates { .. }) == network.head.is_none()
                && !matches!(&query.kind, QueryKind::Logprobs(tokens) if !tokens.iter().all(is_token))
        };
        if self.runs.iter().all(is_run) && self.queries.iter().all(is_query) {
            return Ok(());
        }
        Err(Error::internal("A batch does not fit the model or its cache."))
    }
}

/// New tokens at the end of one sequence.
#[derive(Clone, Debug, Default)]
pub struct Run {
    /// The whole sequence, a slot for each token, of which the last `rows.len()` are written. This is the sequence's own
    /// table, which it extends in place once the backend has dropped the run.
    pub slots: Rc<Vec<Slot>>,
    /// The slots in the window pool of the sequence's last tokens, from the first that a new one reads there. If there
    /// are none, a token has the same slot in both pools.
    pub window_slots: Vec<Slot>,
    /// The new tokens, at least one.
    pub rows: Vec<Row>,
    /// How the delta rule gives the new tokens' rows. A model without it ignores them.
    pub scans: Vec<Scan>,
    /// The inputs of the rows with [`Input::Embedding`], end to end.
    pub embeddings: Vec<f32>,
}

impl Run {
    /// A run in which each token sees those before it. It counts on no recurrent state: the delta rule would replay its
    /// whole sequence, from records that are numbered as its slots.
    pub fn new(slots: Vec<Slot>, inputs: Vec<Input>) -> Self {
        let scans = vec![Scan { records: slots.clone(), rows: inputs.len(), ..Scan::default() }];
        let positions = slots.len().saturating_sub(inputs.len())..;
        let rows = inputs.into_iter().zip(positions).map(|(input, position)| Row::causal(input, position)).collect();
        Self { slots: Rc::new(slots), rows, scans, ..Self::default() }
    }

    /// A run in which each token sees the whole sequence, as an encoder's do.
    pub fn bidirectional(slots: Vec<Slot>, inputs: Vec<Input>) -> Self {
        let mut run = Self::new(slots, inputs);
        run.rows.iter_mut().for_each(|row| row.attends_until = run.slots.len());
        run
    }

    /// A whole sequence of so many embeddings that all see each other.
    pub fn of_embeddings(rows: usize, embeddings: Vec<f32>) -> Self {
        Self { embeddings, ..Self::bidirectional((0..rows as Slot).collect(), vec![Input::Embedding; rows]) }
    }

    /// The patches of an image, which lie row by row in a grid of so many columns.
    pub fn of_patches(patches: usize, columns: usize, embeddings: Vec<f32>) -> Self {
        let mut run = Self::of_embeddings(patches, embeddings);
        run.rows.iter_mut().for_each(|row| row.coordinates = [0, row.position / columns, row.position % columns]);
        run
    }

    /// The columns of the grid, in a run of patches.
    pub fn grid_columns(&self) -> usize {
        self.rows.iter().map(|row| row.coordinates[Axis::Column as usize] + 1).max().unwrap_or(1)
    }

    /// The index in `slots` of the first new token.
    pub fn start(&self) -> usize {
        self.slots.len() - self.rows.len()
    }

    /// The sequence's slots in a pool, and the index of the token that has the first of them.
    pub fn table(&self, pool: Pool) -> (usize, &[Slot]) {
        match pool {
            Pool::Window if !self.window_slots.is_empty() => {
                (self.slots.len() - self.window_slots.len(), &self.window_slots)
            }
            _ => (0, &self.slots),
        }
    }

    /// The slots in a pool that the new tokens fill.
    pub fn written(&self, pool: Pool) -> impl Iterator<Item = Slot> {
        let (first, table) = self.table(pool);
        self.rows.iter().map(move |row| table[row.position - first])
    }

    /// Whether every token in the new ones' windows has a slot in a window pool of this size.
    fn has_window(&self, window: usize, size: usize) -> bool {
        self.window_slots.len() <= self.slots.len() && {
            let (first, table) = self.table(Pool::Window);
            first <= (self.start() + 1).saturating_sub(window) && table.iter().all(|&slot| (slot as usize) < size)
        }
    }

    /// Whether the scans cover its rows, and stay within the backend's pools.
    fn scans_fit(&self) -> bool {
        self.scans.iter().all(Scan::fits) && self.scans.iter().map(|scan| scan.rows).sum::<usize>() == self.rows.len()
    }

    /// Whether every token has a slot in a cache of this size, and attends only within the sequence.
    fn fits(&self, slots: usize) -> bool {
        self.rows.len() <= self.slots.len()
            && self.rows.iter().all(|row| row.attends_until <= self.slots.len())
            && self.slots.iter().all(|&slot| (slot as usize) < slots)
    }
}

/// One new token of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    /// What goes into the first layer.
    pub input: Input,
    /// The row's index in its sequence.
    pub position: usize,
    /// Where RoPE takes the row to be. Only images make that differ from its position.
    pub coordinates: Coordinates,
    /// The row attends to the slots of its run before this index.
    pub attends_until: usize,
    /// 1 in the second text of a pair, for a model that tells the two apart, and otherwise 0.
    pub token_type: usize,
}

impl Row {
    /// The row at this index of a sequence of text, which sees itself and the tokens before it.
    pub fn causal(input: Input, index: usize) -> Self {
        Self { input, position: index, coordinates: [index; 3], attends_until: index + 1, token_type: 0 }
    }
}

/// What a row gives the first layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    /// This token.
    Token(TokenId),
    /// What a query of an earlier batch sampled. Its result may not have been awaited.
    DeviceToken(DeviceToken),
    /// The next of its run's embeddings, such as a part of an image.
    Embedding,
}

/// What is wanted of the logits after a token.
#[derive(Clone, Debug)]
pub struct Query {
    /// The logits that answer it.
    pub source: Source,
    /// What is wanted of them.
    pub kind: QueryKind,
}

impl Query {
    /// A query about the token that follows a row.
    pub fn new(row: usize, kind: QueryKind) -> Self {
        Self { source: Source::Row { row, cache_row: None }, kind }
    }

    /// The rows of the batch whose hidden states it needs.
    pub fn rows(&self) -> Range<usize> {
        let count = if let QueryKind::HiddenStates { rows } = self.kind { rows } else { 1 };
        self.source.row().map_or(0..0, |first| first..first + count)
    }
}

/// Where logits come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The logits that follow a row.
    Row {
        /// Counted over the whole batch.
        row: usize,
        /// Where to keep them, below [`CACHED_LOGITS`]. No two rows of a batch name the same one.
        cache_row: Option<usize>,
    },
    /// The logits that were last put in this row of the logits cache, by this batch or an earlier one.
    Cached(usize),
}

impl Source {
    /// The row whose logits have to be worked out.
    pub fn row(self) -> Option<usize> {
        match self {
            Self::Row { row, .. } => Some(row),
            Self::Cached(_) => None,
        }
    }

    /// The cached row that is written or read.
    pub fn cache_row(self) -> Option<usize> {
        match self {
            Self::Row { cache_row, .. } => cache_row,
            Self::Cached(cache_row) => Some(cache_row),
        }
    }
}

/// The kinds of query.
#[derive(Clone, Debug, PartialEq)]
pub enum QueryKind {
    /// The model's log-probabilities of these tokens, of which there may be as many as the vocabulary has.
    Logprobs(Vec<TokenId>),
    /// The best tokens.
    Top(SamplingParams),
    /// Every logit.
    Logits,
    /// The last hidden states, which are all that a network without a head gives.
    HiddenStates {
        /// How many rows are wanted, from the query's own on.
        rows: usize,
    },
}

/// The reply to the [`QueryKind`] of the same name.
#[derive(Clone, Debug, PartialEq)]
pub enum QueryResult {
    /// In the order asked.
    Logprobs(Vec<f32>),
    /// The best tokens.
    Top(Top),
    /// By token id.
    Logits(Vec<f32>),
    /// One row after another.
    HiddenStates(Vec<f32>),
    /// The reply to any query whose logits hold NaN or infinity.
    NotFinite,
}

impl QueryResult {
    /// The token that the backend sampled.
    pub fn sampled_token(&self) -> Option<TokenId> {
        match self {
            Self::Top(top) => top.sampled.map(|sampled| sampled.token),
            _ => None,
        }
    }
}

/// Answers a query on the CPU, from the logits of the token that it is about.
pub fn answer(kind: &QueryKind, logits: &[f32]) -> Result<QueryResult> {
    if !are_finite(logits) {
        return Ok(QueryResult::NotFinite);
    }
    Ok(match kind {
        QueryKind::Logits => QueryResult::Logits(logits.to_vec()),
        QueryKind::HiddenStates { .. } => return Err(Error::internal("Logits do not give hidden states.")),
        QueryKind::Top(params) => QueryResult::Top(params.top(logits)),
        QueryKind::Logprobs(tokens) => {
            let softmax = Softmax::of(logits);
            let logprob = |&token| logits.get(token as usize).map(|&logit| softmax.logprob(logit));
            let logprobs = tokens.iter().map(logprob).collect::<Option<_>>();
            QueryResult::Logprobs(
                logprobs.ok_or_else(|| Error::internal("A token is outside the model's vocabulary."))?,
            )
        }
    })
}

/// The sampled tokens that queries asked to keep, for a backend that runs on the CPU.
pub struct DeviceTokens(Vec<Option<TokenId>>);

impl Default for DeviceTokens {
    fn default() -> Self {
        Self(vec![None; DEVICE_TOKENS])
    }
}

impl DeviceTokens {
    /// The token of each row, which is 0 for an embedding. It also counts the uncounted tokens of the batch's queries.
    pub fn resolve(&self, batch: &mut Batch) -> Result<Vec<TokenId>> {
        for query in &mut batch.queries {
            if let QueryKind::Top(params) = &mut query.kind {
                for place in std::mem::take(&mut params.uncounted) {
                    params.count_use(self.get(place)?);
                }
            }
        }
        let token = |row: &Row| match row.input {
            Input::Token(token) => Ok(token),
            Input::DeviceToken(place) => self.get(place),
            Input::Embedding => Ok(0),
        };
        batch.runs.iter().flat_map(|run| &run.rows).map(token).collect()
    }

    /// Keeps the samples of a batch.
    pub fn keep(&mut self, queries: &[Query], results: &[QueryResult]) {
        for (query, result) in queries.iter().zip(results) {
            if let QueryKind::Top(params) = &query.kind
                && let Some(kept) = params.keep_as.and_then(|place| self.0.get_mut(place))
            {
                *kept = Some(result.sampled_token().unwrap_or(0));
            }
        }
    }

    fn get(&self, place: DeviceToken) -> Result<TokenId> {
        self.0.get(place).copied().flatten().ok_or_else(|| Error::internal("No query has sampled this device token."))
    }
}
