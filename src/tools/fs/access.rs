//! The file tools' view of the disk: which paths they may use, and which files the model has seen.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::fs::{Mode, OFlags};

use crate::advice::{Control, Front};
use crate::conversation::FileTouch;
use crate::environment::{Environment, Secrets};
use crate::files::MIB;
use crate::git::Git;
use crate::permissions::{Access, Permissions};
use crate::sandbox::{Sandbox, WriteDenial};
use crate::tools::seen::{Seen, ShownLines};
use crate::tools::{Identity, Reader};
use crate::{files, text};

/// The largest file that Edit and Write change.
pub(crate) const MAX_REWRITE: u64 = 64 * MIB;
/// The most that a script gets from one call.
pub(crate) const MAX_DATA: usize = 64 << 20;
/// Left free in a result, for the notes that follow it.
const NOTES: usize = 400;

type Paths = Arc<[PathBuf]>;

#[derive(Clone)]
pub(crate) struct FileAccess {
    pub(crate) cwd: PathBuf,
    pub(crate) sandbox: Sandbox,
    pub(crate) secrets: Secrets,
    /// How many bytes of results a tool may produce.
    pub(crate) room: usize,
    pub(crate) reader: Reader,
    /// The run's, and then the caller's own.
    rules: Vec<Arc<Permissions>>,
    env: Environment,
    seen: Arc<Mutex<Seen>>,
    /// By the top of each repository that has been searched.
    tracked_though_ignored: Arc<Mutex<HashMap<PathBuf, Paths>>>,
}

impl FileAccess {
    pub(crate) fn new(
        cwd: &Path,
        env: &Environment,
        sandbox: Sandbox,
        secrets: Secrets,
        result_bytes: usize,
        permissions: Arc<Permissions>,
    ) -> Self {
        let room = result_bytes.saturating_sub(NOTES);
        Self {
            cwd: cwd.to_owned(),
            sandbox,
            secrets,
            room,
            rules: vec![permissions],
            env: env.clone(),
            reader: Reader::Model,
            seen: Arc::default(),
            tracked_though_ignored: Arc::default(),
        }
    }

    /// The same files, with what this caller has seen of them and has room for.
    pub(crate) fn for_caller(self: &Arc<Self>, caller: &Identity) -> Arc<Self> {
        if caller.reader != Reader::Script && caller.sub_agent.is_none() {
            return Arc::clone(self);
        }
        let mut view = Self::clone(self);
        view.rules.extend(caller.rights.rules.iter().cloned());
        if let Some(memory) = &caller.sub_agent {
            view.seen = Arc::clone(&memory.seen);
        }
        if caller.reader == Reader::Script {
            view.reader = Reader::Script;
            view.room = MAX_DATA;
        }
        Arc::new(view)
    }

    /// The files of the repository around `folder` that git tracks although a rule ignores them. Git
    /// is asked once in a run. This blocks.
    pub(super) fn tracked_though_ignored(&self, folder: &Path) -> Arc<[PathBuf]> {
        let Some(top) = files::git_root(folder).filter(|_| folder.is_dir()) else {
            return Arc::default();
        };
        let git = Git::at(top, &self.env);
        let ask =
            || tokio::runtime::Handle::current().block_on(git.tracked_though_ignored()).into();
        Arc::clone(self.tracked_though_ignored.lock().entry(top.to_owned()).or_insert_with(ask))
    }

    /// Says yes only once.
    pub(super) fn is_first_wide_search(&self) -> bool {
        !std::mem::replace(&mut self.seen.lock().has_searched_widely, true)
    }

    fn resolve(&self, path: &str) -> Result<PathBuf, String> {
        if path.is_empty() || path.contains('\0') {
            return Err("the path is empty, or holds a NUL".to_owned());
        }
        let located = self.env.locate(&self.sandbox.as_seen(&self.cwd), Path::new(path));
        let resolved = match self.sandbox.stand_in() {
            Some(stand_in) => stand_in.resolve(&located),
            None => files::resolve(&located),
        };
        resolved.map_err(|error| format!("{path}: {error}"))
    }

