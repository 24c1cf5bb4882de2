//! Recognising secrets, and masking their values.

use std::borrow::Cow;
use std::sync::Arc;

use aho_corasick::{AhoCorasick, MatchKind};
use parking_lot::RwLock;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::rewrite::rewrite_data;

/// With so many secrets, no further one is learned. That is days of tokens.
const MAX_LEARNED: usize = 2000;
const SECRET_WORDS: &[&str] = &[
    "KEY",
    "KEYS",
    "DBPASS",
    "PASS",
    "PWD",
    "PAT",
    "AUTH",
    "AUTHORIZATION",
    "DSN",
    "COOKIE",
    "JWT",
    "WEBHOOK",
];
const SECRET_ENDINGS: &[&str] = &[
    "TOKEN",
    "CONNECTIONSTRING",
    "SECRET",
    "SECRETS",
    "PASSWORD",
    "PASSWD",
    "PASSPHRASE",
    "CREDENTIAL",
    "CREDENTIALS",
    "APIKEY",
    "APIKEYS",
    "ACCESSKEY",
    "SECRETKEY",
    "PRIVATEKEY",
];
/// `AUTH_URL` or `KEY_FILE` says where a secret is, and is itself none.
const POINTER_ENDINGS: &[&str] = &["_URL", "_URI", "_FILE", "_PATH", "_DIR", "_HOST", "_NAME"];

fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    // corepack's keys are public ones.
    if name == "PWD" || name == "COREPACK_INTEGRITY_KEYS" || name.starts_with("GIT_CONFIG_KEY_") {
        return false;
    }
    // MAX_TOKENS is a number, and SLACK_TOKENS a list.
    let name = name.replace("CONNECTION_STRING", "CONNECTIONSTRING");
    let name = name.replace("CUSTOM_HEADERS", "SECRETS");
    let name = if name.contains("MAX") { name } else { name.replace("TOKENS", "TOKEN") };
    name.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| {
        SECRET_WORDS.contains(&word) || SECRET_ENDINGS.iter().any(|end| word.ends_with(end))
    })
}

/// The password in `scheme://user:password@host`, or the token in `Authorization: Basic token`.
fn embedded_credential(value: &str) -> Option<&str> {
    if crate::text::head(value, 14).eq_ignore_ascii_case("authorization:") {
        return value.split_whitespace().last();
    }
    let (user, _host) = value.split_once("://")?.1.rsplit_once('@')?;
    match user.split_once(':') {
        // A port and a path, and no password.
        Some((name, rest))
            if name.contains('/')
                || rest.split_once('/').is_some_and(|(port, _)| port.parse::<u16>().is_ok()) =>
        {
            None
        }
        Some((_, password)) => Some(password),
        None => Some(user).filter(|token| token.len() >= 20 && !token.contains('/')),
    }
}

/// `CACHE_KEY` or `AUTH_MODE` with words for a value names something, and is no secret to mask.
fn is_label(name: &str, value: &str) -> bool {
    const LABELLING: &[&str] = &[
        "CACHE",
        "PROJECT",
        "MODE",
        "METHOD",
        "TYPE",
        "PROVIDER",
        "PARTITION",
        "SORT",
        "PREFIX",
        "USER",
        "USERNAME",
    ];
    let is_password = ["SECRET", "PASS"].iter().any(|word| name.contains(word));
    !is_password && name.split('_').any(|word| LABELLING.contains(&word)) && is_in_words(value)
}

/// Such as `billing-service` or `deploy-01`, unlike a generated key.
pub(crate) fn is_in_words(value: &str) -> bool {
    let is_word = |word: &str| {
        word.chars().all(char::is_alphabetic) || (word.len() <= 4 && word.parse::<u16>().is_ok())
    };
    value.split(['-', '_', '.', ':', '/']).all(is_word)
}

/// Whether a variable or header looks as if it holds a secret.
pub(crate) fn is_secret(name: &str, value: &str) -> bool {
    is_secret_name(name) || embedded_credential(value).is_some()
}

/// `text` without the user and the password of each URL in it.
pub(crate) fn without_logins(text: &str) -> String {
    static LOGIN: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
        regex::Regex::new(r"://[^/\s]*@").expect("the pattern is valid")
    });
    LOGIN.replace_all(text, "://").into_owned()
}

