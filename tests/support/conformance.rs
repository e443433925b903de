//! What every backend must do. `conformance_tests!(load)` makes a test of each case, given a [`Load`].
//!
//! The test binary must also have the modules `conformance` and `reference` at its root.

use std::ops::Range;
use std::rc::Rc;

use fastrand::Rng;
use futures_util::future::LocalBoxFuture;
use incipit::api::{Code, Result};
use incipit::backend::*;
use incipit::model::*;
use incipit::vocab::{TokenId, TokenMask};
use pollster::block_on;

use crate::reference::{Reference, log_softmax};

/// Loads a model, with a cache of so many slots.
pub type Load = fn(&Description, &dyn Weights, usize) -> Box<dyn Backend>;

/// Makes a test of each case.
#[macro_export]
macro_rules! conformance_tests {
    ($load:expr) => {
        $crate::conformance_tests!($load =>
            every_feature_matches_the_reference,
            every_layout_matches_the_reference,
            chunks_and_scattered_slots_change_nothing,
            a_fork_sees_tokens_of_its_own_batch,
            a_slot_can_be_written_again,
            picks_continue_without_waiting,
            every_ask_is_answered,
            a_full_batch_is_answered,
            huge_keys_and_values_are_clamped,
            logits_that_are_not_finite_are_an_error
        );
    };
    ($load:expr => $($case:ident),*) => {
        $(#[test] fn $case() { $crate::conformance::$case($load) })*
    };
}

/// How far a logit or logprob may be from its float32 value.
pub const TOLERANCE: f32 = 0.02;

const SLOTS: usize = 300;

/// A Llama whose sizes are multiples of no tile.
pub fn plain_model() -> Description {
    Description {
        vocab_size: 77,
        hidden_size: 44,
        feed_forward_size: 70,
        heads: 3,
        kv_heads: 1,
        head_size: 12,
        norm_epsilon: 1e-5,
        embedding_scale: 1.0,
        attention_scale: 0.3,
        activation: Activation::Silu,
        qkv_bias: false,
        head_norms: false,
        output_norms: false,
        tied_output: true,
        ropes: vec![rope(6, 10_000.0, 1.0)],
        layers: vec![Layer { rope: 0, window: None }; 2],
    }
}

/// A model with every feature that the plain one lacks.
pub fn ornate_model() -> Description {
    Description {
        heads: 4,
        kv_heads: 2,
        head_size: 20,
        embedding_scale: 6.5,
        activation: Activation::GeluTanh,
        qkv_bias: true,
        head_norms: true,
        output_norms: true,
        tied_output: false,
        ropes: vec![rope(10, 500.0, 1.0), rope(7, 10_000.0, 1.2)],
        layers: vec![Layer { rope: 1, window: Some(5) }, Layer { rope: 0, window: None }],
        ..plain_model()
    }
}

fn rope(pairs: usize, base: f32, magnitude: f32) -> Rope {
    Rope { frequencies: (0..pairs).map(|i| base.powf(-(i as f32) / pairs as f32)).collect(), magnitude }
}

#[track_caller]
pub fn assert_close(actual: &[f32], expected: &[f32], tolerance: f32, what: &str) {
    assert_eq!(actual.len(), expected.len(), "{what}");
    for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert!((actual - expected).abs() <= tolerance, "{what}: number {index} is {actual}, not {expected}");
    }
}

/// A run of `tokens` that ends at the last of `slots`.
pub fn run(slots: impl IntoIterator<Item = Slot>, tokens: &[TokenId]) -> Run {
    Run { slots: slots.into_iter().collect(), inputs: tokens.iter().copied().map(Input::Token).collect() }
}

/// Runs a batch, and returns the logits of these rows.
pub fn logits(backend: &mut dyn Backend, runs: Vec<Run>, rows: Range<usize>) -> Result<Vec<Vec<f32>>> {
    let queries = rows.map(|row| Query { row, ask: Ask::Logits }).collect();
    let logits = |answer| if let Answer::Logits(logits) = answer { logits } else { panic!("got {answer:?}") };
    Ok(block_on(backend.submit(Batch { runs, queries }))?.into_iter().map(logits).collect())
}

/// A model with random weights on a backend, and a random sequence with the reference's logits after each token.
struct Case {
    model: Description,
    weights: RandomWeights,
    backend: Box<dyn Backend>,
    tokens: Vec<TokenId>,
    expected: Vec<Vec<f32>>,
}

