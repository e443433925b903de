//! A weight matrix in the kernels' memory.

use cpu_kernels::activation::{Curve, Gate};
use cpu_kernels::format::Format;
use cpu_kernels::pack::{Pack, Source};
use cpu_kernels::panel::{PANEL, Panels, Vector};
use cpu_kernels::product::{Multiply, Product, Round};
use cpu_kernels::widen::Rows;
use cpu_kernels::{KernelTask, Span};

use super::dispatcher::{Dispatcher, Job, Work};
use crate::Result;
use crate::model::{GROUP, Layout, Matrix, Network, Planes, Shape, Weights, read_ahead, row_ranges};

/// About how many multiplications it costs to pack a weight, or to round an input.
const CONVERSION_COST: usize = 16;

/// The tasks of a gated feed-forward block.
const MLP_STEPS: usize = 5;

/// A matrix, ready to multiply. Quantized weights keep their codes; floats become 16-bit codes with a scale a group.
/// Its methods take the dispatcher that loaded it.
pub struct Packed(Panels);

impl Packed {
    /// The memory that a matrix takes.
    pub fn bytes(layout: Layout, (rows, columns): Shape) -> u64 {
        let panel = Panels::panel_length(format_of(layout).1, columns);
        rows.div_ceil(PANEL) as u64 * panel as u64 * size_of::<Vector>() as u64
    }

    /// Reads some of a model's matrices. Other threads pack each range of rows while this one reads the next.
    pub async fn load(
        dispatcher: &Dispatcher,
        network: &Network,
        weights: &dyn Weights,
        matrices: &[Matrix],
    ) -> Result<Vec<Self>> {
        let length_of =
            |matrix| Self::bytes(weights.layout(matrix), network.shape(matrix)) as usize / size_of::<Vector>();
        // All at once, since each growth of the memory brings a garbage collection.
        let mut free = dispatcher.allocate(matrices.iter().copied().map(length_of).sum())?;
        let (mut loaded, mut parts) = (Vec::new(), Vec::new());
        for &matrix in matrices {
            let ((source, format), (rows, columns)) = (format_of(weights.layout(matrix)), network.shape(matrix));
            let whole = Panels { format, rows, columns, vectors: free.part(0..length_of(matrix)) };
            free = free.part(length_of(matrix)..free.length());
            for range in row_ranges(0..rows, columns) {
                let vectors = whole.panels(range.start / PANEL..range.end.div_ceil(PANEL));
                parts.push((source, Panels { rows: range.len(), vectors, ..whole }, matrix, range));
            }
            loaded.push(Self(whole));
        }

        let reads =
            parts.into_iter().map(|(source, panels, matrix, rows)| (source, panels, weights.rows(matrix, rows)));
        for (source, panels, read) in read_ahead(reads) {
            let Planes { codes, high, scales, subscales } = read.await?;
            let job = dispatcher.job().await;
            let planes = [job.send(&codes)?, job.send(&high)?, job.send(&scales)?, job.send(&subscales)?];
            let (task, cost) =
                (KernelTask::Pack(Pack { source, planes, panels }), CONVERSION_COST * PANEL * panels.columns);
            // SAFETY: it writes only these rows' own panels.
            unsafe { job.start(Work { task, units: panels.count(), cost })? };
        }
        Ok(loaded)
    }

    /// Some rows as floats, end to end.
    pub async fn rows(&self, dispatcher: &Dispatcher, rows: &[u32]) -> Result<Vec<f32>> {
        let job = dispatcher.job().await;
        let outputs = job.room(rows.len() * self.0.columns)?;
        let task = KernelTask::Rows(Rows { matrix: self.0, rows: job.send(rows)?, outputs });
        // SAFETY: it writes only its own room.
        unsafe { job.run(&[Work { task, units: rows.len(), cost: CONVERSION_COST * PANEL * self.0.columns }]).await? };
        Ok(job.receive(outputs))
    }

    /// Multiplies each token's values by matrices that have as many columns. A product is one token after another.
    pub async fn multiply(dispatcher: &Dispatcher, matrices: &[&Self], values: &[f32]) -> Result<Vec<Vec<f32>>> {
        let job = dispatcher.job().await;
        let (works, outputs) = plan_products(&job, matrices, job.send(values)?)?;
        // SAFETY: each task writes only rooms of its own.
        unsafe { job.run(&works).await? };
        Ok(outputs.into_iter().map(|outputs| job.receive(outputs)).collect())
    }