/// A value so short or common that masking it would damage unrelated text.
fn is_ordinary(value: &str) -> bool {
    let all = |test: fn(&u8) -> bool| value.as_bytes().iter().all(test);
    value.len() < 8
        || (value.len() < 12 && all(|byte| !byte.is_ascii_digit()))
        || (value.len() < 20 && (all(u8::is_ascii_alphabetic) || all(u8::is_ascii_digit)))
        || (value.starts_with('/') && std::path::Path::new(value).exists())
}

/// The secret values that a run knows, each with the mask that stands for it. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Secrets(Arc<RwLock<Option<Arc<Known>>>>);

struct Known {
    values: Vec<String>,
    masks: Vec<String>,
    finder: AhoCorasick,
}

impl Secrets {
    /// `keys` are secret whatever their name; of `variables`, those that look secret are.
    pub(crate) fn new<'a>(
        keys: impl IntoIterator<Item = (&'a str, &'a str)>,
        variables: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Self {
        let looks_secret = variables.into_iter().filter_map(|(name, value)| {
            let spelled = name.to_uppercase().replace('-', "_");
            let points = POINTER_ENDINGS.iter().any(|end| spelled.ends_with(end));
            let whole = is_secret_name(name)
                && !is_label(name, value)
                && (!points || name.contains("WEBHOOK"));
            let secret = embedded_credential(value).or(whole.then_some(value))?.trim();
            Some((name, secret.strip_prefix("Bearer ").unwrap_or(secret)))
        });
        let mut values = Vec::<String>::new();
        let mut masks = Vec::new();
        // Read and Grep put something before each line, so a private key is masked line by line.
        let lines = keys.into_iter().chain(looks_secret).flat_map(|(name, value)| {
            let telling = move |line: &&str| {
                *line == value || (line.len() >= 20 && !line.starts_with("-----"))
            };
            value.lines().map(str::trim).filter(telling).map(move |line| (name, line))
        });
        for (name, value) in lines {
            if is_ordinary(value) || values.iter().any(|known| known == value) {
                continue;
            }
            let mask = format!("[masked:{name}]");
            let taken = masks.contains(&mask);
            masks.push(if taken { format!("[masked:{name}.{}]", masks.len()) } else { mask });
            values.push(value.to_owned());
        }
        Self::of_known(values, masks)
    }

    /// Those of both.
    pub(crate) fn and(&self, other: &Self) -> Self {
        let mut values = Vec::new();
        let mut masks = Vec::new();
        for known in self.known().into_iter().chain(other.known()) {
            for (value, mask) in known.values.iter().zip(&known.masks) {
                if !values.contains(value) {
                    values.push(value.clone());
                    masks.push(mask.clone());
                }
            }
        }
        Self::of_known(values, masks)
    }

    fn of_known(values: Vec<String>, masks: Vec<String>) -> Self {
        if values.is_empty() {
            return Self::default();
        }
        let finder = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&values);
        let finder = finder.expect("the secrets are far smaller than the finder's limit of 2 GiB");
        Self(Arc::new(RwLock::new(Some(Arc::new(Known { values, masks, finder })))))
    }

    fn known(&self) -> Option<Arc<Known>> {
        self.0.read().clone()
    }

    /// Adds a secret that was got while the run goes on, such as a token that expires.
    pub(crate) fn learn(&self, name: &str, value: &str) {
        let count = self.known().map_or(0, |known| known.values.len());
        if count < MAX_LEARNED && !self.found_in(value) {
            let both = self.and(&Self::new([(format!("{name}.{count}").as_str(), value)], []));
            *self.0.write() = both.known();
        }
    }

    pub(crate) fn found_in(&self, text: &str) -> bool {
        self.known().is_some_and(|known| known.finder.is_match(text))
    }

    pub(crate) fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.known() {
            Some(known) if known.finder.is_match(text) => {
                Cow::Owned(known.finder.replace_all(text, &known.masks))
            }
            _ => Cow::Borrowed(text),
        }
    }

    /// `item` with every string and every map's key in it masked.
    pub(crate) fn mask_all<T: Serialize + DeserializeOwned>(&self, item: T) -> T {
        if self.known().is_none() {
            return item;
        }
        rewrite_data(item, &|text| self.found_in(text).then(|| self.mask(text).into_owned()))
    }

    /// `item` with the real value in place of every mask that is known.
    pub(crate) fn unmask_all<T: Serialize + DeserializeOwned>(&self, item: T) -> T {
        rewrite_data(item, &|text| {
            let masks = self.masks_in(text);
            if masks.is_empty() {
                return None;
            }
            Some(
                masks.iter().fold(text.to_owned(), |text, (mask, value)| text.replace(mask, value)),
            )
        })
    }

    /// Each mask in `text`, with the value that it stands for.
    pub(crate) fn masks_in(&self, text: &str) -> Vec<(String, String)> {
        let Some(known) = self.known() else { return Vec::new() };
        let pairs = known.masks.iter().zip(&known.values).filter(|(mask, _)| text.contains(*mask));
        pairs.map(|(mask, value)| (mask.clone(), value.clone())).collect()
    }
}

