//! Signatures and ids that can be checked without remembering them, so that a conversation begun
//! on one server can be resumed on another.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

/// Sixteen hex digits, which also pass for the base64 that real signatures are written in.
pub fn digest(content: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    content.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

/// JSON that hashes the same whatever the order of its keys and wherever its cache marks are.
pub struct Canonical<'a>(pub &'a Value);

impl Hash for Canonical<'_> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        match self.0 {
            Value::Object(object) => {
                let unmarked = object.iter().filter(|(key, _)| *key != "cache_control");
                let mut fields: Vec<_> = unmarked.collect();
                fields.sort_unstable_by_key(|(key, _)| *key);
                fields.len().hash(hasher);
                for (key, value) in fields {
                    (key, Canonical(value)).hash(hasher);
                }
            }
            Value::Array(values) => {
                values.len().hash(hasher);
                for value in values {
                    Canonical(value).hash(hasher);
                }
            }
            scalar => scalar.hash(hasher),
        }
    }
}

/// What an id records about the reply that it was made for.
#[derive(Clone, Copy, Hash, PartialEq)]
pub enum Origin {
    Plain,
    /// The reply had signed thinking, which must come back along with this id.
    Signed,
}

impl Origin {
    pub fn signed_if(signed: bool) -> Self {
        if signed { Self::Signed } else { Self::Plain }
    }

    /// `None` for an id made by the client or by another model, whose thinking may be left out.
    pub fn of(id: &str, prefix: &str, model: &str) -> Option<Self> {
        let (nonce, tag) = id.strip_prefix(prefix)?.split_at_checked(NONCE_LENGTH)?;
        [Self::Plain, Self::Signed].into_iter().find(|origin| tag == digest((nonce, model, origin)))
    }
}

const NONCE_LENGTH: usize = 14;

/// A fresh id: the prefix and 30 more characters, within Chat's limit of 40.
pub fn new_id(prefix: &str, model: &str, origin: Origin) -> String {
    let nonce: String = (0..NONCE_LENGTH).map(|_| fastrand::alphanumeric()).collect();
    format!("{prefix}{nonce}{}", digest((&nonce, model, origin)))
}
