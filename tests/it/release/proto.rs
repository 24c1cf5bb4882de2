//! The messages and calls between a server and its workers.

use regex::Regex;

use super::facts::Facts;

#[test]
fn every_field_keeps_its_number_and_type() {
    let source = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/proto/worker.proto"));
    let source = Regex::new("//.*").unwrap().replace_all(source, "");

    let mut facts = Facts::default();
    // The blocks that are open, such as `message Report` and `oneof content`.
    let mut blocks = vec!["proto".to_owned()];
    for piece in source.split_inclusive([';', '{', '}']) {
        let words: Vec<_> = piece.split_whitespace().collect();
        let piece = words.join(" ");
        if let Some(heading) = piece.strip_suffix('{') {
            facts.add(&blocks.join(" > "), heading.trim());
            blocks.push(heading.trim().to_owned());
        } else if let Some(statement) = piece.strip_suffix(';') {
            facts.add(&blocks.join(" > "), statement);
        } else if piece == "}" {
            blocks.pop();
        }
    }
    facts.assert_keeps("proto.txt");
}
