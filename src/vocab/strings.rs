//! Many short strings in one allocation. A tokenizer has half a million, and allocating each took most of its loading.

/// A list of strings that lie end to end.
#[derive(Clone, Debug, Default)]
pub struct Strings {
    text: String,
    /// Where each ends. A model's files are far smaller than 4 GiB.
    ends: Vec<u32>,
}

impl Strings {
    /// Appends a string.
    pub fn push(&mut self, string: &str) {
        self.text.push_str(string);
        self.ends.push(self.text.len() as u32);
    }

    /// The number of strings.
    pub fn count(&self) -> usize {
        self.ends.len()
    }

    /// The string at an index below [`Self::count`].
    #[inline(always)]
    pub fn get(&self, index: usize) -> &str {
        self.joined(index, index)
    }

    /// The strings from `first` to `last` as one.
    #[inline(always)]
    pub fn joined(&self, first: usize, last: usize) -> &str {
        &self.text[self.start(first)..self.ends[last] as usize]
    }

    /// Whether the string at an index is this one. It is quicker than `==`, which in wasm is a call.
    #[inline(always)]
    pub fn is(&self, index: usize, string: &str) -> bool {
        let (own, other) = (&self.text.as_bytes()[self.start(index)..self.ends[index] as usize], string.as_bytes());
        let mut same = 0;
        while own.len() == other.len() && same < own.len() && own[same] == other[same] {
            same += 1;
        }
        same == own.len() && same == other.len()
    }

    #[inline(always)]
    fn start(&self, index: usize) -> usize {
        if index == 0 { 0 } else { self.ends[index - 1] as usize }
    }

    /// All of them, in order.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.count()).map(|index| self.get(index))
    }
}
