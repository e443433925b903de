//! A backend whose logits are any function of the tokens in a sequence's slots, so that a wrong slot shows.

use std::cell::RefCell;
use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;
use std::time::{Duration, Instant};

use incipit::Error;
use incipit::backend::*;
use incipit::engine::ModelInfo;
use incipit::sample::{SamplingParams, Top};
use incipit::vocab::{TokenId, Vocab};

use crate::scripted_states::ScriptedStates;
use crate::scripted_windows::ScriptedWindows;

/// The logits after a sequence.
pub type Mind = Rc<dyn Fn(&Vocab, &[TokenId]) -> Vec<f32>>;

pub const LIKE_A_CPU: Capacity = Capacity {
    slots: 4096,
    window_slots: None,
    rows: 32,
    max_rows: 512,
    queries: 32,
    in_flight: 1,
    row_cost: 0.4,
    has_watchdog: false,
};
pub const LIKE_A_GPU: Capacity = Capacity { in_flight: 8, row_cost: 0.05, ..LIKE_A_CPU };

/// What the backend was asked to do.
#[derive(Default)]
pub struct Log {
    pub batches: Vec<Batch>,
    /// The sequence that each row has ended, while this is not `None`.
    pub sequences: Option<Vec<Vec<TokenId>>>,
    /// Fails the next batch.
    pub fault: Option<Error>,
    /// Made-up time, which only passes while a result is awaited.
    pub clock: Duration,
    /// What a batch takes, each of its rows, and a result after its batch has run.
    pub batch_time: Duration,
    pub row_time: Duration,
    pub readback: Duration,
    /// Whether results come at the next multiple of `readback`, as in Firefox, and not that long after their batch.
    pub is_polled: bool,
}

pub struct Scripted {
    vocab: Rc<Vocab>,
    mind: Mind,
    capacity: Capacity,
    /// The token in each slot, and its position.
    slots: Vec<Option<(TokenId, usize)>>,
    /// The sequence whose logits each cached row holds.
    logits_cache: [Option<Vec<TokenId>>; CACHED_LOGITS],
    device_tokens: DeviceTokens,
    states: ScriptedStates,
    windows: Option<ScriptedWindows>,
    start: Instant,
    /// When the batches so far will have run, by the log's clock.
    busy_until: Duration,
    /// The last ranking and its logits, with the result. Some tests ask one many thousand times.
    last: Option<((QueryKind, Vec<f32>), QueryResult)>,
    log: Rc<RefCell<Log>>,
}

impl Scripted {
    pub fn new(model: &ModelInfo, mind: Mind, capacity: Capacity, log: Rc<RefCell<Log>>) -> Self {
        let (slots, logits_cache) = (vec![None; capacity.slots], Default::default());
        Self {
            vocab: Rc::clone(&model.vocab),
            mind,
            capacity,
            slots,
            logits_cache,
            device_tokens: DeviceTokens::default(),
            states: ScriptedStates::new(),
            windows: capacity.window_slots.map(|size| ScriptedWindows::new(model.network.window.unwrap(), size)),
            start: Instant::now(),
            busy_until: Duration::ZERO,
            last: None,
            log,
        }
    }

    fn answer(&mut self, kind: &QueryKind, logits: Vec<f32>) -> QueryResult {
        let QueryKind::Top(params) = kind else { return answer(kind, &logits).unwrap() };
        let ranking = (QueryKind::Top(SamplingParams { sample: None, keep_as: None, ..params.clone() }), logits);
        if self.last.as_ref().is_none_or(|(last, _)| *last != ranking) {
            self.last = Some((ranking.clone(), answer(&ranking.0, &ranking.1).unwrap()));
        }
        match &self.last {
            Some((_, QueryResult::Top(top))) if top.exact_sample(params).is_some() => {
                QueryResult::Top(Top { sampled: top.exact_sample(params), ..top.clone() })
            }
            _ => answer(kind, &ranking.1).unwrap(),
        }
    }
}

impl Backend for Scripted {
    fn capacity(&self) -> Capacity {
        self.capacity
    }

