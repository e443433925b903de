//! A folder's JSON files, read into types.

use serde::Deserialize;
use serde_json::Value;

use crate::Result;
use crate::model::Files;
use crate::model::faults::corrupt;

pub(super) const CONFIG: &str = "config.json";

/// The limit on the bytes of a file of settings. Gemma 3 has 1 MiB.
pub(super) const MAX_SETTINGS: u64 = 8 << 20;

/// A file of settings, or `None` if there is no such file.
pub(super) async fn read_settings(files: &dyn Files, name: &str) -> Result<Option<Value>> {
    let mut json = files.json(name, MAX_SETTINGS).await?;
    json.iter_mut().for_each(drop_decimal_points);
    Ok(json)
}

/// Python writes a count that came out of a division as `2048.0`.
fn drop_decimal_points(json: &mut Value) {
    if let Some(settings) = json.as_object_mut() {
        settings.values_mut().for_each(drop_decimal_points);
    } else if let Some(whole) = json.as_f64().filter(|&number| f64::from(number as i32) == number) {
        *json = (whole as i32).into();
    }
}

/// Gives a file's JSON a type, or an error that names the field at fault.
pub(super) fn typed<'a, T: Deserialize<'a>>(file: &str, json: &'a Value) -> Result<T> {
    serde_path_to_error::deserialize(json).map_err(|cause| corrupt(file, cause))
}
