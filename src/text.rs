//! Decoding, cutting and comparing text. Knows nothing of the rest of the program.

use std::borrow::Cow;
use std::fmt::Write as _;

use encoding_rs::{Encoding, WINDOWS_1252};
use itertools::Itertools;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use sha2::{Digest, Sha256};

/// The start of `text`, at most `max` bytes long.
pub(crate) fn head(text: &str, max: usize) -> &str {
    &text[..text.floor_char_boundary(max)]
}

/// The end of `text`, at most `max` bytes long.
pub(crate) fn tail(text: &str, max: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(max))..]
}

/// Where `word` starts in `text`, other than beside a character that `goes_on` with it.
pub(crate) fn word_starts<'a>(
    text: &'a str,
    word: &'a str,
    goes_on: fn(char) -> bool,
) -> impl Iterator<Item = usize> + 'a {
    let starts = text.match_indices(word).map(|(start, _)| start);
    starts.filter(move |start| {
        !text[..*start].ends_with(goes_on) && !text[start + word.len()..].starts_with(goes_on)
    })
}

/// `text` in at most `max` bytes, with a visible cut in the middle if it is longer.
pub(crate) fn abridge(text: &str, max: usize) -> Cow<'_, str> {
    const CUT: &str = " […] ";
    if text.len() <= max {
        return Cow::Borrowed(text);
    }
    match max.checked_sub(CUT.len()) {
        Some(room) => Cow::Owned([head(text, room / 2), CUT, tail(text, room / 2)].concat()),
        None => Cow::Borrowed(head(text, max)),
    }
}

/// Reads bytes as UTF-8, and whatever is not UTF-8 as Windows-1252 (a superset of Latin-1).
pub(crate) fn lenient(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes) {
        return Cow::Borrowed(text);
    }
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.push_str(&WINDOWS_1252.decode_without_bom_handling(chunk.invalid()).0);
    }
    Cow::Owned(text)
}

/// [`lenient`] for a piece of something longer: half a character at either edge is dropped.
pub(crate) fn lenient_piece(bytes: &[u8]) -> Cow<'_, str> {
    let start = bytes.iter().take(3).take_while(|byte| *byte & 0xC0 == 0x80).count();
    let bytes = &bytes[start..];
    let torn = bytes.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
    lenient(&bytes[..bytes.len() - torn])
}

/// Decodes a whole file that a person saved. A BOM decides the encoding, and is removed.
pub(crate) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    match Encoding::for_bom(bytes) {
        Some((encoding, bom)) => encoding.decode_without_bom_handling(&bytes[bom..]).0,
        None => lenient(bytes),
    }
}

/// A prompt or notes, with Unix line ends.
pub(crate) fn from_person(bytes: &[u8]) -> Result<String, &'static str> {
    let text = decode(bytes).replace("\r\n", "\n").replace('\r', "\n");
    if text.contains('\0') {
        return Err("it is binary, or UTF-16 with no BOM; save it as UTF-8");
    }
    Ok(text.trim_end().to_owned())
}

/// The candidates that `name` may be a misspelling of, best first.
pub(crate) fn near<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let name = head(name, 200).to_lowercase();
    let mut scored: Vec<_> = candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&name, &candidate.to_lowercase()), candidate))
        .filter(|(score, _)| *score > 0.75)
        .collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    scored.into_iter().map(|(_, candidate)| candidate).collect()
}

/// Ends a message about the unknown `name` with the likely one, or else with all of them.
pub(crate) fn suggest(name: &str, candidates: &[&str]) -> String {
    match near(name, candidates.iter().copied()).first() {
        Some(best) => format!("did you mean `{best}`?"),
        None => format!("use one of: {}", candidates.join(", ")),
    }
}

/// Whether `text` matches `pattern`, in which only `*` is special.
pub(crate) fn wildcard(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == text };
    let Some(mut text) = text.strip_prefix(first) else { return false };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    for piece in middle.split('*') {
        match text.split_once(piece) {
            Some((_, after)) => text = after,
            None => return false,
        }
    }
    text.ends_with(last)
}