    /// `down × (activation(gate × values) ∘ (up × values))`, whose wide middle never leaves the kernels' memory.
    pub async fn gated_mlp(
        dispatcher: &Dispatcher,
        matrices: [&Self; 3],
        curve: Curve,
        values: &[f32],
    ) -> Result<Vec<f32>> {
        let job = dispatcher.job().await;
        let (works, outputs) = plan_gated_mlp(&job, matrices, curve, values)?;
        // SAFETY: each task writes only rooms of this job, and none that it reads for another unit.
        unsafe { job.run(&works).await? };
        Ok(job.receive(outputs))
    }

    /// Runs [`Self::gated_mlp`] for several blocks side by side, each with values of its own.
    pub async fn gated_mlps(
        dispatcher: &Dispatcher,
        blocks: &[([Self; 3], Vec<f32>)],
        curve: Curve,
    ) -> Result<Vec<Vec<f32>>> {
        let (job, mut plans, mut works) = (dispatcher.job().await, Vec::new(), Vec::new());
        for (matrices, values) in blocks {
            plans.push(plan_gated_mlp(&job, matrices.each_ref(), curve, values)?);
        }
        for step in 0..MLP_STEPS {
            works.push(job.join(plans.iter().map(|(works, _)| &works[step]))?);
        }
        // SAFETY: as in `gated_mlp`, and no two blocks share a room.
        unsafe { job.run(&works).await? };
        Ok(plans.iter().map(|&(_, outputs)| job.receive(outputs)).collect())
    }

    /// One of the `count` experts whose rows it holds. Each has whole panels.
    pub fn expert(&self, index: usize, count: usize) -> Self {
        let Panels { rows, vectors, .. } = self.0;
        Self(Panels { rows: rows / count, vectors: vectors.chunk(index, vectors.length() / count), ..self.0 })
    }
}

/// The tasks of a gated feed-forward block, in order, and where its outputs will be.
fn plan_gated_mlp(
    job: &Job,
    [gate, up, down]: [&Packed; 3],
    curve: Curve,
    values: &[f32],
) -> Result<([Work; MLP_STEPS], Span<f32>)> {
    let ([round, expand], middle) = plan_products(job, &[gate, up], job.send(values)?)?;
    let (gates, ups, columns) = (middle[0], middle[1], down.0.columns);
    let task = KernelTask::Gate(Gate { curve, columns, gates, ups });
    let activate = Work { task, units: round.units, cost: CONVERSION_COST * columns };
    let ([round_again, contract], outputs) = plan_products(job, &[down], gates)?;
    Ok(([round, expand, activate, round_again, contract], outputs[0]))
}

/// The tasks that round some values and multiply them by matrices, and where each matrix's outputs will be.
fn plan_products(job: &Job, matrices: &[&Packed], values: Span<f32>) -> Result<([Work; 2], Vec<Span<f32>>)> {
    let columns = matrices[0].0.columns;
    let tokens = values.length() / columns;
    let product = |Packed(matrix): &&Packed| Ok(Product { matrix: *matrix, outputs: job.room(tokens * matrix.rows)? });
    let products = matrices.iter().map(product).collect::<Result<Vec<_>>>()?;
    let inputs = job.room(tokens * columns.div_ceil(GROUP))?;
    let small_bytes = matrices.iter().all(|Packed(matrix)| matrix.format.has_small_bytes());
    let round = Work {
        task: KernelTask::Round(Round { columns, values, inputs, small_bytes }),
        units: tokens,
        cost: CONVERSION_COST * columns,
    };
    let multiply = Work {
        task: KernelTask::Multiply(Multiply { products: job.send(&products)?, inputs, tokens, small_bytes }),
        units: products.iter().map(|product| product.matrix.count()).sum(),
        cost: PANEL * values.length(),
    };
    Ok(([round, multiply], products.iter().map(|product| product.outputs).collect()))
}

fn format_of(layout: Layout) -> (Source, Format) {
    let format = match layout {
        Layout::F32 => return (Source::F32, Format::Wide),
        Layout::F16 => return (Source::F16, Format::Wide),
        Layout::Bf16 => return (Source::Bf16, Format::Wide),
        Layout::Q8_0 => Format::Q8_0,
        Layout::Q4_0 => Format::Q4_0,
        Layout::Q4_1 => Format::Q4_1,
        Layout::Q5_0 => Format::Q5_0,
        Layout::Q5_1 => Format::Q5_1,
        Layout::Q2_K => Format::Q2_K,
        Layout::Q3_K => Format::Q3_K,
        Layout::Q4_K => Format::Q4_K,
        Layout::Q5_K => Format::Q5_K,
        Layout::Q6_K => Format::Q6_K,
        Layout::IQ4_NL => Format::IQ4_NL,
        Layout::IQ4_XS => Format::IQ4_XS,
        Layout::Q1_0 => Format::Q1_0,
        Layout::Q2_0 => Format::Q2_0,
        Layout::Quantized(_) => unreachable!("loading gives only the layouts that have a name"),
    };
    (Source::Codes, format)
}
