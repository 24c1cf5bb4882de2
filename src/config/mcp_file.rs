//! The files in which other tools list MCP servers. Knows nothing of trust or of layers.

use std::collections::BTreeMap;
use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use super::schema::mcp::McpServer;
use super::schema::settings::Settings;
use crate::environment::Environment;
use crate::text;

type Servers = BTreeMap<String, McpServer>;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct McpFile {
    mcp_servers: Option<Servers>,
    /// VS Code's name for the same.
    servers: Option<Servers>,
    /// Its place in VS Code's settings.
    mcp: EditorSettings,
    /// Where Claude Code's plugins put them.
    #[serde(flatten)]
    top_level: Servers,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct EditorSettings {
    servers: Option<Servers>,
}

impl McpFile {
    /// Whether the file has a place for servers, even an empty one.
    pub(super) fn is_about_servers(&self) -> bool {
        self.has_list() || !self.top_level.is_empty()
    }

    fn has_list(&self) -> bool {
        self.mcp_servers.is_some() || self.servers.is_some() || self.mcp.servers.is_some()
    }

    /// `path` is the file's, for a warning.
    pub(super) fn into_settings(self, path: &Path, warnings: &mut Vec<String>) -> Settings {
        if !self.has_list() {
            return Settings { mcp_servers: self.top_level, ..Settings::default() };
        }
        // Beside a list, an entry with a `command` may be any other setting of that tool.
        if !self.top_level.is_empty() {
            warnings.push(format!(
                "{} has {} outside its list of servers, where no server is started",
                path.display(),
                text::listed(self.top_level.keys())
            ));
        }
        let lists = [self.servers, self.mcp.servers, self.mcp_servers];
        Settings {
            mcp_servers: lists.into_iter().flatten().flatten().collect(),
            ..Settings::default()
        }
    }
}

/// A plugin's servers name the folder of their file by a variable that Claude Code sets.
pub(super) fn fill_in_plugin_root(settings: &mut Settings, file: &Path, env: &Environment) {
    const VARIABLE: &str = "CLAUDE_PLUGIN_ROOT";
    let Some(folder) = file.parent() else { return };
    if env.get(VARIABLE).is_some() {
        return;
    }
    let reference = format!("${{{VARIABLE}}}");
    let fill_in = |text: &str| Some(text.replace(&reference, &folder.to_string_lossy()));
    settings.mcp_servers =
        text::rewrite_strings(std::mem::take(&mut settings.mcp_servers), &fill_in);
}
