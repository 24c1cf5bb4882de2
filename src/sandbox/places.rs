//! The places that the sandbox knows by name: credential stores, download caches and git folders.

use std::path::{Path, PathBuf};

use crate::environment::Environment;
use crate::files;

const SECRET_IN_HOME: &[&str] = &[
    ".ssh",
    ".gnupg",
    ".aws",
    ".azure",
    ".oci",
    ".kube",
    ".docker",
    ".netrc",
    ".git-credentials",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".my.cnf",
    ".s3cfg",
    ".boto",
    ".vault-token",
    ".password-store",
    ".gem/credentials",
    ".terraform.d/credentials.tfrc.json",
    ".cache/huggingface/token",
    ".cache/huggingface/stored_tokens",
    ".bash_history",
    ".zsh_history",
    ".mozilla",
    ".claude",
    ".claude.json",
    ".codex",
    ".gemini",
    ".cursor",
    ".copilot",
    ".pi",
    ".local/state/reckon",
];
const SECRET_IN_CONFIG: &[&str] = &[
    "reckon",
    "gh",
    "hub",
    "glab-cli",
    "gcloud",
    "git/credentials",
    "github-copilot",
    "containers/auth.json",
    "rclone",
    "sops",
    "op",
    "opencode",
    "amp",
    "goose",
    "google-chrome",
    "chromium",
];
const SECRET_IN_DATA: &[&str] = &["keyrings", "opencode", "amp"];
const SECRET_IN_CARGO: &[&str] = &["credentials", "credentials.toml"];
const SECRET_IN_SYSTEM: &[&str] =
    &["/run/secrets", "/var/run/secrets", "/etc/shadow", "/etc/gshadow"];
const NAMING_A_SECRET: &[&str] = &[
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
    "GH_CONFIG_DIR",
    "GNUPGHOME",
    "DOCKER_CONFIG",
    "KUBECONFIG",
    "NETRC",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "GOOGLE_APPLICATION_CREDENTIALS",
];

/// The credential stores, with links resolved. Not all need exist.
pub(super) fn credential_stores(env: &Environment) -> Vec<PathBuf> {
    let groups = [
        (env.home(), SECRET_IN_HOME),
        (env.folder("XDG_CONFIG_HOME", ".config"), SECRET_IN_CONFIG),
        (env.folder("XDG_DATA_HOME", ".local/share"), SECRET_IN_DATA),
        (env.folder("CARGO_HOME", ".cargo"), SECRET_IN_CARGO),
        (Some(PathBuf::new()), SECRET_IN_SYSTEM),
    ];
    let listed = groups.iter().flat_map(|(base, names)| {
        names.iter().filter_map(move |name| Some(base.as_ref()?.join(name)))
    });
    let named = NAMING_A_SECRET.iter().filter_map(|name| env.path(name));
    // People switch a store off by pointing it at /dev/null.
    let real = listed.chain(named).filter_map(|path| files::resolve(&path).ok());
    real.filter(|path| path.is_file() || path.is_dir() || !path.exists()).collect()
}

/// A package manager's downloads.
pub(super) struct Cache {
    pub(super) path: PathBuf,
    /// The variable that moves it.
    pub(super) variable: Option<&'static str>,
}

