//! The weights of a config, found among a model's tensors and freed of their format's and family's habits.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;

use super::family::Family;
use super::faults::unsupported;
use super::names::Format;
use super::quantize::quantize;
use super::repack::repack;
use super::tensor::{Tensor, Tensors};
use super::{Files, Layout, Matrix, ModelConfig, Planes, Vector, Weights};
use crate::{Code, Error, Result};

/// Weights that are read from their files when asked for.
pub(super) struct StoredWeights {
    files: Rc<dyn Files>,
    matrices: HashMap<Matrix, StoredMatrix>,
    /// Each with what is added to its values.
    vectors: HashMap<Vector, (Tensor, f32)>,
}

struct StoredMatrix {
    tensor: Tensor,
    first_row: usize,
    /// The layout that backends get.
    layout: Layout,
    /// The size of a head, if its rows are stored with each rotary pair side by side.
    interleaved_head: Option<usize>,
}

impl StoredWeights {
    /// Finds and checks every tensor that the config needs.
    pub fn find(
        files: Rc<dyn Files>,
        tensors: &Tensors,
        format: Format,
        family: &Family,
        config: &ModelConfig,
        quantize: Option<Layout>,
    ) -> Result<Self> {
        let mut used = BTreeSet::new();
        let mut find = |name: String, shape: &[usize]| {
            let tensor = tensors.get(&name).ok_or_else(|| missing(&name))?.check(&name, shape);
            used.insert(name);
            tensor
        };

        let mut matrices = HashMap::new();
        for matrix in config.matrices() {
            let place = format.matrix(matrix, config, family.fused);
            let tensor = find(place.name, &[place.tensor_rows, config.shape(matrix).1])?;
            let layout = match quantize.filter(|_| tensor.layout.is_float()) {
                // An error in the last matrix goes straight into the logits, so it never gets fewer than 8 bits.
                Some(_) if matrix == config.logits_matrix() => Layout::Q8_0,
                Some(layout) => layout,
                None => tensor.layout,
            };
            let interleaved = format == Format::Gguf
                && family.interleaved_in_gguf
                && matches!(matrix, Matrix::Query(_) | Matrix::Key(_));
            let interleaved_head =
                config.attentions().next().filter(|_| interleaved).map(|attention| attention.head_size);
            matrices.insert(matrix, StoredMatrix { tensor, first_row: place.first_row, layout, interleaved_head });
        }

        let norm_offset = if format == Format::Transformers { family.norm_offset } else { 0.0 };
        let mut vectors = HashMap::new();
        for vector in config.vectors() {
            let name = format.vector(vector, config);
            let offset = if name.ends_with("bias") { 0.0 } else { norm_offset };
            vectors.insert(vector, (find(name, &[config.length(vector)])?, offset));
        }

        // A layer with more to it than the config would give wrong answers. Old checkpoints store RoPE's table.
        let matters = |name: &&String| name.starts_with(format.layer_prefix()) && !name.ends_with("inv_freq");
        if let Some(name) = tensors.keys().filter(matters).find(|name| !used.contains(*name)) {
            let supported = format!("just the tensors of {} {} layers", config.layers.len(), family.name);
            return Err(unsupported(format!("The tensor {name}"), supported));
        }
        Ok(Self { files, matrices, vectors })
    }

    /// The files that hold the weights.
    pub fn file_names(&self) -> Vec<String> {
        let matrices = self.matrices.values().map(|matrix| &matrix.tensor);
        let tensors = matrices.chain(self.vectors.values().map(|(tensor, _)| tensor));
        let names: BTreeSet<&str> = tensors.map(|tensor| &*tensor.file).collect();
        names.into_iter().map(String::from).collect()
    }
}

fn missing(name: &str) -> Error {
    let message = format!("The weights have no tensor {name}. Check that they belong with the model's settings.");
    Error::new(Code::InvalidModel, message)
}

impl StoredMatrix {
    /// Some rows as stored, but in the config's order.
    async fn read(&self, files: &dyn Files, rows: Range<usize>) -> Result<Vec<u8>> {
        let read = |rows: Range<usize>| self.tensor.read(files, self.first_row + rows.start..self.first_row + rows.end);
        let Some(head) = self.interleaved_head else { return read(rows).await };

        let start = rows.start / head * head;
        let heads = read(start..rows.end.next_multiple_of(head)).await?;
        let stored: Vec<_> = heads.chunks_exact(self.tensor.row_bytes).collect();
        let stored_row = |row: usize| {
            let (within, pairs) = (row % head, head / 2);
            stored[row - within - start + within % pairs * 2 + within / pairs]
        };
        Ok(rows.map(stored_row).collect::<Vec<_>>().concat())
    }
}

impl Weights for StoredWeights {
    fn layout(&self, matrix: Matrix) -> Layout {
        self.matrices[&matrix].layout
    }

    fn rows(&self, matrix: Matrix, rows: Range<usize>) -> LocalBoxFuture<'_, Result<Planes>> {
        Box::pin(async move {
            let matrix = &self.matrices[&matrix];
            let Tensor { layout: stored, columns, .. } = matrix.tensor;
            let bytes = matrix.read(&*self.files, rows).await?;
            Ok(match matrix.layout {
                layout if layout == stored => repack(layout, bytes, columns),
                layout => quantize(stored, &bytes, columns, layout),
            })
        })
    }

    fn vector(&self, vector: Vector) -> LocalBoxFuture<'_, Result<Vec<f32>>> {
        Box::pin(async move {
            let (tensor, offset) = &self.vectors[&vector];
            Ok(tensor.values(&*self.files).await?.into_iter().map(|value| value + offset).collect())
        })
    }
}
