//! Prefill chunks on a device whose driver resets it after two seconds.

use std::time::Duration;

use incipit::backend::Capacity;
use incipit::request::Endpoint;
use serde_json::json;

use crate::rig::Setup;
use crate::scripted::{LIKE_A_GPU, rambling};

/// The rows of each batch of a first prompt.
fn chunks(row_time: Duration, tokens: usize, lost_devices: u32) -> Vec<u32> {
    let capacity = Capacity { rows: 512, has_watchdog: true, ..LIKE_A_GPU };
    let mut rig = Setup { capacity, context: 2048, lost_devices, ..Setup::default() }.scripted(rambling());
    (rig.log.borrow_mut().row_time, rig.log.borrow_mut().readback) = (row_time, Duration::from_millis(100));
    let id = rig.try_start(Endpoint::Text, &json!({"prompt": vec![5; tokens], "max_tokens": 1})).unwrap();
    rig.finish(id);
    rig.log.borrow().batches.iter().map(|batch| batch.rows() as u32).collect()
}

#[test]
fn no_chunk_takes_a_second_on_a_slow_device() {
    for milliseconds in [3, 20, 55, 200] {
        let row_time = Duration::from_millis(milliseconds);
        let longest = row_time * chunks(row_time, 400, 0).into_iter().max().unwrap();
        assert!((Duration::from_millis(200)..Duration::from_secs(1)).contains(&longest), "{longest:?}");
    }
}

#[test]
fn a_fast_device_grows_to_the_largest_chunks_and_a_lost_one_makes_them_smaller() {
    assert_eq!(chunks(Duration::from_micros(100), 1364, 0), [4, 16, 64, 256, 512, 512]);
    assert_eq!(chunks(Duration::from_micros(100), 1364, 1).into_iter().max(), Some(256));
    assert_eq!(chunks(Duration::from_millis(20), 400, 0).into_iter().max(), Some(16));
    assert_eq!(chunks(Duration::from_millis(20), 400, 1).into_iter().max(), Some(4));
}

#[test]
fn streams_that_lose_their_cache_share_one_chunk() {
    let capacity = Capacity { rows: 512, has_watchdog: true, ..LIKE_A_GPU };
    let mut rig = Setup { capacity, ..Setup::default() }.scripted(rambling());
    let row_time = Duration::from_millis(15);
    rig.log.borrow_mut().row_time = row_time;
    let request = |token| json!({"prompt": vec![token; 60], "max_tokens": 200, "ignore_eos": true});
    let ids: Vec<_> = (5..13).map(|token| rig.try_start(Endpoint::Text, &request(token)).unwrap()).collect();
    while ids.iter().any(|id| rig.outcomes[id].deltas().is_empty()) {
        assert!(rig.step());
    }
    rig.runtime.engine().clear_cache();
    (0..20).for_each(|_| assert!(rig.step()));
    let largest = rig.log.borrow().batches.iter().map(|batch| batch.rows() as u32).max().unwrap();
    assert!(row_time * largest < Duration::from_secs(1), "{largest} rows");
}
