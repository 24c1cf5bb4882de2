//! Tells the model what stands in a file where it expected other text.

use std::collections::HashMap;

use crate::text;

const MAX_LINES_SEARCHED: usize = 200_000;
const MAX_LINES_SHOWN: usize = 30;

fn squeeze(line: &str) -> String {
    text::head(line, 2000).split_whitespace().collect()
}

/// The lines of `file` that are most like `wanted`, numbered as Read shows them.
pub(crate) fn near_miss(file: &str, wanted: &str) -> Option<String> {
    let lines: Vec<&str> = file.lines().take(MAX_LINES_SEARCHED).collect();
    let squeezed: Vec<_> = lines.iter().map(|line| squeeze(line)).collect();
    let wanted: Vec<_> = wanted.trim_matches(['\r', '\n']).lines().take(500).map(squeeze).collect();
    let start = by_equal_lines(&squeezed, &wanted).or_else(|| by_likeness(&squeezed, &wanted))?;
    let end = lines.len().min(start + wanted.len());
    let mut message = if squeezed[start..end].concat().contains(&wanted.concat()) {
        "This text differs only in whitespace (mind tabs against spaces):".to_owned()
    } else {
        "The nearest text is:".to_owned()
    };
    for (index, line) in lines.iter().enumerate().take(end).skip(start).take(MAX_LINES_SHOWN) {
        message += &format!("\n{}→{}", index + 1, text::abridge(line, 400));
    }
    Some(message)
}

/// Each line that both have votes for where the wanted text would start, by its length.
fn by_equal_lines(file: &[String], wanted: &[String]) -> Option<usize> {
    let offsets: HashMap<&str, usize> =
        wanted.iter().enumerate().map(|(at, line)| (line.as_str(), at)).collect();
    let mut votes: HashMap<usize, usize> = HashMap::new();
    for (index, line) in file.iter().enumerate().filter(|(_, line)| line.len() > 2) {
        if let Some(offset) = offsets.get(line.as_str()) {
            *votes.entry(index.saturating_sub(*offset)).or_default() += line.len();
        }
    }
    votes
        .into_iter()
        .max_by_key(|(start, votes)| (*votes, std::cmp::Reverse(*start)))
        .map(|(start, _)| start)
}

fn by_likeness(file: &[String], wanted: &[String]) -> Option<usize> {
    let (offset, longest) = wanted.iter().enumerate().max_by_key(|(_, line)| line.len())?;
    let likeness = |line: &String| {
        if line.contains(longest) { 1.0 } else { strsim::sorensen_dice(line, longest) }
    };
    let scores = file.iter().map(likeness).enumerate().rev();
    let (index, _) = scores.filter(|(_, score)| *score > 0.3).max_by(|a, b| a.1.total_cmp(&b.1))?;
    Some(index.saturating_sub(offset))
}
