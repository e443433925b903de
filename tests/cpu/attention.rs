use fastrand::Rng;
use half::f16;
use incipit::backend::cpu::kernels::{Cache, Head, attend};
use incipit::model::{Description, Layer};

use crate::conformance::{assert_close, plain_model};
use crate::{random, reference};

/// Attends from the last tokens of a sequence, in the second layer and in scattered slots.
fn attention(model: &Description, queries: &[f32], keys: &[Vec<f32>], values: &[Vec<f32>]) -> Vec<f32> {
    let mut slots: Vec<u32> = (0..200).collect();
    Rng::with_seed(1).shuffle(&mut slots);
    let mut cache = Cache::new(model);
    cache.claim(199).unwrap();
    for (&slot, (key, value)) in slots.iter().zip(keys.iter().zip(values)) {
        cache.write(1, slot, key, value);
        cache.write(0, slot, value, key);
    }
    let mut outputs = vec![f32::NAN; queries.len()];
    for index in 0..model.kv_heads {
        attend(model, &cache, Head { layer: 1, index }, &slots[..keys.len()], queries, &mut outputs);
    }
    outputs
}

#[test]
fn attention_matches_the_reference() {
    let mut rng = Rng::with_seed(2);
    for round in 0..60 {
        let (kv_heads, window) = (rng.usize(1..3), rng.bool().then(|| rng.usize(1..70)));
        let model = Description {
            kv_heads,
            heads: kv_heads * rng.usize(1..8),
            head_size: 4 * rng.usize(1..10),
            layers: vec![Layer { rope: 0, window }; 2],
            ..plain_model()
        };
        let length = rng.usize(1..110);
        let tokens = rng.usize(1..=length.min(6));
        let mut halves = || random(&mut rng, model.kv_size(), 2.0).iter().map(|&x| f16::from_f32(x).into()).collect();
        let [keys, values]: [Vec<Vec<f32>>; 2] = [(); 2].map(|()| (0..length).map(|_| halves()).collect());
        // From nearly even weights to a single one.
        let queries = random(&mut rng, tokens * model.query_size(), [0.1, 2.0, 100.0][round % 3]);

        let expected = (length - tokens + 1..).zip(queries.chunks(model.query_size())).flat_map(|(end, query)| {
            let seen = window.map_or(0, |window| end.saturating_sub(window))..end;
            reference::attention(&model, query, &keys[seen.clone()], &values[seen])
        });
        let actual = attention(&model, &queries, &keys, &values);
        assert_close(&actual, &expected.collect::<Vec<_>>(), 1e-3, &format!("round {round}"));
    }
}

#[test]
fn the_cache_rounds_to_normal_half_floats() {
    let model = Description { heads: 1, head_size: 256, ..plain_model() };
    let (most, least) = (f16::MAX.to_f32(), f16::MIN_POSITIVE.to_f32());
    let mut rng = Rng::with_seed(3);
    let mut cases = vec![(1e9, most), (-7e4, -most), (0.0, 0.0), (0.4 * least, 0.0), (-0.6 * least, -least)];
    cases.resize_with(256, || {
        let value = (1.0 + rng.f32()) * (-2_f32).powi(rng.i32(-14..15));
        (value, f16::from_f32(value).into())
    });
    let (value, expected): (_, Vec<_>) = cases.into_iter().unzip();
    // A token that sees only itself gets its own value back.
    assert_close(&attention(&model, &[0.0; 256], &[vec![0.0; 256]], &[value]), &expected, 0.0, "a value");
}
