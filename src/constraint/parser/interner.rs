//! Numbers values, so that equal ones are stored once and compared by their numbers.

use crate::constraint::hash::FxHashMap;
use std::hash::Hash;
use std::rc::Rc;

pub struct Interner<T> {
    values: Vec<Rc<T>>,
    ids: FxHashMap<Rc<T>, u32>,
    bytes: usize,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { values: Vec::new(), ids: FxHashMap::default(), bytes: 0 }
    }
}

impl<T: Eq + Hash> Interner<T> {
    /// The number of a value that holds `heap_bytes`. Numbers count up from zero.
    pub fn intern(&mut self, value: T, heap_bytes: usize) -> u32 {
        if let Some(&id) = self.ids.get(&value) {
            return id;
        }
        let (id, value) = (self.values.len() as u32, Rc::new(value));
        self.ids.insert(value.clone(), id);
        self.values.push(value);
        self.bytes += size_of::<T>() + heap_bytes + 48;
        id
    }

    pub fn get(&self, id: u32) -> &Rc<T> {
        &self.values[id as usize]
    }

    /// Roughly the memory that it holds.
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}
