//! Puts a forge's refusal into words.

use itertools::Itertools;
use reqwest::StatusCode;
use serde::Deserialize;

use crate::text;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Complaint {
    message: String,
    errors: Option<Vec<Detail>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Detail {
    Text(String),
    /// Of these, GitHub promises only the code.
    Fields {
        message: Option<String>,
        field: Option<String>,
        code: Option<String>,
    },
}

impl Detail {
    fn into_text(self) -> String {
        match self {
            Self::Text(text) | Self::Fields { message: Some(text), .. } => text,
            Self::Fields { field: Some(field), code: Some(code), .. } => {
                format!("`{field}` is {code}")
            }
            Self::Fields { field, code, .. } => field.or(code).unwrap_or_default(),
        }
    }
}

/// The status of a refusal, and the reasons in its body.
pub(super) fn complaint_in(status: StatusCode, body: &[u8]) -> String {
    let complaint: Complaint = serde_json::from_slice(body).unwrap_or_default();
    let details = complaint.errors.into_iter().flatten().map(Detail::into_text);
    let parts = [status.to_string(), complaint.message].into_iter().chain(details);
    let said = parts.filter(|part| !part.is_empty()).join(": ");
    text::abridge(&said, 600).into_owned()
}
