//! Settings that are one of a few words, in any letter case.

/// A word that is none of those that a setting takes.
#[derive(Debug, thiserror::Error)]
#[error("`{word}` is not known; {advice}")]
pub struct UnknownKeyword {
    word: String,
    advice: String,
}

impl UnknownKeyword {
    pub(crate) fn new(word: &str, known: &[&str]) -> Self {
        Self { word: word.to_owned(), advice: crate::text::suggest(word, known) }
    }
}

/// Whether two words differ only in case, separators and surrounding space.
pub(crate) fn same_word(a: &str, b: &str) -> bool {
    let plain = |word: &str| word.trim().replace(['-', '_'], "").to_lowercase();
    plain(a) == plain(b)
}

/// Defines an enum whose variants are read from a name or its aliases, and written as the name.
macro_rules! keywords {
    ($(#[$meta:meta])* $vis:vis enum $name:ident {
        $($(#[$variant_meta:meta])* $variant:ident = $word:literal $(| $alias:literal)*),+ $(,)?
    }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        $vis enum $name { $($(#[$variant_meta])* $variant),+ }

        impl $name {
            /// The name that config files and flags use.
            $vis fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $word),+ }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::config::UnknownKeyword;

            fn from_str(word: &str) -> Result<Self, Self::Err> {
                let is = |known: &&str| $crate::config::same_word(word, known);
                $(if [$word $(, $alias)*].iter().any(is) { return Ok(Self::$variant); })+
                Err(Self::Err::new(word, &[$($word),+]))
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.as_str())
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                <String as serde::Deserialize>::deserialize(from)?
                    .parse()
                    .map_err(serde::de::Error::custom)
            }
        }

        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "type": "string", "enum": [$($word $(, $alias)*),+] })
            }
        }
    };
}

pub(crate) use keywords;