impl Case {
    fn new(load: Load, model: Description, layout: Layout, length: usize) -> Self {
        Self::with(load, RandomWeights::new(&model, layout, 1), model, length)
    }

    fn with(load: Load, weights: RandomWeights, model: Description, length: usize) -> Self {
        let mut rng = Rng::with_seed(2);
        let tokens: Vec<_> = (0..length).map(|_| rng.u32(..model.vocab_size as u32)).collect();
        let expected = Reference::new(&model, &weights).logits(&tokens);
        Self { backend: load(&model, &weights, SLOTS), model, weights, tokens, expected }
    }

    fn reference(&self, tokens: &[TokenId]) -> Vec<Vec<f32>> {
        Reference::new(&self.model, &self.weights).logits(tokens)
    }

    /// Runs the sequence in chunks of these sizes, and checks the logits of every token.
    fn check(&mut self, slots: &[Slot], chunks: &[usize], what: &str) {
        let mut start = 0;
        for &chunk in chunks {
            let run = run(slots[..start + chunk].iter().copied(), &self.tokens[start..start + chunk]);
            for actual in logits(&mut *self.backend, vec![run], 0..chunk).unwrap() {
                assert_close(&actual, &self.expected[start], TOLERANCE, &format!("{what}, position {start}"));
                start += 1;
            }
        }
        assert_eq!(start, self.tokens.len());
    }
}

fn in_order() -> Vec<Slot> {
    (0..SLOTS as Slot).collect()
}

fn best(count: usize) -> Selection {
    Selection { count, mask: None, adjustments: Vec::new(), temperature: 1.0 }
}

pub fn every_feature_matches_the_reference(load: Load) {
    let wide_heads = Description { heads: 2, kv_heads: 2, head_size: 256, attention_scale: 0.1, ..plain_model() };
    let shared_heads =
        Description { heads: 14, kv_heads: 2, head_size: 4, ropes: vec![rope(2, 9.0, 1.0)], ..plain_model() };
    for (index, model) in [plain_model(), ornate_model(), wide_heads, shared_heads].into_iter().enumerate() {
        Case::new(load, model, Layout::F32, 13).check(&in_order(), &[11, 1, 1], &format!("model {index}"));
    }
}

/// Each layout is in two matrices or more, which differ from their neighbours as in a real file.
pub fn every_layout_matches_the_reference(load: Load) {
    let layers = vec![Layer { rope: 0, window: None }];
    let sizes = Description { hidden_size: 256, feed_forward_size: 256, heads: 4, head_size: 64, ..plain_model() };
    let model = Description { layers, tied_output: false, attention_scale: 0.125, ..sizes };
    for first in [0, 4, 8] {
        let matrices: Vec<_> = model.matrices().collect();
        let layout = move |matrix| Layout::ALL[(first + matrices.iter().position(|&m| m == matrix).unwrap()) % 13];
        let weights = RandomWeights::mixed(&model, layout, 1);
        Case::with(load, weights, model.clone(), 4).check(&in_order(), &[3, 1], &format!("layouts from {first}"));
    }
    for layout in [Layout::F16, Layout::Bf16, Layout::Q8_0, Layout::Q4_0] {
        Case::new(load, plain_model(), layout, 20).check(&in_order(), &[19, 1], &format!("padded {layout:?}"));
    }
}

pub fn chunks_and_scattered_slots_change_nothing(load: Load) {
    let mut slots = in_order();
    Rng::with_seed(3).shuffle(&mut slots);
    Case::new(load, ornate_model(), Layout::Q8_0, 90).check(&slots, &[1, 32, 2, 17, 5, 1, 3, 28, 1], "scattered");
}

pub fn a_fork_sees_tokens_of_its_own_batch(load: Load) {
    let mut case = Case::new(load, ornate_model(), Layout::Bf16, 9);
    // The first fork comes before the run that it starts from.
    let runs =
        vec![run([0, 1, 2, 3, 4, 5, 20, 21], &[7, 8]), run(0..9, &case.tokens), run([0, 30], &[5]), run([40], &[6])];
    let expected = [
        &case.reference(&[&case.tokens[..6], &[7, 8]].concat())[6..],
        &case.expected,
        &case.reference(&[case.tokens[0], 5])[1..],
        &case.reference(&[6]),
    ];
    let actual = logits(&mut *case.backend, runs, 0..13).unwrap();
    assert_close(&actual.concat(), &expected.concat().concat(), TOLERANCE, "forks");
}

