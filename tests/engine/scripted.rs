//! A backend whose logits are any function of the tokens in a sequence's slots, so that a wrong slot shows.

use std::cell::RefCell;
use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;

use futures_util::FutureExt;
use incipit::Error;
use incipit::backend::{
    Backend, Batch, CACHED_LOGITS, Capacity, Input, Pending, QueryKind, QueryResult, Source, answer,
};
use incipit::vocab::{TokenId, Vocab};

/// The logits after a sequence.
pub type Mind = Rc<dyn Fn(&Vocab, &[TokenId]) -> Vec<f32>>;

pub const LIKE_A_CPU: Capacity =
    Capacity { slots: 4096, rows: 32, queries: 32, in_flight: 1, row_cost: 0.4, logits_are_cheap: true };
pub const LIKE_A_GPU: Capacity = Capacity { in_flight: 8, row_cost: 0.05, logits_are_cheap: false, ..LIKE_A_CPU };

/// What the backend was asked to do.
#[derive(Default)]
pub struct Log {
    pub batches: Vec<Batch>,
    /// The sequence that each row has ended, while this is not `None`.
    pub sequences: Option<Vec<Vec<TokenId>>>,
    /// Fails the next batch.
    pub fault: Option<Error>,
}

pub struct Scripted {
    vocab: Rc<Vocab>,
    mind: Mind,
    capacity: Capacity,
    /// The token in each slot, and its position.
    slots: Vec<Option<(TokenId, usize)>>,
    /// The sequence whose logits each cached row holds.
    logits_cache: [Option<Vec<TokenId>>; CACHED_LOGITS],
    previous: Vec<QueryResult>,
    /// The last question and its logits, with the answer. Some tests ask one many thousand times.
    last: Option<((QueryKind, Vec<f32>), QueryResult)>,
    log: Rc<RefCell<Log>>,
}

impl Scripted {
    pub fn new(vocab: Rc<Vocab>, mind: Mind, capacity: Capacity, log: Rc<RefCell<Log>>) -> Self {
        let (slots, logits_cache) = (vec![None; capacity.slots], Default::default());
        Self { vocab, mind, capacity, slots, logits_cache, previous: Vec::new(), last: None, log }
    }

    fn token(&self, input: Input) -> TokenId {
        match (input, &self.previous) {
            (Input::Token(token), _) => token,
            (Input::DeviceToken(query), answers) => match &answers[query] {
                QueryResult::Top(top) => top.candidates[0].token,
                other => panic!("a pick of {other:?}"),
            },
        }
    }
}

impl Backend for Scripted {
    fn capacity(&self) -> Capacity {
        self.capacity
    }

    fn submit(&mut self, batch: Batch) -> Pending {
        assert!(batch.rows() <= self.capacity.rows && batch.queries.len() <= self.capacity.queries);
        assert!(batch.rows() + batch.queries.len() > 0);
        let mut written = HashSet::new();
        let mut rows = Vec::new();
        for run in &batch.runs {
            for (position, &input) in (run.slots.len() - run.inputs.len()..).zip(&run.inputs) {
                assert!(written.insert(run.slots[position]), "a slot is written twice");
                self.slots[run.slots[position] as usize] = Some((self.token(input), position));
                rows.push(&run.slots[..=position]);
            }
        }
        let read = |(position, &slot): (usize, &u32)| {
            let (token, written_at) = self.slots[slot as usize].expect("a slot is read before it is written");
            assert_eq!(written_at, position, "a slot is read at another position than its own");
            token
        };
        let sequence = |row: usize| rows[row].iter().enumerate().map(read).collect::<Vec<_>>();
        if let Some(sequences) = &mut self.log.borrow_mut().sequences {
            sequences.extend((0..rows.len()).map(sequence));
        }
        for query in &batch.queries {
            if let Source::Row { row, cache_row: Some(cache_row) } = query.source {
                self.logits_cache[cache_row] = Some(sequence(row));
            }
        }
        let answers = batch.queries.iter().map(|query| {
            let cached = query
                .source
                .cache_row()
                .map(|cache_row| self.logits_cache[cache_row].clone().expect("a row of the logits cache is empty"));
            let context = cached.or_else(|| query.source.row().map(sequence)).unwrap();
            let question = (query.kind.clone(), (self.mind)(&self.vocab, &context));
            self.last.take_if(|(last, _)| *last != question);
            let work_out = || {
                let answer = answer(&question.0, &question.1).unwrap();
                (question, answer)
            };
            self.last.get_or_insert_with(work_out).1.clone()
        });
        self.previous = answers.collect();

        let mut log = self.log.borrow_mut();
        log.batches.push(batch);
        let result = log.fault.take().map_or_else(|| Ok(self.previous.clone()), Err);
        if result.is_err() {
            self.slots.iter_mut().flatten().for_each(|(token, _)| *token = 0);
            self.logits_cache = Default::default();
        }
        std::future::ready(result).boxed_local()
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