    /// A rule may name a link, or where it leads. A folder may be searched for what is allowed in it.
    fn check_rules(&self, access: Access, written: &str, real: &Path) -> Result<(), String> {
        let seen = self.sandbox.as_seen(real);
        for rules in &self.rules {
            let places = rules.places();
            rules.check_denials(access, &places.name(&places.cwd, written))?;
            rules.check_denials(access, &seen)?;
            if !real.is_dir() {
                rules.check_scope(access, &seen)?;
            }
        }
        Ok(())
    }

    /// The rules that keep some file from a search.
    pub(super) fn rules_on_reading(&self) -> Vec<Arc<Permissions>> {
        self.rules.iter().filter(|rules| rules.limits_reading()).cloned().collect()
    }

    /// `path` with links resolved, if it may be read.
    pub(crate) fn readable(&self, path: &str) -> Result<PathBuf, String> {
        let real = self.resolve(path)?;
        self.check_rules(Access::Read, path, &real)?;
        if self.sandbox.may_read(&real) {
            Ok(real)
        } else {
            Err(hidden(path, &real, self.sandbox.front))
        }
    }

    /// `path` with links resolved, if it may be written.
    pub(crate) fn writable(&self, path: &str) -> Result<PathBuf, String> {
        let real = self.resolve(path)?;
        self.check_rules(Access::Write, path, &real)?;
        match self.sandbox.may_write(&real) {
            Ok(()) => Ok(real),
            Err(WriteDenial::Hidden) => Err(hidden(path, &real, self.sandbox.front)),
            Err(WriteDenial::Git) => {
                Err(format!("{path} is inside .git, which only git commands may change"))
            }
            Err(WriteDenial::OutsideOf(folder)) => {
                Err(format!("denied: this phase writes only in {}/", self.show(&folder)))
            }
            Err(WriteDenial::Outside) => Err(format!(
                "denied: {} is outside the workspace {}. The user can allow a folder with {}",
                real.display(),
                self.sandbox.as_seen(files::workspace_of(&self.cwd)).display(),
                self.sandbox.front.name(Control::AddDir)
            )),
        }
    }

    /// Whether the last part of `path`, as the model gave it, is a link.
    pub(crate) fn is_link(&self, path: &str) -> bool {
        let path = Path::new(path);
        let Some((folder, name)) = path.parent().zip(path.file_name()) else { return false };
        let folder = self.resolve(&folder.join(".").to_string_lossy());
        folder.is_ok_and(|folder| folder.join(name).is_symlink())
    }

