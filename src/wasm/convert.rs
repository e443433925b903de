//! Values on their way to and from JavaScript.

use chrono::{DateTime, FixedOffset};
use js_sys::Date;
use serde::Serialize;
use serde::de::DeserializeOwned;
use wasm_bindgen::prelude::*;

use crate::{Error, Result};

/// A date with its local time zone, since templates print what a clock on the wall shows.
pub fn with_time_zone(date: &Date) -> DateTime<FixedOffset> {
    let utc = DateTime::from_timestamp_millis(date.get_time() as i64).unwrap_or_default();
    let zone = FixedOffset::west_opt((date.get_timezone_offset() * 60.0) as i32);
    zone.map_or(utc.fixed_offset(), |zone| utc.with_timezone(&zone))
}

pub fn from_js<T: DeserializeOwned>(value: JsValue) -> Result<T> {
    serde_wasm_bindgen::from_value(value).map_err(|error| Error::internal(error.to_string()))
}

/// The value as `JSON.parse` would give it.
pub fn to_js(value: &impl Serialize) -> JsValue {
    value.serialize(&serde_wasm_bindgen::Serializer::json_compatible()).expect("wire types are plain JSON")
}

/// An error is thrown as its fields.
impl From<Error> for JsValue {
    fn from(error: Error) -> Self {
        to_js(&error)
    }
}
