//! Catches a driver that compiles a kernel wrongly, by running a miniature of the model here and on the CPU.

use std::rc::Rc;

use super::Device;
use super::miniature::{VOCAB_SIZE, miniature};
use super::transformer::Transformer;
use crate::backend::cpu::Cpu;
use crate::backend::{
    Adjustment, Backend, Batch, Draw, Input, Penalties, Query, QueryKind, QueryResult, Run, Selection, Slot,
};
use crate::model::{ModelConfig, Weights};
use crate::vocab::TokenMask;
use crate::{Code, Error, Result};

/// New tokens in each batch: one size for each way of multiplying.
const BATCHES: [usize; 3] = [18, 3, 1];

/// Far above the difference that rounding makes, and far below that of a wrong kernel.
const TOLERANCE: f32 = 0.05;

pub(super) async fn run(device: &Device, model: &ModelConfig, weights: &dyn Weights) -> Result<()> {
    let (model, weights) = miniature(model, weights);
    let slots = BATCHES.iter().sum();
    let mut gpu = Transformer::load(device, &model, &weights, slots).await?;
    let mut cpu = Cpu::load(&model, &weights, slots, Rc::new(|| Box::pin(async {}))).await?;

    let mut sequence = Vec::new();
    for (index, rows) in BATCHES.into_iter().enumerate() {
        // The last context sees each slot many times over, so that it is long enough to be split.
        if index + 1 == BATCHES.len() {
            sequence = sequence.repeat(7);
        }
        let first: usize = BATCHES[..index].iter().sum();
        sequence.extend(first as Slot..(first + rows) as Slot);
        let batch = batch(sequence.clone(), rows);
        let found = numbers(gpu.submit(device, batch.clone()).await?);
        let expected = numbers(cpu.submit(batch).await?);
        if found.len() != expected.len() || !found.iter().zip(&expected).all(|(a, b)| (a - b).abs() <= TOLERANCE) {
            let name = device.adapter_name();
            let message = format!("The GPU ({name}) got a test wrong. Update its driver, or set `backend` to \"cpu\".");
            return Err(Error::new(Code::GpuError, message));
        }
    }
    Ok(())
}

/// Asks something of every row, and each kind of query of the last.
fn batch(slots: Vec<Slot>, rows: usize) -> Batch {
    let inputs = (0..rows).map(|row| Input::Token(((slots.len() + 7 * row) % VOCAB_SIZE) as u32)).collect();
    let selection = Selection {
        mask: Some(Rc::new(TokenMask(vec![0x5a5a_f0f0; 2]))),
        adjustments: vec![Adjustment { token: 5, in_prompt: true, uses: 0, bias: 2.0 }],
        penalties: Penalties { repetition: 1.5, ..Penalties::NONE },
        temperature: 0.7,
        // A draw that rounding cannot change: the first, after a search of all scores.
        draw: Some(Draw { min_p: 0.0, top_k: Some(30), top_p: 0.9, uniform: 0.0 }),
        ..Selection::best(20)
    };
    let mut queries: Vec<_> = (0..rows).map(|row| Query::new(row, QueryKind::Logits)).collect();
    queries
        .extend([QueryKind::Top(selection), QueryKind::Logprobs(vec![3, 77])].map(|kind| Query::new(rows - 1, kind)));
    Batch { runs: vec![Run { slots, inputs }], queries }
}

/// The numbers to compare. Tokens are left out, since rounding may swap two that are close.
fn numbers(answers: Vec<QueryResult>) -> Vec<f32> {
    let numbers = |answer| match answer {
        QueryResult::Logits(numbers) | QueryResult::Logprobs(numbers) => numbers,
        QueryResult::Top(top) => {
            top.candidates.iter().chain(&top.drawn).map(|candidate| candidate.score).chain([top.log_mass]).collect()
        }
        QueryResult::NotFinite => vec![f32::NAN],
    };
    answers.into_iter().flat_map(numbers).collect()
}
