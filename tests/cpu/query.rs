use fastrand::Rng;
use incipit::backend::{QueryKind, QueryResult, answer};
use incipit::sample::{Penalties, RandomPick, SamplingParams, Top};
use incipit::vocab::TokenMask;

use crate::conformance::{assert_top, random_selection};
use crate::random;

fn top(params: &SamplingParams, logits: &[f32]) -> Top {
    match answer(&QueryKind::Top(params.clone()), logits).unwrap() {
        QueryResult::Top(top) => top,
        other => panic!("got {other:?}"),
    }
}

#[test]
fn selections_match_a_full_sort() {
    let mut rng = Rng::with_seed(1);
    for round in 0..200 {
        let size = rng.usize(1..700);
        let mut logits = random(&mut rng, size, [1.0, 8.0, 200.0][round % 3]);
        if rng.bool() {
            // Many ties. Adding nought takes the sign off a zero.
            logits.iter_mut().for_each(|logit| *logit = logit.round() + 0.0);
        }
        let params = random_selection(&mut rng, size);
        assert_top(&top(&params, &logits), &params, &logits);
    }
}

#[test]
fn a_flat_distribution_is_sampled_far_down_its_tail() {
    let mut rng = Rng::with_seed(2);
    let logits = random(&mut rng, 10_000, 0.5);
    for (top_p, uniform) in [(1.0, 0.15), (1.0, 0.999), (0.9, 0.5), (0.9, 0.999)] {
        let sample = Some(RandomPick { min_p: 0.0, top_k: None, top_p, uniform });
        let params = SamplingParams { sample, temperature: 0.7, ..SamplingParams::best(1) };
        assert_top(&top(&params, &logits), &params, &logits);
    }
}

#[test]
fn a_long_tail_counts_beside_a_peak() {
    let mut logits = vec![-17.0; 262_144];
    logits[0] = 0.0;
    assert_top(&top(&SamplingParams::best(1), &logits), &SamplingParams::best(1), &logits);
}

#[test]
fn extreme_settings_give_a_finite_mass() {
    let prompt = Some(TokenMask(vec![0b10]).into());
    let penalties = Penalties { repetition: 1e-45, ..Penalties::NONE };
    let top =
        top(&SamplingParams { prompt, penalties, temperature: 1e-45, ..SamplingParams::best(2) }, &[3.0, 1.0, -2.0]);
    assert_eq!((top.candidates[0].token, top.candidates[1].token, top.log_mass), (1, 0, 0.0));
}

#[test]
fn any_logit_that_is_not_finite_is_reported() {
    for (place, value) in (0..11).zip([f32::NAN, f32::INFINITY, f32::NEG_INFINITY].into_iter().cycle()) {
        let mut logits = [0.0; 11];
        logits[place] = value;
        assert_eq!(answer(&QueryKind::Logits, &logits).unwrap(), QueryResult::NotFinite);
    }
}
