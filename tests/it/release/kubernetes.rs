//! The `AgenticSession` resource, and the chart's values.

use serde_json::Value;

use super::facts::{Facts, Writer};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/helm/reckon");

fn chart_file(name: &str) -> String {
    std::fs::read_to_string(format!("{CHART}/{name}")).unwrap()
}

#[test]
fn every_value_of_the_chart_keeps_its_type() {
    let schema: Value = serde_json::from_str(&chart_file("values.schema.json")).unwrap();
    let mut facts = Facts::default();
    facts.add_schema("values", &schema, &schema, Writer::User);
    facts.assert_keeps("chart-values.txt");
}

#[cfg(feature = "kubernetes")]
#[test]
fn the_resource_keeps_its_names_and_fields() {
    use super::facts::as_list;
    use crate::support::tasks::text;
    use crate::support::{CommandExt, Project};

    let printed = Project::plain().reckon(&["operator", "crd"]).finish();
    assert!(
        printed.exits(0).stdout == chart_file("crds/agenticsessions.yaml"),
        "write the output of `reckon operator crd` to the chart's crds/agenticsessions.yaml"
    );
    let definition: Value = serde_saphyr::from_str(&printed.stdout).unwrap();
    let spec = &definition["spec"];

    let mut facts = Facts::default();
    facts.add("group", &spec["group"]);
    facts.add("scope", &spec["scope"]);
    for (kind, names) in spec["names"].as_object().unwrap() {
        for name in as_list(names) {
            facts.add(&format!("names.{kind}"), name);
        }
    }
    for version in as_list(&spec["versions"]) {
        let name = text(&version["name"]);
        facts.add(&format!("{name} served"), &version["served"]);
        for subresource in version["subresources"].as_object().unwrap().keys() {
            facts.add(&format!("{name} subresource"), subresource);
        }
        for column in as_list(&version["additionalPrinterColumns"]) {
            facts.add(&format!("{name} column {}", column["name"]), &column["jsonPath"]);
        }
        let schema = &version["schema"]["openAPIV3Schema"];
        for (part, writer) in [("spec", Writer::User), ("status", Writer::Reckon)] {
            let path = format!("{name} {part}");
            facts.add_schema(&path, &schema["properties"][part], schema, writer);
        }
    }
    facts.assert_keeps("crd.txt");
}
