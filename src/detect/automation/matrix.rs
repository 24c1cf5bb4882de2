//! The jobs of a workflow's matrix that an ordinary checkout on Linux can run.

use itertools::Itertools;
use serde_json::{Map, Value};

use crate::detect::reading::items;

const MAX_ROWS: usize = 32;
/// Such a condition, or such a toolchain, is not that of an ordinary checkout.
const UNUSUAL: &[&str] =
    &["nightly", "beta", "miri", "windows", "macos", "refs/tags", "labels", "failure()"];
/// These come first, for a language that takes only one command.
const PREFERRED: &[&str] = &["stable", "--all-features", "full", "all", "default"];

type Row = Map<String, Value>;

pub(super) fn is_unusual(text: &str) -> bool {
    let text = text.to_lowercase();
    UNUSUAL.iter().any(|word| text.contains(word))
}

/// The values of each job. If there are too many jobs, one without any, as a part of them could
/// pass for the whole.
pub(super) fn rows(matrix: &Value) -> Vec<Row> {
    let mut rows = vec![Row::new()];
    for (name, axis) in matrix.as_object().into_iter().flatten() {
        let choices = choices(axis);
        if name == "include" || name == "exclude" || choices.is_empty() {
            continue;
        }
        if rows.len() * choices.len() > MAX_ROWS {
            return vec![Row::new()];
        }
        let with_choice = |(row, choice): (&Row, &Value)| {
            row.clone().into_iter().chain([(name.clone(), choice.clone())]).collect()
        };
        rows = rows.iter().cartesian_product(choices).map(with_choice).collect();
    }
    let entries = |key| items(&matrix[key]).filter_map(Value::as_object);
    let covers = |entry: &Row, row: &Row| entry.iter().all(|(key, it)| row.get(key) == Some(it));
    rows.retain(|row| !row.is_empty() && !entries("exclude").any(|entry| covers(entry, row)));

    let combinations = rows.clone();
    for entry in entries("include") {
        let fits =
            |row: &Row| entry.iter().all(|(key, it)| row.get(key).is_none_or(|own| own == it));
        let places = combinations.iter().positions(fits).collect_vec();
        for place in &places {
            rows[*place].extend(entry.clone());
        }
        if places.is_empty() && !entry.values().any(|value| is_unusual(&value.to_string())) {
            rows.push(entry.clone());
        }
    }
    if rows.is_empty() || rows.len() > MAX_ROWS {
        return vec![Row::new()];
    }
    for row in &mut rows {
        // What only other jobs are given is empty in this one.
        for key in entries("include").flat_map(Map::keys) {
            row.entry(key).or_insert("".into());
        }
        // CI tries many versions, and none of them need be the one that works here.
        row.retain(|_, value| !is_version(value));
    }
    rows
}

fn is_version(value: &Value) -> bool {
    value.to_string().trim_start_matches('"').starts_with(char::is_numeric)
}

/// The ordinary values of one list. Of its versions, only the last.
fn choices(axis: &Value) -> Vec<&Value> {
    let ordinary = items(axis).filter(|value| !is_unusual(&value.to_string()));
    let (versions, mut chosen): (Vec<_>, Vec<_>) = ordinary.partition(|value| is_version(value));
    chosen.extend(versions.last());
    chosen.sort_by_key(|value| PREFERRED.iter().position(|it| value == it).unwrap_or(usize::MAX));
    if chosen.is_empty() { items(axis).take(1).collect() } else { chosen }
}