pub fn a_slot_can_be_written_again(load: Load) {
    let mut case = Case::new(load, plain_model(), Layout::F32, 6);
    assert!(logits(&mut *case.backend, vec![run(0..8, &[9; 8])], 0..0).unwrap().is_empty());
    case.check(&[5, 4, 3, 2, 1, 0], &[4, 2], "reused");
}

pub fn picks_continue_without_waiting(load: Load) {
    let mut case = Case::new(load, plain_model(), Layout::F32, 4);
    let nothing = Selection { mask: Some(Rc::new(TokenMask::none(77))), ..best(1) };
    let asks = [Ask::Logprobs(vec![1]), Ask::Top(nothing), Ask::Top(best(3))];
    let first = Batch { runs: vec![run(0..4, &case.tokens)], queries: asks.map(|ask| Query { row: 3, ask }).into() };
    let picked = |slot, query| Run { slots: vec![0, 1, 2, 3, slot], inputs: vec![Input::Pick(query)] };
    let queries = [0, 1].map(|row| Query { row, ask: Ask::Logits }).into();
    let second = Batch { runs: vec![picked(4, 2), picked(5, 1)], queries };

    let pending = [case.backend.submit(first), case.backend.submit(second)];
    let [first, second] = pending.map(|answers| block_on(answers).unwrap());
    let Answer::Top(top) = &first[2] else { panic!("got {first:?}") };
    for (answer, token) in second.iter().zip([top.candidates[0].token, 0]) {
        let Answer::Logits(actual) = answer else { panic!("got {answer:?}") };
        assert_close(actual, &case.reference(&[&case.tokens[..], &[token]].concat())[4], TOLERANCE, "after a pick");
    }
}

/// A selection with or without each of its parts, whose mask allows few tokens or most and may be short.
pub fn random_selection(rng: &mut Rng, vocab_size: usize) -> Selection {
    let (mut mask, share) =
        (TokenMask::none(rng.usize(vocab_size / 2..vocab_size + 64)), [0.01, 0.5, 0.99][rng.usize(..3)]);
    (0..vocab_size as u32 + 32).for_each(|token| mask.set(token, rng.f32() < share));
    let adjusted = if rng.bool() { 0 } else { vocab_size as u32 };
    let adjust =
        |token| (rng.u8(..9) == 0).then(|| Adjustment { token, penalty: 0.5 + rng.f32(), bias: rng.f32() * 4.0 - 2.0 });
    Selection {
        adjustments: (0..adjusted).filter_map(adjust).collect(),
        count: [1, 2, 20, MAX_TOP][rng.usize(..4)],
        mask: rng.bool().then(|| Rc::new(mask)),
        temperature: [0.01, 0.7, 1.0, 5.0][rng.usize(..4)],
    }
}

/// Checks a selection against a full sort of the logits that it was made from.
pub fn assert_top(top: &Top, selection: &Selection, logits: &[f32]) {
    let mut scores: Vec<(TokenId, f32)> = (0..).zip(logits.iter().copied()).collect();
    for adjustment in &selection.adjustments {
        scores[adjustment.token as usize].1 = adjustment.apply(logits[adjustment.token as usize]);
    }
    scores.retain(|&(token, _)| selection.mask.as_ref().is_none_or(|mask| mask.allows(token)));
    scores.sort_by(|a, b| b.1.total_cmp(&a.1));
    assert_eq!(top.candidates.len(), scores.len().min(selection.count));

    let logprobs = log_softmax(logits);
    for (candidate, &(token, score)) in top.candidates.iter().zip(&scores) {
        assert_eq!(candidate.token, token);
        assert_close(&[candidate.score, candidate.logprob], &[score, logprobs[token as usize]], 1e-3, "a candidate");
    }
    if let Some(&(_, best)) = scores.first() {
        let mass: f64 = scores.iter().map(|(_, score)| f64::from((score - best) / selection.temperature).exp()).sum();
        assert_close(&[top.log_mass], &[mass.ln() as f32], 1e-3, "the mass");
    }
}