    /// How a path is written in results.
    pub(crate) fn show<'a>(&self, path: &'a Path) -> Cow<'a, str> {
        match files::below(&self.cwd, path) {
            Some(relative) if relative.as_os_str().is_empty() => ".".into(),
            Some(relative) => relative.to_string_lossy(),
            None => self.sandbox.as_seen(path).to_string_lossy().into_owned().into(),
        }
    }

    /// Opens the regular file at the resolved `path`, or says what is there instead.
    pub(crate) fn open(&self, path: &Path) -> Result<File, String> {
        let name = self.show(path);
        match path.metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(self.missing(path)),
            Ok(found) if found.is_dir() => {
                Err(format!("{name} is a folder, not a file. List it with Glob."))
            }
            Ok(found) if !found.is_file() => Err(format!(
                "{name} is a special file (a pipe, socket or device), not a regular one."
            )),
            _ => open_unlinked(path, OFlags::RDONLY)
                .map_err(|error| format!("cannot open {name}: {error}")),
        }
    }

    /// The content and version of a file that is about to be changed.
    pub(crate) fn load(&self, path: &Path) -> Result<(Vec<u8>, Option<String>), String> {
        let mut file = self.open(path)?;
        let cannot = |error| format!("cannot change {}: {error}", self.show(path));
        let too_large = file.metadata().map_err(cannot)?.len() > MAX_REWRITE;
        if too_large {
            return Err(cannot(io::Error::other(format!(
                "it is larger than the limit of {} MiB",
                MAX_REWRITE / MIB
            ))));
        }
        let version = version_of(&mut file);
        Ok((files::read_bounded(file, MAX_REWRITE).map_err(cannot)?, version))
    }

    /// Says that `path` does not exist, and what does exist under a similar name.
    pub(crate) fn missing(&self, path: &Path) -> String {
        let mut message = format!("{} does not exist.", self.show(path));
        let first_missing = path.ancestors().take_while(|part| !part.exists()).last();
        if let Some((folder, name)) =
            first_missing.and_then(|part| part.parent().zip(part.file_name()))
        {
            let entries = folder.read_dir().into_iter().flatten().flatten().take(5000);
            let names: Vec<_> =
                entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
            let near = text::near(&name.to_string_lossy(), names.iter().map(String::as_str));
            let near: Vec<_> = near
                .iter()
                .take(3)
                .map(|name| self.show(&folder.join(name)).into_owned())
                .collect();
            if !near.is_empty() {
                message += &format!(" Similar names: {}", near.join(", "));
            }
        }
        message
    }

    /// The version of the file as the model last saw it in full.
    pub(crate) fn seen_version(&self, path: &Path) -> Option<String> {
        self.seen.lock().version(path)
    }

    /// Whether the model has seen all of this version of the file.
    pub(crate) fn has_seen(&self, path: &Path, version: &Option<String>) -> bool {
        version.is_some() && *version == self.seen_version(path)
    }

    /// Notes that these lines were shown, and says whether the model has now seen the whole file.
    pub(crate) fn note_lines(
        &self,
        path: &Path,
        version: &Option<String>,
        shown: &ShownLines,
    ) -> bool {
        self.seen.lock().note_lines(path, version, shown)
    }

    /// Takes note of what a call did, now or in an earlier part of the run.
    pub(crate) fn remember(&self, touch: &FileTouch) {
        self.seen.lock().note_touch(touch);
    }

    pub(crate) fn touch(&self, path: &Path, written: bool, version: Option<String>) -> FileTouch {
        let touch = FileTouch { path: path.to_string_lossy().into_owned(), written, version };
        self.remember(&touch);
        touch
    }

    /// Puts the real values back for the masks in `text`, which the model copied from a file whose
    /// content is `existing`. A secret never goes into a file that did not hold it.
    pub(crate) fn unmask(&self, text: String, existing: &[u8]) -> Result<String, String> {
        self.secrets.masks_in(&text).into_iter().try_fold(text, |text, (mask, value)| {
            if text::decode(existing).contains(&value) {
                return Ok(text.replace(&mask, &value));
            }
            Err(format!(
                "{mask} stands for a secret that this file does not hold, so it cannot be \
                 written here. Refer to the variable instead."
            ))
        })
    }
}

fn hidden(path: &str, real: &Path, front: Front) -> String {
    if real.starts_with("/proc") {
        return format!("denied: {path} shows the inside of a process");
    }
    format!(
        "denied by the sandbox: {path} may hold credentials. The user can allow it with {}",
        front.name(Control::AllowRead)
    )
}

/// Identifies a file's content, and leaves the file at its start.
pub(crate) fn version_of(file: &mut File) -> Option<String> {
    let metadata = file.metadata().ok()?;
    if metadata.len() > 4 * MIB {
        return Some(format!("{}:{}.{}", metadata.len(), metadata.mtime(), metadata.mtime_nsec()));
    }
    let digest = files::digest(io::Read::take(&*file, metadata.len())).ok();
    file.rewind().ok().and(digest)
}

/// Opens a path whose links were resolved and judged. Should a command have put a link there
/// since, this fails and does not follow it.
pub(crate) fn open_unlinked(path: &Path, flags: OFlags) -> io::Result<File> {
    let flags = flags | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOFOLLOW;
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{CWD, ResolveFlags, openat2};
        match openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
            // An old kernel, or a container that does not know the call.
            Err(rustix::io::Errno::NOSYS | rustix::io::Errno::PERM) => {}
            opened => return Ok(opened?.into()),
        }
    }
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}
