//! Starts this same program again, for a role that it takes up before `main`.

use std::io;
use std::process::Stdio;

use tokio::process::Command;

/// `marker` is the variable that diverts it, and `name` is what `ps` shows. It gets no other
/// variable that it does not need to load.
pub(crate) fn own_program(name: &str, marker: &str) -> io::Result<Command> {
    // This name still works after the binary has been replaced on disk.
    let program =
        if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let loader_paths = ["LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"];
    let mut command = Command::new(program);
    command
        .arg0(name)
        .env_clear()
        .envs(loader_paths.iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
        .env(marker, "1")
        .current_dir("/")
        .stderr(Stdio::null());
    Ok(command)
}
