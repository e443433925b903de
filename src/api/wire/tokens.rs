//! The bodies of `tokenize` and `detokenize`.

objects! {
    /// Raw text to tokenize.
    closed TokenizeRequest {
        /// The text.
        prompt: String,
        /// Not checked: an engine has one model.
        model: Option<String>,
    }

    /// Ids to turn into text.
    closed DetokenizeRequest {
        /// The ids.
        tokens: Vec<usize>,
        /// Not checked: an engine has one model.
        model: Option<String>,
    }
}
