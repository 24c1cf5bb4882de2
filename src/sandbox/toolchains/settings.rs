//! Carries the user's settings to a run's toolchains, without the secrets among them.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::pnpm::Stores;
use super::seed::Seed;
use super::{Content, Entry, Plan};
use crate::environment::without_logins;
use crate::{files, text};

/// A setting of npm's whose key has one of these words is left out.
const SECRET_WORDS: &[&str] =
    &["auth", "token", "password", "secret", "username", "email", "key", "otp"];
/// These would lead back to folders that commands cannot write.
const PLACES: &[&str] = &["cache", "store-dir", "cache-dir", "state-dir"];

const MAX_PARTS: usize = 200;

impl Plan<'_> {
    pub(super) fn carry_settings(&mut self) {
        let users = self.users.folder("XDG_CONFIG_HOME", ".config").unwrap_or_default();
        // It lasts for one run, so that no setting is planted for the next.
        let own = self.site.temp.join(".config");
        let moves = !self.site.is_for_vendor && !self.site.may_write(&users);
        let pnpm = read(&users.join("pnpm/rc"));
        let npmrc = self.users.home().map(|home| read(&home.join(".npmrc"))).unwrap_or_default();
        let store = self.pnpm_store(&format!("{pnpm}\n{npmrc}"));
        self.env.set("pnpm_config_store_dir", &store);
        if moves {
            self.env.set("XDG_CONFIG_HOME", &own);
            // npm complains of pnpm's settings, wherever else they stand.
            let pnpm = format!("{pnpm}\nstore-dir={}\n", store.display());
            self.write(&own.join("pnpm/rc"), pnpm);
            self.homes.seeds.push(Seed::all_but(users.join("pnpm"), own.join("pnpm"), &[]));
            self.homes.seeds.push(Seed::all_but(users, own.clone(), &[]));
        } else if self.site.workspace.join("pnpm-lock.yaml").exists() {
            self.set("npm_config_store_dir", &store);
        }
        self.carry_npmrc(&npmrc, &own);

        if !self.site.may_write(Path::new("/tmp")) {
            // Java ignores TMPDIR.
            let option =
                format!("-Djava.io.tmpdir=\"{}\" -XX:-UsePerfData", self.site.temp.display());
            self.add_option("JAVA_TOOL_OPTIONS", &option);
        }
        if self.site.has_host_list {
            // Or npm would wait for more than a minute after a refusal.
            self.set("npm_config_fetch_retry_mintimeout", "500");
            self.set("npm_config_fetch_retry_maxtimeout", "2000");
        }
        if !self.site.has_network {
            // Or these would try again and again, for minutes.
            for variable in
                ["npm_config_fetch_retries", "PIP_RETRIES", "UV_HTTP_RETRIES", "CARGO_NET_RETRY"]
            {
                self.set(variable, "0");
            }
        }
    }

    /// The user's own, if commands may write that.
    fn pnpm_store(&mut self, settings: &str) -> PathBuf {
        let configured = settings.lines().filter_map(|line| line.split_once('='));
        let configured = configured.rev().find(|(key, _)| key.trim() == "store-dir");
        let data = self.users.folder("XDG_DATA_HOME", ".local/share").unwrap_or_default();
        let users = match configured {
            Some((_, path)) => self.users.locate(self.site.workspace, Path::new(path.trim())),
            None => self.users.path("PNPM_HOME").unwrap_or(data.join("pnpm")).join("store"),
        };
        if self.site.may_write(&users) {
            return users;
        }
        let own = self.tools.join("pnpm-store");
        // Where git does not ignore pnpm's note, a change to it would be committed as work.
        if !self.site.is_throwaway {
            self.homes.pnpm = Some(Stores { own: own.clone(), users });
        }
        own
    }

    /// bun looks for it in `config`, the XDG folder.
    fn carry_npmrc(&mut self, npmrc: &str, config: &Path) {
        let Some(users) = self.users.home().map(|home| home.join(".npmrc")) else { return };
        let Ok(real) = users.canonicalize() else { return };
        let copy = config.join(".npmrc");
        if !self.site.hidden.contains(&real) {
            self.homes.settings.push(Entry { path: copy, content: Content::Link(real) });
            return;
        }
        self.write(&copy, without_secrets(npmrc));
        if self.may_use_yarn() {
            let hook = self.base.join("yarn.cjs");
            self.homes.fixed.push(Entry {
                path: hook.clone(),
                content: Content::Script(include_str!("yarn.cjs").to_owned()),
            });
            self.add_option("NODE_OPTIONS", &format!("--require {:?}", hook.to_string_lossy()));
        }
        let chosen = self.users.path("npm_config_userconfig");
        if chosen.or(self.users.path("NPM_CONFIG_USERCONFIG")).is_none_or(|path| path == users) {
            self.set("npm_config_userconfig", &copy);
        }
    }

    fn may_use_yarn(&self) -> bool {
        let workspace = self.site.workspace;
        let parts = workspace.read_dir().into_iter().flatten().flatten().take(MAX_PARTS);
        read(&workspace.join("package.json")).contains("yarn")
            || parts
                .map(|entry| entry.path())
                .any(|it| it.ends_with("yarn.lock") || it.join("yarn.lock").exists())
    }

    fn write(&mut self, path: &Path, text: String) {
        self.homes.settings.push(Entry { path: path.to_owned(), content: Content::Text(text) });
    }
}

fn read(path: &Path) -> String {
    text::decode(&files::read_regular(path, files::MIB).unwrap_or_default()).into_owned()
}

/// Comments go too, as they may hold an old token.
fn without_secrets(npmrc: &str) -> String {
    let is_plain = |line: &&str| {
        // A key alone switches something on.
        let is_switch =
            !line.is_empty() && line.chars().all(|c| c.is_ascii_lowercase() || c == '-');
        let Some((key, _)) = line.split_once('=').or(is_switch.then_some((line, ""))) else {
            return false;
        };
        let key = key.trim().to_lowercase();
        let setting = key.rsplit(':').next().unwrap_or_default();
        !key.starts_with(['#', ';', '/', '_'])
            && !PLACES.contains(&setting)
            && !SECRET_WORDS.iter().any(|word| setting.contains(word))
    };
    npmrc.split(['\n', '\r']).map(str::trim).filter(is_plain).map(without_logins).join("\n")
}