pub(super) fn download_caches(env: &Environment) -> Vec<Cache> {
    let home = env.home();
    let xdg = env.folder("XDG_CACHE_HOME", ".cache");
    let data = env.folder("XDG_DATA_HOME", ".local/share");
    let cargo = env.folder("CARGO_HOME", ".cargo");
    let go = env.folder("GOPATH", "go");
    let caches = [
        (&cargo, "registry", None),
        (&cargo, "git", None),
        (&cargo, ".package-cache", None),
        (&cargo, ".package-cache-mutate", None),
        (&home, ".npm", Some("npm_config_cache")),
        (&home, ".bun/install/cache", Some("BUN_INSTALL_CACHE_DIR")),
        (&home, ".yarn/berry", Some("YARN_GLOBAL_FOLDER")),
        (&home, ".m2/repository", None),
        (&home, ".gradle/caches", None),
        (&home, ".nuget/packages", None),
        (&xdg, "pip", Some("PIP_CACHE_DIR")),
        (&xdg, "uv", Some("UV_CACHE_DIR")),
        (&xdg, "pypoetry", Some("POETRY_CACHE_DIR")),
        (&xdg, "yarn", None),
        (&xdg, "pnpm", None),
        (&xdg, "node/corepack", Some("COREPACK_HOME")),
        (&xdg, "node-gyp", None),
        (&xdg, "deno", None),
        (&xdg, "composer", None),
        (&xdg, "go-build", Some("GOCACHE")),
        (&data, "pnpm/store", None),
        (&go, "pkg/mod", Some("GOMODCACHE")),
        (&go, "pkg/sumdb", None),
    ];
    let located = caches.into_iter().filter_map(|(base, name, variable)| {
        let moved = variable.and_then(|variable| env.path(variable));
        Some(Cache { path: moved.or_else(|| Some(base.as_ref()?.join(name)))?, variable })
    });
    located.collect()
}

/// Points every package manager at a folder below `private`.
pub(super) fn move_caches(caches: &[Cache], private: &Path, env: &mut Environment) {
    let cargo = private.join("cargo_home");
    let _ = std::fs::create_dir(&cargo);
    // Its mirrors and its subcommands stay.
    for name in ["config.toml", "bin"] {
        let own = env.folder("CARGO_HOME", ".cargo").map(|home| home.join(name));
        let _ = own
            .filter(|own| own.exists())
            .map(|own| std::os::unix::fs::symlink(own, cargo.join(name)));
    }
    let others = [
        "CARGO_HOME",
        "XDG_CACHE_HOME",
        "GOPATH",
        "GRADLE_USER_HOME",
        "NUGET_PACKAGES",
        "npm_config_store_dir",
    ];
    let names = caches.iter().filter_map(|cache| cache.variable).chain(others);
    env.extend(names.map(|name| (name, private.join(name.to_lowercase()))));
    let maven = format!(
        "{} -Dmaven.repo.local={}/maven",
        env.get("MAVEN_OPTS").unwrap_or_default(),
        private.display()
    );
    env.set("MAVEN_OPTS", maven.trim_start());
}

/// The folder that holds a work tree's objects, config and hooks.
///
/// Whoever can write the workspace can write its `.git` file, so a folder outside counts only if
/// that folder points back.
pub(crate) fn git_common_dir(workspace: &Path) -> Option<PathBuf> {
    let text = |path: &Path| {
        let bytes = files::read_regular(path, files::MIB).ok()?;
        String::from_utf8(bytes).ok()
    };
    let entry = workspace.join(".git");
    if entry.symlink_metadata().ok()?.is_dir() {
        return Some(entry);
    }
    let own = workspace.join(text(&entry)?.strip_prefix("gitdir:")?.trim()).canonicalize().ok()?;
    let leads_to = |path: &str, target: &Path| {
        own.join(path.trim()).canonicalize().is_ok_and(|path| path == target)
    };
    if let Some(back) = text(&own.join("gitdir")) {
        let common = own.parent().filter(|parent| parent.ends_with("worktrees"))?.parent()?;
        return (leads_to(&back, &entry) && common.join("HEAD").is_file())
            .then(|| common.to_owned());
    }
    // A submodule's folder names its work tree in its config.
    let config = text(&own.join("config"))?;
    let back = config.lines().find_map(|line| line.trim().strip_prefix("worktree ="))?;
    leads_to(back, workspace).then(|| own.clone())
}

/// The checkout's git config, if it holds a login. CI systems leave their token there.
pub(crate) fn git_config_with_login(workspace: &Path) -> Option<PathBuf> {
    let path = git_common_dir(workspace)?.join("config");
    let text =
        String::from_utf8_lossy(&files::read_regular(&path, files::MIB).ok()?).to_lowercase();
    text.lines()
        .any(|line| line.contains("extraheader") || (line.contains("http") && line.contains('@')))
        .then_some(path)
}
