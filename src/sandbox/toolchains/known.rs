//! Where each toolchain keeps its downloads, and how it is sent elsewhere.

use std::path::{Path, PathBuf};

use super::seed::{Depth, Seed};
use super::{Content, Entry, Plan};
use crate::files;

const GO: &[&str] = &["go.mod", "go.work"];
const GRADLE: &[&str] =
    &["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"];
const MAVEN: &[&str] = &["pom.xml"];
const NODE: &[&str] = &["package.json"];
const PYTHON: &[&str] = &["pyproject.toml", ".python-version"];
const RUST: &[&str] = &["Cargo.toml"];

/// The folders in the XDG cache that their tools must be able to write.
#[rustfmt::skip]
const WRITTEN: &[&str] = &[
    "bun", ".bun", "ccache", "composer", "deno", "go", "go-build", "golangci-lint", "node",
    "node-gyp", "pip", "pnpm", "pre-commit", "prek", "pypoetry", "pyright-python", "reckon",
    "rubocop_cache", "sccache", "staticcheck", "uv", "virtualenv", "yarn", "black", "pylint",
];

/// The folder under which a cache lies by default.
#[derive(Clone, Copy)]
enum Under {
    Home,
    Cache,
    Data,
}

/// What a project's cache takes over from the user's: a folder in it, how deep its links lie, and
/// the files that mark a project as needing it.
type Share = (&'static str, Depth, &'static [&'static str]);

#[rustfmt::skip]
const CACHES: &[(&str, Under, &str, &[Share])] = &[
    ("npm_config_cache", Under::Home, ".npm", &[("_cacache/content-v2", Depth::NpmLockfile, NODE)]),
    ("PNPM_HOME", Under::Data, "pnpm", &[(".tools", Depth::Levels(2), NODE)]),
    ("YARN_GLOBAL_FOLDER", Under::Home, ".yarn/berry", &[("cache", Depth::Levels(1), NODE)]),
    ("BUN_INSTALL_CACHE_DIR", Under::Home, ".bun/install/cache", &[]),
    ("COREPACK_HOME", Under::Cache, "node/corepack", &[("", Depth::Levels(3), NODE)]),
    ("DENO_DIR", Under::Cache, "deno", &[]),
    ("PIP_CACHE_DIR", Under::Cache, "pip", &[]),
    ("UV_CACHE_DIR", Under::Cache, "uv", &[]),
    ("UV_PYTHON_INSTALL_DIR", Under::Data, "uv/python", &[("", Depth::Levels(1), PYTHON)]),
    ("UV_TOOL_DIR", Under::Data, "uv/tools", &[]),
    ("POETRY_CACHE_DIR", Under::Cache, "pypoetry", &[("virtualenvs", Depth::PoetryEnvironment, PYTHON)]),
    ("VIRTUALENV_OVERRIDE_APP_DATA", Under::Data, "virtualenv", &[]),
    // Its database names the hooks that are installed, by their whole paths.
    ("PRE_COMMIT_HOME", Under::Cache, "pre-commit", &[("", Depth::Levels(1), &[".pre-commit-config.yaml"])]),
    ("GOCACHE", Under::Cache, "go-build", &[]),
    ("GOLANGCI_LINT_CACHE", Under::Cache, "golangci-lint", &[]),
    ("MAVEN_USER_HOME", Under::Home, ".m2", &[("wrapper/dists", Depth::Levels(3), MAVEN)]),
    ("GRADLE_USER_HOME", Under::Home, ".gradle", &[("wrapper/dists", Depth::Levels(3), GRADLE), ("jdks", Depth::Levels(1), GRADLE)]),
    ("CCACHE_DIR", Under::Cache, "ccache", &[]),
    ("BUNDLE_USER_CACHE", Under::Home, ".bundle/cache", &[]),
    ("GEM_SPEC_CACHE", Under::Cache, "gem/specs", &[]),
    ("COMPOSER_CACHE_DIR", Under::Cache, "composer", &[]),
    ("NUGET_PACKAGES", Under::Home, ".nuget/packages", &[("", Depth::Levels(2), &[])]),
];

/// A cache of the user's, and the folder that stands in for it.
pub(super) struct Moved {
    pub(super) users: PathBuf,
    pub(super) own: PathBuf,
}

impl Plan<'_> {
    pub(super) fn move_caches(&mut self) {
        for (variable, under, name, shares) in CACHES {
            let Some(moved) = self.move_cache(variable, *under, name) else { continue };
            for (folder, depth, marks) in *shares {
                self.share(&moved, folder, *depth, marks);
            }
            match *variable {
                "GRADLE_USER_HOME" => self.settle_gradle(&moved),
                "UV_CACHE_DIR" if !self.site.has_network => self.share_uv(&moved),
                _ => {}
            }
        }
        self.move_cargo();
        self.move_go();
        self.move_maven();
        self.move_gems();
        if !self.site.is_for_vendor {
            if let Some(Moved { users, own }) =
                self.move_cache("XDG_DATA_HOME", Under::Home, ".local/share")
            {
                self.homes.seeds.push(Seed::all_but(users, own, &[]));
            }
            if let Some(moved) = self.move_cache("XDG_CACHE_HOME", Under::Home, ".cache") {
                let mut closed = WRITTEN.to_vec();
                closed.retain(|name| !self.site.may_write(&moved.users.join(name)));
                self.share(&moved, "yarn/v6", Depth::Levels(1), &["yarn.lock"]);
                self.homes.seeds.insert(0, Seed::all_but(moved.users, moved.own, &closed));
            }
        }
    }

    /// `None` if the cache stays, as commands may write it where it is.
    fn move_cache(&mut self, variable: &str, under: Under, name: &str) -> Option<Moved> {
        let users = self.users_cache(variable, under, name)?;
        let own = self.tools.join(variable.to_lowercase());
        self.set(variable, &own);
        Some(Moved { users, own })
    }

    /// `None` if commands may write it.
    fn users_cache(&self, variable: &str, under: Under, name: &str) -> Option<PathBuf> {
        let base = match under {
            Under::Home => self.users.home(),
            Under::Cache => self.users.folder("XDG_CACHE_HOME", ".cache"),
            Under::Data => self.users.folder("XDG_DATA_HOME", ".local/share"),
        };
        let path = match self.users.get(variable).or(self.users.get(&variable.to_uppercase())) {
            Some(given) => PathBuf::from(given),
            None => base.unwrap_or_else(|| "/nonexistent".into()).join(name),
        };
        // A relative one lies in the project, or is a word such as `off`.
        (path.is_absolute() && !self.site.may_write(&path)).then_some(path)
    }

    /// npm takes its variables in either case.
    pub(super) fn set(&mut self, variable: &str, value: impl AsRef<std::ffi::OsStr>) {
        if self.users.get(&variable.to_uppercase()).is_some() {
            self.env.set(variable.to_uppercase(), value.as_ref());
        }
        self.env.set(variable, value.as_ref());
    }

    pub(super) fn add_option(&mut self, variable: &str, option: &str) {
        let options = format!("{} {option}", self.env.get(variable).unwrap_or_default());
        self.env.set(variable, options.trim_start());
    }

    fn share(&mut self, moved: &Moved, folder: &str, depth: Depth, marks: &[&str]) {
        let seed = Seed::new(moved.users.join(folder), moved.own.join(folder), depth, marks);
        self.homes.seeds.push(seed);
    }

    /// Its cache has too many files to link for a run that can download.
    fn share_uv(&mut self, moved: &Moved) {
        for entry in moved.users.read_dir().into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            match name.split('-').next() {
                Some("archive") => self.share(moved, &name, Depth::Levels(1), PYTHON),
                Some("simple" | "wheels") => self.share(moved, &name, Depth::Files, PYTHON),
                _ => {}
            }
        }
    }

    /// Whether a toolchain that can work from a cache that it only reads is left with the user's.
    fn only_reads(&self, cache: &Path) -> bool {
        self.site.is_read_only && cache.is_dir()
    }

    fn move_cargo(&mut self) {
        let Some(users) = self.users_cache("CARGO_HOME", Under::Home, ".cargo") else { return };
        if self.only_reads(&users) {
            return;
        }
        let own = self.base.join("cargo");
        self.env.set("CARGO_HOME", &own);
        self.homes.writable.extend([own.join("registry"), own.join("git")]);
        let mut fix =
            |name: &str, content| self.homes.fixed.push(Entry { path: own.join(name), content });
        for name in ["credentials.toml", "bin", "env"] {
            fix(name, Content::Link(users.join(name)));
        }
        // Cargo reads each `.cargo` above a project too, and would join the lists of the two.
        let is_read_anyway = self.site.workspace.ancestors().any(|it| it.join(".cargo") == users);
        for name in ["config", "config.toml"] {
            fix(
                name,
                Content::Link(if is_read_anyway { PathBuf::new() } else { users.join(name) }),
            );
        }
        for name in [".package-cache", ".package-cache-mutate"] {
            fix(name, Content::Lock);
        }
        if users.join("registry").is_dir()
            && let Some(path) = self.users.get("PATH")
        {
            fix("first/cargo", Content::Script(include_str!("cargo.sh").to_owned()));
            self.env.set("PATH", format!("{}:{path}", own.join("first").display()));
            self.env.set("RECKON_INTERNAL_CARGO_HOME", &users);
            if !self.site.has_network {
                self.env.set("CARGO_NET_OFFLINE", "true");
            }
        }
        let moved = Moved { users, own };
        self.share(&moved, "registry/cache", Depth::Levels(2), RUST);
        self.share(&moved, "git/db", Depth::GitObjects, RUST);
    }

    fn move_go(&mut self) {
        let first =
            self.users.get("GOPATH").and_then(|all| all.split(':').next()).map(PathBuf::from);
        let default = first.map_or("go/pkg/mod".into(), |first| first.join("pkg/mod"));
        let default = default.to_string_lossy();
        let modules = self.users_cache("GOMODCACHE", Under::Home, &default);
        if let Some(moved) = self.move_cache("GOPATH", Under::Home, "go") {
            self.share(&moved, "bin", Depth::Levels(1), GO);
            self.share(&moved, "src", Depth::Levels(1), &[]);
        }
        match modules {
            Some(users) if self.only_reads(&users) => self.env.set("GOMODCACHE", users),
            Some(users) => {
                let moved = Moved { users, own: self.tools.join("gomodcache") };
                self.env.set("GOMODCACHE", &moved.own);
                self.share(&moved, "cache/download", Depth::Files, GO);
            }
            None => {}
        }
    }

    fn move_maven(&mut self) {
        const FLAG: &str = "-Dmaven.repo.local=";
        let home = self.users.home().unwrap_or_default();
        let options = self.users.get("MAVEN_OPTS").unwrap_or_default();
        let settings = files::read_regular(&home.join(".m2/settings.xml"), files::MIB);
        let settings = String::from_utf8(settings.unwrap_or_default()).unwrap_or_default();
        let in_options = options.split_whitespace().filter_map(|word| word.strip_prefix(FLAG));
        let in_settings = settings.split("<localRepository>").skip(1);
        let in_settings = in_settings.filter_map(|rest| Some(rest.split('<').next()?.trim()));
        let configured =
            in_settings.filter(|path| Path::new(path).is_dir()).chain(in_options).last();
        let users = configured.map_or_else(|| home.join(".m2/repository"), PathBuf::from);
        if (configured.is_some() && users.is_relative()) || self.site.may_write(&users) {
            return;
        }
        let moved = Moved { users, own: self.tools.join("maven") };
        let mut path = moved.own.clone();
        // Maven splits its options at every space.
        if path.to_string_lossy().contains(' ') {
            path = self.site.temp.join(".caches-link");
            self.homes
                .settings
                .push(Entry { path: path.clone(), content: Content::Link(self.tools.clone()) });
            path.push("maven");
        }
        self.add_option("MAVEN_OPTS", &format!("{FLAG}{}", path.display()));
        self.share(&moved, "", Depth::Files, MAVEN);
    }

    fn settle_gradle(&mut self, moved: &Moved) {
        for name in ["gradle.properties", "init.d", "init.gradle", "init.gradle.kts"] {
            let content = Content::Link(moved.users.join(name));
            self.homes.settings.push(Entry { path: moved.own.join(name), content });
        }
        let caches = moved.users.join("caches");
        if caches.join("modules-2").is_dir() && self.users.get("GRADLE_RO_DEP_CACHE").is_none() {
            self.env.set("GRADLE_RO_DEP_CACHE", caches);
        }
        // A daemon would serve other runs too, with the rights and the files of the first.
        self.add_option("GRADLE_OPTS", "-Dorg.gradle.daemon=false");
    }

    /// New gems go to the project's cache, and the user's are still found.
    fn move_gems(&mut self) {
        if self.move_cache("GEM_HOME", Under::Home, ".gem").is_some()
            && let Some(users) = self.users.get("GEM_HOME")
        {
            // An empty last entry stands for Ruby's own.
            self.env
                .set("GEM_PATH", format!("{users}:{}", self.users.get("GEM_PATH").unwrap_or("")));
        }
    }
}
