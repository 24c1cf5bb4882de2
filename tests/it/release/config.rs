//! The keys of a config file, and their types.

use super::facts::{Facts, Writer};
use crate::support::{CommandExt, Project};

#[test]
fn every_key_keeps_its_type() {
    let schema = Project::plain().reckon(&["config", "schema"]).finish().exits(0).json();
    let mut facts = Facts::default();
    facts.add_schema("config", &schema, &schema, Writer::User);
    facts.assert_keeps("config.txt");
}
