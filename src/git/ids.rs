//! The full names of git's objects. Each is stored as a plain string.

use serde::{Deserialize, Serialize};

macro_rules! object_id {
    ($name:ident) => {
        #[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub(crate) struct $name(String);

        impl $name {
            /// `hex` is as git printed it. A branch or a short id needs `Repository::commit_named`.
            pub(crate) fn new(hex: impl Into<String>) -> Self {
                Self(hex.into())
            }
        }

        impl AsRef<str> for $name {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

object_id!(BlobId);
object_id!(CommitId);
object_id!(TreeId);
