//! A place for an extra run where nothing can be mounted: a whole copy of the workspace, at another
//! path. The sandbox closes the workspace itself, so that what still leads there fails, and does not
//! test the wrong files.

use std::io;
use std::path::Path;

use crate::files;
use crate::process::{Replacement, Shell, replace_files};
use crate::run::RunSpec;
use crate::sandbox::StandIn;
use crate::workspace::private_copy::{self, CACHE_VARIABLES};

/// Makes the copy in `scratch`, and returns a shell that works in it.
pub(super) async fn open(
    spec: &RunSpec,
    scratch: &Path,
    replacements: &[Replacement],
) -> io::Result<Shell> {
    let workspace = &spec.workspace;
    let place = scratch.canonicalize()?.join("copy");
    // Some builds take a project's name from its folder.
    let copy = place.join("files").join(workspace.root.file_name().unwrap_or_default());
    let stand_in = StandIn { original: workspace.root.clone(), copy, is_mounted: false };
    let cwd = stand_in.in_copy(&workspace.cwd);
    private_copy::copy(&stand_in.original, &stand_in.copy).await?;
    replace_files(&stand_in.copy, &cwd, replacements)?;
    private_copy::relocate(&stand_in).await?;

    let visible = &spec.tools.command_env.visible;
    let mut env = visible.clone();
    env.extend(visible.texts().map(|(name, value)| (name, stand_in.rewrite(value))));
    for name in CACHE_VARIABLES {
        if env.get(name).is_some_and(|cache| !cwd.join(cache).starts_with(&stand_in.copy)) {
            let own = place.join(name.to_lowercase());
            files::create_private_dir(&own)?;
            env.set(name, own);
        }
    }
    let sandbox = spec.tools.sandbox.for_copy(&stand_in.original, &place);
    let output = spec.tools.output.clone();
    let firewall = spec.tools.firewall.clone();
    Ok(Shell::new(
        &cwd,
        env,
        sandbox,
        output,
        scratch.join("ended"),
        spec.watchdog.clone(),
        firewall,
    ))
}
