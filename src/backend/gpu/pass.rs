//! A list of dispatches in the making, and the buffers of theirs that still need their weights.

use std::collections::HashMap;

use super::Device;
use super::caches::Caches;
use super::kernels::{self, Buffer, Dispatch, Plan, Product, Stack};
use super::plan::row_bytes;
use crate::Result;
use crate::model::{GROUP, Matrix, ModelConfig, Vector, Weights, read_ahead, row_ranges};

/// Allocates and binds. Only [`Pass::upload`] reads weights.
pub(super) struct Pass<'a> {
    pub device: &'a Device,
    pub plan: &'a Plan,
    pub model: &'a ModelConfig,
    pub dispatches: Vec<Dispatch>,
    pub caches: Caches,
    weights: &'a dyn Weights,
    stacks: Vec<Stack>,
    vectors: Vec<(Buffer, Vec<Vector>)>,
    tables: Vec<(Buffer, Matrix)>,
    scratch: HashMap<(&'static str, usize), Buffer>,
}

impl<'a> Pass<'a> {
    pub fn new(device: &'a Device, plan: &'a Plan, weights: &'a dyn Weights) -> Self {
        let (model, scratch) = (&plan.model, HashMap::new());
        Self {
            device,
            plan,
            model,
            weights,
            dispatches: vec![],
            caches: Caches::default(),
            stacks: vec![],
            vectors: vec![],
            tables: vec![],
            scratch,
        }
    }

    /// Activations, a row for each token. Layers share those of one name and width, so the padding stays zero.
    pub fn scratch(&mut self, name: &'static str, width: usize) -> Buffer {
        let allocate = || Buffer::storage(self.device, name, self.plan.rows as u64 * row_bytes(width));
        self.scratch.entry((name, width)).or_insert_with(allocate).clone()
    }

    /// Multiplies by some matrices at once.
    pub fn project(&mut self, matrices: &[Matrix], product: Product, input: &Buffer, output: &Buffer) {
        let stack = self.stack(matrices);
        self.dispatches.extend(kernels::project(self.device, self.model, (&stack, product), input, output));
    }

    /// Multiplies by some matrices at once, into the scratch buffer of this name.
    pub fn projected(&mut self, name: &'static str, matrices: &[Matrix], product: Product, input: &Buffer) -> Buffer {
        let rows: usize = matrices.iter().map(|&matrix| self.model.shape(matrix).0).sum();
        let output = self.scratch(name, if matches!(product, Product::Gated(_)) { rows / 2 } else { rows });
        self.project(matrices, product, input, &output);
        output
    }

    pub fn stack(&mut self, matrices: &[Matrix]) -> Stack {
        let stack = Stack::new(self.device, self.model, self.weights, matrices);
        self.stacks.push(stack.clone());
        stack
    }

    /// A buffer for some vectors, end to end.
    pub fn vectors(&mut self, vectors: &[Vector]) -> Buffer {
        let length = vectors.iter().map(|&vector| self.model.length(vector)).sum();
        let buffer = Buffer::storage(self.device, "vectors", row_bytes(length));
        self.vectors.push((buffer.clone(), vectors.to_vec()));
        buffer
    }

    /// A buffer for a small matrix as floats, with no padding.
    pub fn table(&mut self, matrix: Matrix) -> Buffer {
        let (rows, columns) = self.model.shape(matrix);
        let buffer = Buffer::storage(self.device, "table", 4 * rows as u64 * columns as u64);
        self.tables.push((buffer.clone(), matrix));
        buffer
    }

    /// Streams the weights in.
    pub async fn upload(self) -> Result<Vec<Dispatch>> {
        Stack::upload(&self.stacks, self.device, self.weights).await?;
        let all_vectors = self.vectors.iter().flat_map(|(_, vectors)| vectors);
        let (mut reads, mut contents) =
            (read_ahead(all_vectors.map(|&vector| self.weights.vector(vector))), Vec::new());
        for (buffer, vectors) in &self.vectors {
            let mut values = Vec::new();
            for read in reads.by_ref().take(vectors.len()) {
                values.extend(read.await?);
            }
            contents.push((buffer, values));
        }
        for (buffer, matrix) in &self.tables {
            contents.push((buffer, self.floats(*matrix).await?));
        }
        let watch = self.device.watch();
        contents.iter().for_each(|(buffer, values)| buffer.write(self.device, 0, values));
        watch.end("take the model's weights").await?;
        self.device.flush().await;
        self.device.loss.check()?;
        Ok(self.dispatches)
    }

    async fn floats(&self, matrix: Matrix) -> Result<Vec<f32>> {
        let (layout, (rows, columns)) = (self.weights.layout(matrix), self.model.shape(matrix));
        let mut values = Vec::new();
        for range in row_ranges(0..rows, columns) {
            let planes = self.weights.rows(matrix, range.clone()).await?;
            let starts = (0..range.len()).map(|row| row * columns.next_multiple_of(GROUP));
            values.extend(starts.flat_map(|start| start..start + columns).map(|index| layout.weight(&planes, index)));
        }
        Ok(values)
    }
}
