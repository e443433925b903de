//! What the adapters of other APIs read.

use super::JsonObject;

unions! {
    /// Text, or a list of parts, blocks or items.
    TextOrObjects { Text(String), Objects(Vec<JsonObject>) }
}