/// Masks a stream, in which a secret may be split between pieces.
pub(crate) struct StreamMask {
    secrets: Secrets,
    held: Vec<u8>,
}

impl StreamMask {
    pub(crate) fn new(secrets: &Secrets) -> Self {
        Self { secrets: secrets.clone(), held: Vec::new() }
    }

    /// The masked text that is ready. What may be the start of a secret is held back.
    pub(crate) fn push<'a>(&mut self, piece: &'a [u8]) -> Cow<'a, [u8]> {
        let Some(known) = self.secrets.known() else { return Cow::Borrowed(piece) };
        self.held.extend_from_slice(piece);
        let text = &self.held;
        let begins_secret = |rest: &[u8]| {
            let longer = known.values.iter().filter(|value| value.len() > rest.len());
            longer.map(String::as_bytes).any(|value| value.starts_with(rest))
        };
        let window = text.len().saturating_sub(known.finder.max_pattern_len());
        let open_from =
            |from: usize| (window.max(from)..text.len()).find(|at| begins_secret(&text[*at..]));
        let mut ready = open_from(0).unwrap_or(text.len());
        for found in known.finder.find_iter(text) {
            if found.start() < ready && ready < found.end() {
                ready = open_from(found.end()).unwrap_or(text.len());
            }
        }
        let masked = known.finder.replace_all_bytes(&text[..ready], &known.masks);
        self.held.drain(..ready);
        Cow::Owned(masked)
    }

    /// What was still held back.
    pub(crate) fn finish(&mut self) -> Vec<u8> {
        let held = std::mem::take(&mut self.held);
        match self.secrets.known() {
            Some(known) => known.finder.replace_all_bytes(&held, &known.masks),
            None => held,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn what_is_withheld_and_what_is_masked() {
        for (name, value, withheld, masked) in [
            ("GITHUB_TOKEN", "ghp_0123456789abcdef", true, "[masked:GITHUB_TOKEN]"),
            ("PGPASSWORD", "postgres", true, "postgres"),
            ("API_KEY", "test", true, "test"),
            ("DB", "pg://me:s3cr3tpass@db/x", true, "pg://me:[masked:DB]@db/x"),
            ("AUTH_URL", "https://login.example.com", true, "https://login.example.com"),
            ("SONAR_PROJECT_KEY", "my-project-2024", true, "my-project-2024"),
            (
                "REPO",
                "https://ghp_0123456789abcdefghij@example.com/x",
                true,
                "https://[masked:REPO]@example.com/x",
            ),
            ("CACHE", "redis://:abc/def12345@h", true, "redis://:[masked:CACHE]@h"),
            ("REGISTRY", "http://h:8080/@scope/x", false, "http://h:8080/@scope/x"),
            ("SLACK_TOKENS", "xoxb-1234567890", true, "[masked:SLACK_TOKENS]"),
            ("LLM_MAX_TOKENS", "4096", false, "4096"),
            ("KEYBOARD", "us-international-1", false, "us-international-1"),
            ("GIT_AUTHOR_NAME", "Somebody 1234", false, "Somebody 1234"),
            ("TOKENIZERS_PARALLELISM", "false", false, "false"),
        ] {
            assert_eq!(is_secret(name, value), withheld, "{name}");
            assert_eq!(Secrets::new([], [(name, value)]).mask(value), masked);
        }
    }

    proptest! {
        #![proptest_config(crate::text::tests::seeded())]

        #[test]
        fn a_stream_is_masked_like_the_whole(text in "(ab12ab12|ab12|cd34|a| ){0,20}", size in 1..12usize) {
            let secrets = Secrets::new([("A", "ab12ab12"), ("B", "ab12ab12cd34")], []);
            let mut stream = StreamMask::new(&secrets);
            let mut masked = Vec::new();
            for piece in text.as_bytes().chunks(size) {
                masked.extend_from_slice(&stream.push(piece));
            }
            masked.extend(stream.finish());
            prop_assert_eq!(String::from_utf8(masked).unwrap(), secrets.mask(&text));
        }
    }
}