/// What stands inside a Markdown code block, if `text` is one; else `text`.
pub(crate) fn unfenced(text: &str) -> &str {
    let text = text.trim();
    let inside =
        text.strip_prefix("```").and_then(|text| text.strip_suffix("```")?.split_once('\n'));
    inside.map_or(text, |(_language, code)| code)
}

/// `item` with each string replaced for which `change` has another, or as it is if its type refuses
/// the result. That is unsafe for secrets, which `Secrets::mask_all` masks.
pub(crate) fn rewrite_strings<T: Serialize + DeserializeOwned>(
    item: T,
    change: &dyn Fn(&str) -> Option<String>,
) -> T {
    fn visit(tree: &mut Value, change: &dyn Fn(&str) -> Option<String>) -> bool {
        let any = |changed, item| visit(item, change) | changed;
        match tree {
            Value::String(text) => change(text).map(|changed| *text = changed).is_some(),
            Value::Array(items) => items.iter_mut().fold(false, any),
            Value::Object(fields) => fields.values_mut().fold(false, any),
            _ => false,
        }
    }
    let Ok(mut tree) = serde_json::to_value(&item) else { return item };
    if visit(&mut tree, change) { serde_json::from_value(tree).unwrap_or(item) } else { item }
}

/// "1 file", "2 files".
pub(crate) fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

/// Such as "`a`, `b` and 3 more".
pub(crate) fn listed(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    const MAX_SHOWN: usize = 5;
    let quoted = names.into_iter().map(|name| format!("`{}`", abridge(name.as_ref(), 200)));
    let names: Vec<_> = quoted.unique().collect();
    let shown = names.iter().take(MAX_SHOWN).join(", ");
    match names.len().saturating_sub(MAX_SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// The SHA-256 of `bytes`, in hexadecimal.
pub(crate) fn digest(bytes: impl AsRef<[u8]>) -> String {
    hex(&Sha256::digest(bytes))
}

/// `text` as code in a line of Markdown, whatever it holds.
pub(crate) fn code_span(text: &str) -> String {
    let fence = backticks_around(text, 1);
    let space = if fence.len() > 1 { " " } else { "" };
    format!("{fence}{space}{}{space}{fence}", text.replace('\n', " "))
}

/// `text` as a block of code in Markdown, whatever it holds.
pub(crate) fn code_block(language: &str, text: &str) -> String {
    let fence = backticks_around(text, 3);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end_matches('\n'))
}

fn backticks_around(text: &str, least: usize) -> String {
    let longest = text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut hex, byte| {
        let _ = write!(hex, "{byte:02x}");
        hex
    })
}

#[cfg(test)]
pub(crate) mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// The same cases on every run.
    pub(crate) fn seeded() -> ProptestConfig {
        ProptestConfig {
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..ProptestConfig::with_cases(300)
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_cut_never_splits_a_character(text in "[aé€😀\n]{0,60}", from in 0..200usize, max in 0..200usize) {
            prop_assert!(abridge(&text, max).len() <= max);
            prop_assert!(text.starts_with(head(&text, max)) && text.ends_with(tail(&text, max)));
            let from = from.min(text.len());
            let piece = &text.as_bytes()[from..(from + max).min(text.len())];
            let shown = lenient_piece(piece);
            prop_assert!(text.contains(shown.as_ref()) && shown.len() + 6 >= piece.len());
        }
    }

    #[test]
    fn wildcards() {
        for (pattern, text, expected) in [
            ("*", "", true),
            ("mcp__*", "mcp__a__b", true),
            ("mcp__*__get*", "mcp__a__get_b", true),
            ("mcp__*__get", "mcp__a__get_b", false),
            ("a*a", "a", false),
            ("Read", "Reader", false),
        ] {
            assert_eq!(wildcard(pattern, text), expected, "{pattern} {text}");
        }
    }
}
