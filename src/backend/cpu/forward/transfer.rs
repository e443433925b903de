//! Copies parts of the caches out and back in. No step may be under way.

use cpu_kernels::Span;

use super::Transformer;
use crate::Result;
use crate::backend::CachePart;
use crate::backend::cache_part::check_length;

impl Transformer {
    pub fn read_cache(&self, part: &CachePart) -> Result<Vec<u8>> {
        self.claim(part)?;
        let mut bytes = Vec::new();
        for span in self.spans(part) {
            bytes.extend_from_slice(bytemuck::cast_slice(&self.parameters.dispatcher.read(span)));
        }
        self.visit_own_memory(part, |own| bytes.extend_from_slice(own));
        Ok(bytes)
    }

    pub fn write_cache(&self, part: &CachePart, mut bytes: &[u8]) -> Result<()> {
        self.claim(part)?;
        let spans = self.spans(part);
        let mut length = spans.iter().map(|span| 4 * span.length()).sum();
        self.visit_own_memory(part, |own| length += own.len());
        check_length(bytes, length)?;

        let mut take = |length: usize| bytes.split_off(..length).unwrap_or_default();
        for span in spans {
            self.parameters.dispatcher.write(span, take(4 * span.length()));
        }
        self.visit_own_memory(part, |own| own.copy_from_slice(take(own.len())));
        Ok(())
    }

    fn claim(&self, part: &CachePart) -> Result<()> {
        let last_slot = part.slots.iter().copied().max().unwrap_or(0);
        self.kv_cache.borrow_mut().claim(&self.parameters.dispatcher, last_slot)?;
        self.convolution_cache.borrow_mut().claim(last_slot)?;
        self.delta_cache.borrow_mut().claim_places(&self.parameters.dispatcher, part.state, &part.records)
    }

    /// What is in the kernels' memory, in the order in which it is stored.
    fn spans(&self, part: &CachePart) -> Vec<Span<f32>> {
        let mut spans = self.kv_cache.borrow().spans(&part.slots);
        spans.extend(part.state.and_then(|state| self.delta_cache.borrow().whole_state(state)));
        spans
    }

    /// Visits what is not in the kernels' memory, in the order in which it is stored.
    fn visit_own_memory(&self, part: &CachePart, mut visit: impl FnMut(&mut [u8])) {
        let (mut convolution, mut delta) = (self.convolution_cache.borrow_mut(), self.delta_cache.borrow_mut());
        for &slot in &part.slots {
            visit(bytemuck::cast_slice_mut(convolution.whole_slot(slot)));
        }
        for &record in &part.records {
            visit(bytemuck::cast_slice_mut(delta.whole_record(record)));
        }
    }
}
