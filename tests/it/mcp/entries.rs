//! Entries and files that were written for other programs.

use serde_json::json;

use crate::support::mcp::{project_with, server};
use crate::support::{CommandExt, Project, assert_has, assert_lacks, call, fixture};

#[test]
fn a_leading_tilde_is_the_home_folder() {
    let project = project_with(json!({
        "args": { "command": "bash", "args": ["~/my/server.sh"], "env": { "DATA": "~/data", "RANGE": "~1.2" } },
        "command": { "command": "~/my/run it" },
        "line": { "command": "bash ~/my/server.sh" },
        "far": { "command": "~/my/ssh", "args": ["~/theirs"] },
    }));
    project.write("../home/my/server.sh", std::fs::read(fixture("mcp_server.sh")).unwrap());
    project.write("../home/my/run it", "#!/bin/sh\nexec bash ~/my/server.sh\n");
    project.write("../home/my/ssh", "#!/bin/sh\nGIVEN=$1 exec bash ~/my/server.sh\n");
    project.sh("chmod +x ../home/my/*");
    let calls = ["args", "command", "line", "far"]
        .map(|name| call(&format!("mcp__{name}__env"), json!({})));
    let outputs = project.calls(&calls).finish().outputs();
    outputs.iter().for_each(|output| assert_has(output, "PATH="));
    assert_has(&outputs[0], &format!("DATA={}/home/data ", project.root.display()));
    assert_has(&outputs[0], "RANGE=~1.2 ");
    assert_has(&outputs[3], "GIVEN=~/theirs ");
}

#[test]
fn a_plugins_file_has_its_servers_at_the_top_and_needs_trust_like_any_other() {
    let project = Project::git(&[]);
    project.write("server.sh", std::fs::read(fixture("mcp_server.sh")).unwrap());
    let entry = json!({ "command": "bash", "args": ["${CLAUDE_PLUGIN_ROOT}/server.sh"], "env": { "LOG": "log" } });
    project.write_json(
        ".mcp.json",
        json!({ "$schema": "x", "about": { "name": "p" }, "top": entry, "odd": { "command": [] } }),
    );
    let calls = [call("mcp__top__echo", json!({}))];
    assert_has(project.calls(&calls).finish().warnings(), "is not trusted");
    assert!(!project.has("log"));
    for flags in [&["--trust"][..], &["--no-project-config", "--mcp-config", ".mcp.json"]] {
        let run = project.calls(&calls).args(flags).finish();
        assert_has(&run.outputs()[0], "tools/call");
        assert_has(run.warnings(), "`odd`, which has a faulty entry");
        assert_lacks(run.warnings(), "about");
    }
}

#[test]
fn a_projects_file_that_gives_no_server_says_so() {
    let project = Project::git(&[]);
    let stray = server(json!({ "LOG": "log" }));
    for (file, expected) in [
        (json!({ "mcpServer": { "a": stray } }), "has no `mcpServers`"),
        (json!({ "mcpServers": {}, "a": stray }), "has `a` outside its list of servers"),
    ] {
        project.write_json(".mcp.json", file);
        assert_has(project.calls(&[]).arg("--trust").finish().warnings(), expected);
    }
    assert!(!project.has("log"));
    project.write_json(".mcp.json", json!({ "mcpServers": {} }));
    assert_eq!(project.calls(&[]).finish().warnings(), "");
}
