//! Forgiving deserialization. Vendors change their output without notice, and one odd field must
//! not cost the rest of its line.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// A field that takes its default if it is missing, null or of another type.
#[derive(Default)]
pub(super) struct Lenient<T>(pub(super) T);

/// A list in which an odd element costs only itself.
pub(super) type LenientList<T> = Lenient<Vec<Lenient<T>>>;

impl<'de, T: DeserializeOwned + Default> Deserialize<'de> for Lenient<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // serde lets a field be missing only if it is asked for as an `Option`.
        let value = Option::<Value>::deserialize(deserializer)?;
        Ok(Self(value.map(parse_or_default).unwrap_or_default()))
    }
}

impl<T> LenientList<T> {
    pub(super) fn items(self) -> impl Iterator<Item = T> {
        self.0.into_iter().map(|Lenient(item)| item)
    }
}

pub(super) fn parse_or_default<T: DeserializeOwned + Default>(value: Value) -> T {
    serde_json::from_value(value).unwrap_or_default()
}
