//! Rust.

use super::{Commands, Folder, Role};

pub(super) fn commands(folder: &Folder) -> Commands {
    if !folder.has("Cargo.toml") {
        return Vec::new();
    }
    let manifest = folder.text("Cargo.toml");
    let scope = if manifest.lines().any(|line| line.trim().starts_with("[workspace")) {
        " --workspace"
    } else {
        ""
    };
    let mut commands = vec![
        (Role::Build, format!("cargo build{scope}")),
        (Role::Test, format!("cargo test{scope}")),
    ];
    if folder.has_any(&["clippy.toml", ".clippy.toml"])
        || manifest.contains("lints.clippy")
        || folder.automates(&["clippy"])
    {
        let strict = if folder.automates(&["-D warnings", "-Dwarnings", "--deny warnings"]) {
            " -- -D warnings"
        } else {
            ""
        };
        commands.push((Role::Lint, format!("cargo clippy{scope}{strict}")));
    }
    if folder.has_any(&["rustfmt.toml", ".rustfmt.toml"])
        || folder.automates(&["cargo fmt", "rustfmt"])
    {
        commands.push((Role::Format, "cargo fmt --all --check".to_owned()));
    }
    commands
}
