//! A real Gitea on loopback, with the user `team` and its private repository `app`.

use std::process::Command;

use serde_json::{Value, json};

use super::{free_port, provided};
use crate::support::{CommandExt, Project, Running, wait_until};

pub struct Gitea {
    _server: Running,
    files: Project,
    pub url: String,
    pub token: String,
}

impl Gitea {
    pub fn start() -> Self {
        let (files, port) = (Project::plain(), free_port());
        let (url, work) =
            (format!("http://127.0.0.1:{port}"), files.path("").display().to_string());
        files.write("app.ini", format!(
            "RUN_USER = forge\nWORK_PATH = {work}\n[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = {url}/\nDISABLE_SSH = true\nLFS_START_SERVER = true\nOFFLINE_MODE = true\n\
             [database]\nDB_TYPE = sqlite3\nPATH = {work}/gitea.db\n[security]\nINSTALL_LOCK = true\n[cron.update_checker]\nENABLED = false\n[actions]\nENABLED = false\n"
        ));
        let gitea = |args: &str| -> Command {
            // Gitea runs as an ordinary user only.
            let mut command = files.command("unshare");
            command
                .args(["--map-user=4242", "--map-group=4242"])
                .arg(provided("E2E_GITEA"))
                .env("USER", "forge");
            command.args(["-w", &work, "-c", &format!("{work}/app.ini")]).args(args.split(' '));
            command
        };
        gitea("migrate").finish().exits(0);
        gitea("admin user create --username team --password test-pass-123 --email team@example.test --must-change-password=false").finish().exits(0);
        let token = gitea("admin user generate-access-token --username team --scopes write:repository,write:user,write:issue --raw").finish();
        let token = token.exits(0).stdout.lines().last().unwrap().to_owned();
        let server = gitea("web").start();
        wait_until("Gitea answers", || {
            files.command("curl").args(["-sf", &format!("{url}/api/healthz")]).finish().code == 0
        });
        let forge = Self { _server: server, files, url, token };
        forge.api(
            "POST",
            "/user/repos",
            json!({ "name": "app", "auto_init": true, "default_branch": "main", "private": true }),
        );
        forge
    }

    pub fn repository(&self) -> String {
        format!("{}/team/app.git", self.url)
    }

    #[track_caller]
    pub fn api(&self, method: &str, path: &str, body: Value) -> Value {
        let mut curl = self.files.command("curl");
        curl.args([
            "-s",
            "--fail-with-body",
            "-X",
            method,
            "-H",
            &format!("Authorization: Bearer {}", self.token),
        ]);
        if !body.is_null() {
            curl.args(["-H", "Content-Type: application/json", "-d", &body.to_string()]);
        }
        serde_json::from_str(
            &curl.arg(format!("{}/api/v1{path}", self.url)).finish().exits(0).stdout,
        )
        .unwrap_or_default()
    }

    pub fn get(&self, path: &str) -> Value {
        self.api("GET", &format!("/repos/team/app{path}"), Value::Null)
    }
}