    fn submit(&mut self, mut batch: Batch) -> Pending {
        let mut tokens = self.device_tokens.resolve(&mut batch).unwrap().into_iter();
        assert!(batch.rows() <= self.capacity.rows && batch.queries.len() <= self.capacity.queries);
        assert!(batch.rows() + batch.queries.len() > 0);
        let mut written = HashSet::new();
        let mut rows = Vec::new();
        for run in &batch.runs {
            for (position, row) in (run.start()..).zip(&run.rows) {
                assert_eq!(*row, Row::causal(row.input, position));
                assert!(written.insert(run.slots[position]), "a slot is written twice");
                self.slots[run.slots[position] as usize] = Some((tokens.next().unwrap(), position));
                rows.push(&run.slots[..=position]);
            }
        }
        let read = |(position, &slot): (usize, &u32)| {
            let (token, written_at) = self.slots[slot as usize].expect("a slot is read before it is written");
            assert_eq!(written_at, position, "a slot is read at another position than its own");
            token
        };
        let sequence = |row: usize| rows[row].iter().enumerate().map(read).collect::<Vec<_>>();
        self.states.scan(&batch, sequence);
        if let Some(windows) = &mut self.windows {
            windows.check(&batch, |run| run.slots.iter().enumerate().map(read).collect());
        }
        if let Some(sequences) = &mut self.log.borrow_mut().sequences {
            sequences.extend((0..rows.len()).map(sequence));
        }
        for query in &batch.queries {
            if let Source::Row { row, cache_row: Some(cache_row) } = query.source {
                self.logits_cache[cache_row] = Some(sequence(row));
            }
        }
        let context = |source: Source| match source.cache_row() {
            Some(cache_row) => self.logits_cache[cache_row].clone().expect("a row of the logits cache is empty"),
            None => sequence(source.row().unwrap()),
        };
        let logits: Vec<_> =
            batch.queries.iter().map(|query| (self.mind)(&self.vocab, &context(query.source))).collect();
        let results: Vec<_> =
            batch.queries.iter().zip(logits).map(|(query, logits)| self.answer(&query.kind, logits)).collect();
        self.device_tokens.keep(&batch.queries, &results);

        let mut log = self.log.borrow_mut();
        self.busy_until = self.busy_until.max(log.clock) + log.batch_time + log.row_time * batch.rows() as u32;
        let arrival = match log.is_polled {
            true => log.readback * (self.busy_until.as_micros() / log.readback.as_micros() + 1) as u32,
            false => self.busy_until + log.readback,
        };
        log.batches.push(batch);
        let result = log.fault.take().map_or(Ok(results), Err);
        if result.is_err() {
            self.slots.iter_mut().flatten().for_each(|(token, _)| *token = 0);
            self.logits_cache = Default::default();
        }
        let log = Rc::clone(&self.log);
        Box::pin(async move {
            let mut log = log.borrow_mut();
            log.clock = log.clock.max(arrival);
            result
        })
    }

    fn now(&self) -> Instant {
        self.start + self.log.borrow().clock
    }
}

/// The tokens that write a piece: one if the vocabulary has it.
pub fn spell(vocab: &Vocab, piece: &[u8]) -> Vec<TokenId> {
    vocab.tokens_of(piece).first().map_or_else(|| vocab.encode_bytes(piece), |&token| vec![token])
}

/// Writes the first of `scripts` that the text ends with a start of, piece by piece, and then ends its turn.
/// A script's first piece is the end of the prompt.
pub fn reciting<Piece: AsRef<[u8]>>(scripts: &[&[Piece]]) -> Mind {
    let owned = |script: &&[Piece]| script.iter().map(|piece| piece.as_ref().to_vec()).collect();
    let scripts: Vec<Vec<Vec<u8>>> = scripts.iter().map(owned).collect();
    Rc::new(move |vocab, context| {
        let text: Vec<u8> = context.iter().flat_map(|&token| vocab.bytes(token)).copied().collect();
        let next = scripts.iter().find_map(|script| {
            let tokens = script[1..].iter().flat_map(|piece| spell(vocab, piece)).chain([vocab.eos()[0]]);
            let mut said = script[0].clone();
            let matching = tokens.filter(|&token| {
                let comes_next = text.ends_with(&said);
                said.extend(vocab.bytes(token));
                comes_next
            });
            matching.last()
        });
        // Off the script every byte is unlikely, so that no spelling of a prefix gains by going past it.
        let cost = |token| -12.0 * vocab.bytes(token).len().max(1) as f32;
        let mut logits: Vec<f32> = (0..vocab.size() as TokenId).map(cost).collect();
        logits[next.unwrap_or(vocab.eos()[0]) as usize] = 0.0;
        logits
    })
}

/// Logits that depend on every token so far. It tends to repeat itself, as small models do, and now and then ends.
pub fn rambling() -> Mind {
    Rc::new(|vocab, context| {
        let mut hasher = DefaultHasher::new();
        context.hash(&mut hasher);
        let mut random = fastrand::Rng::with_seed(hasher.finish());
        let mut logits: Vec<f32> = (0..vocab.size()).map(|_| random.f32() * 6.0).collect();
        let earlier = context.windows(2).rfind(|pair| Some(&pair[0]) == context.last());
        logits[earlier.map_or(context[context.len() / 2], |pair| pair[1]) as usize] += random.f32() * 14.0;
        logits[vocab.eos()[0] as usize] += if random.u8(..20) == 0 { 20.0 } else { -10.0 };
        logits
    })
}