pub fn every_ask_is_answered(load: Load) {
    let mut case = Case::new(load, Description { vocab_size: 1031, ..plain_model() }, Layout::Q8_0, 3);
    let mut rng = Rng::with_seed(4);
    let mut asks = vec![Ask::Logits, Ask::Logprobs(vec![1030, 0, 5, 5]), Ask::Logprobs((0..1031).rev().collect())];
    asks.extend((0..12).map(|_| Ask::Top(random_selection(&mut rng, 1031))));
    let queries: Vec<_> = asks.iter().flat_map(|ask| [2, 0].map(|row| Query { row, ask: ask.clone() })).collect();
    let batch = Batch { runs: vec![run(0..3, &case.tokens)], queries: queries.clone() };
    let answers = block_on(case.backend.submit(batch)).unwrap();

    assert_eq!(answers.len(), queries.len());
    for (index, (query, answer)) in queries.iter().zip(&answers).enumerate() {
        let Answer::Logits(logits) = &answers[index % 2] else { panic!("got {:?}", answers[index % 2]) };
        match (&query.ask, answer) {
            (Ask::Logits, Answer::Logits(actual)) => {
                assert_close(actual, &case.expected[query.row], TOLERANCE, "logits")
            }
            (Ask::Top(selection), Answer::Top(top)) => assert_top(top, selection, logits),
            (Ask::Logprobs(tokens), Answer::Logprobs(actual)) => {
                let all = log_softmax(logits);
                let expected: Vec<_> = tokens.iter().map(|&token| all[token as usize]).collect();
                assert_close(actual, &expected, 1e-3, "logprobs");
            }
            (ask, answer) => panic!("{ask:?} got {answer:?}"),
        }
    }
}

pub fn a_full_batch_is_answered(load: Load) {
    let mut case = Case::new(load, plain_model(), Layout::Q4_0, 1);
    let capacity = case.backend.capacity();
    assert!(capacity.slots == SLOTS && capacity.rows >= 32 && capacity.queries >= 32 && capacity.in_flight >= 1);
    let rows = capacity.rows.min(SLOTS);
    let runs = (SLOTS - rows..SLOTS).map(|slot| run([slot as Slot], &case.tokens)).collect();
    let queries = (0..capacity.queries).map(|query| Query { row: rows - 1 - query % rows, ask: Ask::Logits }).collect();
    let answers = block_on(case.backend.submit(Batch { runs, queries })).unwrap();
    assert_eq!(answers.len(), capacity.queries);
    for answer in answers {
        let Answer::Logits(actual) = answer else { panic!("got {answer:?}") };
        assert_close(&actual, &case.expected[0], TOLERANCE, "a full batch");
    }
}

/// Random weights, but for some vectors that hold one value throughout.
struct Filled(RandomWeights, Vec<(Vector, f32)>);

impl Weights for Filled {
    fn layout(&self, matrix: Matrix) -> Layout {
        self.0.layout(matrix)
    }

    fn rows(&self, matrix: Matrix, rows: Range<usize>) -> LocalBoxFuture<'_, Result<Planes>> {
        self.0.rows(matrix, rows)
    }

    fn vector(&self, vector: Vector) -> LocalBoxFuture<'_, Result<Vec<f32>>> {
        let filling = self.1.iter().find(|(filled, _)| *filled == vector);
        let fill = move |random| filling.map_or(random, |&(_, value)| value);
        Box::pin(async move { Ok(self.0.vector(vector).await?.into_iter().map(fill).collect()) })
    }
}

pub fn huge_keys_and_values_are_clamped(load: Load) {
    let model = Description { head_norms: false, ..ornate_model() };
    let huge = vec![(Vector::KeyBias(0), 1e9), (Vector::ValueBias(0), -1e9)];
    let weights = Filled(RandomWeights::new(&model, Layout::F32, 1), huge);
    // All values are alike, and the norm after attention takes their size out.
    let actual = logits(&mut *load(&model, &weights, SLOTS), vec![run(0..3, &[1, 2, 3])], 0..3).unwrap();
    assert_close(&actual.concat(), &Reference::new(&model, &weights).logits(&[1, 2, 3]).concat(), TOLERANCE, "clamped");
}

pub fn logits_that_are_not_finite_are_an_error(load: Load) {
    let model = plain_model();
    for broken in [(Vector::FinalNorm, f32::INFINITY), (Vector::FeedForwardNorm(0), f32::NAN)] {
        let mut backend = load(&model, &Filled(RandomWeights::new(&model, Layout::Q8_0, 1), vec![broken]), SLOTS);
        for ask in [Ask::Logits, Ask::Logprobs(vec![0]), Ask::Top(best(1))] {
            let batch = Batch { runs: vec![run(0..2, &[1, 2])], queries: vec![Query { row: 1, ask }] };
            assert_eq!(block_on(backend.submit(batch)).unwrap_err().code, Code::NonFiniteLogits);
        }
    }
}
