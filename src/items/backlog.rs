//! The items of a workspace, as folders of plain files.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Phase;
use crate::config::{self, ConfigError, Format, PROJECT_FOLDER};
use crate::event::{Failure, FailureKind, Usage};
use crate::git::{CommitId, Repository};
use crate::run::StartError;
use crate::workflow::FileError;
use crate::workflow::commit_text::slug_of_title;
use crate::{files, text};

/// Of `item.json` and `prd.json`. Every later release must read this one's.
pub(super) const VERSION: u32 = 1;
const RECORD: &str = "item.json";
const MAX_DOCUMENT: u64 = files::MIB;

/// Why an item could not be added or changed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ItemError {
    /// A person has to mend the backlog's files.
    #[error(transparent)]
    Invalid(#[from] ConfigError),
    #[error(transparent)]
    File(#[from] FileError),
}

impl From<ItemError> for StartError {
    fn from(error: ItemError) -> Self {
        match error {
            ItemError::Invalid(error) => error.into(),
            ItemError::File(error) => error.into(),
        }
    }
}

impl From<ItemError> for Failure {
    fn from(error: ItemError) -> Self {
        StartError::from(error).into()
    }
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ItemRecord {
    #[serde(default = "current_version")]
    version: u32,
    pub(crate) title: String,
    #[serde(default)]
    pub(crate) task: String,
    #[serde(default)]
    pub(crate) created: String,
    /// What comes next.
    #[serde(default)]
    pub(crate) phase: Phase,
    pub(crate) base: Option<Base>,
    #[serde(default)]
    pub(crate) reviews: Vec<Review>,
    #[serde(default)]
    pub(crate) iterations: u64,
    #[serde(default)]
    pub(crate) usage: Usage,
    /// The mock agent had a hand in it.
    #[serde(default)]
    pub(crate) mock: bool,
    pub(crate) pr_url: Option<String>,
}

pub(super) fn current_version() -> u32 {
    VERSION
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Base {
    /// Absent if HEAD was on no branch.
    pub(crate) branch: Option<String>,
    pub(crate) commit: String,
}

impl Base {
    /// The commit is kept as text, since a person may edit it or copy the item to another clone.
    pub(crate) async fn resolve(&self, repository: &Repository) -> Result<CommitId, Failure> {
        repository.commit_named(&self.commit).await?.ok_or_else(|| {
            let message = format!(
                "the item's base {} is not in this repository; \
                 fetch it, or remove `base` from item.json",
                self.commit
            );
            Failure::new(FailureKind::Git, message)
        })
    }
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Review {
    /// Whether the change can go in as it is
    pub(crate) approved: bool,
    /// For a rejection: each fault, where it is, and what would mend it
    #[serde(default)]
    pub(crate) reasons: Vec<String>,
}

#[derive(Clone)]
pub(crate) struct Item {
    /// The digits that its folder's name starts with.
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) folder: PathBuf,
    pub(crate) record: ItemRecord,
}

impl Item {
    pub(crate) fn open(folder: &Path) -> Result<Self, ConfigError> {
        // A link would lead an agent's writes, and ours, out of the backlog.
        if !folder.canonicalize().is_ok_and(|real| real == folder) {
            return Err(ConfigError::invalid(format!(
                "{} is or lies behind a link; make it a plain folder",
                folder.display()
            )));
        }
        let name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let id = id_of(&name).unwrap_or_default().to_owned();
        let mut record: ItemRecord = load_versioned(&folder.join(RECORD))?;
        if record.task.trim().is_empty() {
            record.task.clone_from(&record.title);
        }
        Ok(Self { id, name, folder: folder.to_owned(), record })
    }

    /// From the folder's name, so that no file can send commits to another branch.
    pub(crate) fn branch(&self) -> String {
        format!("reckon/{}", self.name.replace(|c: char| !c.is_alphanumeric() && c != '_', "-"))
    }

    pub(crate) fn save(&self) -> Result<(), FileError> {
        save_json(&self.folder.join(RECORD), &self.record)
    }

    /// The text of `research.md` or the like, or why there is none.
    pub(crate) fn document(&self, name: &str) -> Result<String, String> {
        let path = self.folder.join(name);
        match plain_file(&path).and_then(|()| files::read_regular(&path, MAX_DOCUMENT)) {
            Ok(bytes) if text::decode(&bytes).trim().is_empty() => {
                Err(format!("{} is empty", path.display()))
            }
            Ok(bytes) => Ok(text::decode(&bytes).trim().replace("\r\n", "\n")),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err(format!("{} does not exist", path.display()))
            }
            Err(error) => Err(format!("cannot read {}: {error}", path.display())),
        }
    }
}

fn plain_file(path: &Path) -> io::Result<()> {
    if path.symlink_metadata()?.is_symlink() {
        Err(io::Error::other("it is a link"))
    } else {
        Ok(())
    }
}

pub(super) fn load_versioned<T: DeserializeOwned + JsonSchema>(
    path: &Path,
) -> Result<T, ConfigError> {
    #[derive(Deserialize, JsonSchema)]
    struct Versioned {
        version: Option<u32>,
    }
    let cannot = |error| ConfigError::invalid(format!("cannot read {}: {error}", path.display()));
    plain_file(path).and_then(|()| files::open_regular(path)).map_err(cannot)?;
    match config::load_json::<Versioned>(path, Format::Foreign)?.version {
        Some(version) if version > VERSION => Err(ConfigError::invalid(format!(
            "{} has format {version}, and this reckon reads formats up to {VERSION}; \
             upgrade reckon",
            path.display()
        ))),
        _ => config::load_json(path, Format::Ours),
    }
}

pub(super) fn save_json(path: &Path, content: &impl Serialize) -> Result<(), FileError> {
    save_text(path, &(serde_json::to_string_pretty(content).unwrap_or_default() + "\n"))
}

/// In one step, and not through a link.
pub(super) fn save_text(path: &Path, text: &str) -> Result<(), FileError> {
    files::replace(path, text.as_bytes(), 0o666).map_err(FileError::on("write", path))
}

fn id_of(name: &str) -> Option<&str> {
    name.split('-')
        .next()
        .filter(|id| id.parse::<u32>().is_ok() && id.bytes().all(|byte| byte.is_ascii_digit()))
}

fn number_of(folder: &Path) -> Option<u32> {
    id_of(folder.file_name()?.to_str()?)?.parse().ok()
}

pub(crate) struct Backlog(PathBuf);

impl Backlog {
    pub(crate) fn of(workspace: &Path) -> Self {
        Self(workspace.join(PROJECT_FOLDER).join("items"))
    }

    /// In the order of their ids.
    pub(crate) fn folders(&self) -> Vec<PathBuf> {
        let entries = self.0.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let mut folders: Vec<_> =
            entries.filter(|path| number_of(path).is_some() && path.is_dir()).collect();
        folders.sort_by_key(|folder| (number_of(folder), folder.clone()));
        folders
    }

    /// Whether `word` is exactly an item's id, or its folder's name.
    pub(crate) fn has(&self, word: &str) -> bool {
        let is_named = |name: &str| name == word || id_of(name) == Some(word);
        id_of(word).is_some()
            && self.folders().iter().filter_map(|folder| folder.file_name()?.to_str()).any(is_named)
    }

    /// By its number, or its folder's name.
    pub(crate) fn find(&self, word: &str) -> Result<Item, ConfigError> {
        let mut found = self.folders();
        found.retain(|folder| {
            folder.file_name() == Some(word.as_ref()) || number_of(folder) == word.parse().ok()
        });
        match &found[..] {
            [folder] => Item::open(folder),
            [] => Err(ConfigError::invalid(format!(
                "there is no item `{word}` in {}; `reckon item list` shows them",
                self.0.display()
            ))),
            _ => {
                let names: Vec<_> =
                    found.iter().filter_map(|folder| folder.file_name()?.to_str()).collect();
                Err(ConfigError::invalid(format!(
                    "several items have the id {word}; name one of: {}",
                    names.join(", ")
                )))
            }
        }
    }

    pub(crate) fn add(&self, title: &str, task: &str) -> Result<Item, ItemError> {
        let cannot = &FileError::on("add an item in", &self.0);
        let refused = |why: &str| {
            ConfigError::invalid(format!("cannot add an item in {}: {why}", self.0.display()))
        };
        if files::resolve(&self.0).map_err(cannot)? != self.0 {
            return Err(refused("it is or lies behind a link").into());
        }
        std::fs::create_dir_all(&self.0).map_err(cannot)?;
        // Two at once must not take one number.
        let _lock = files::wait_for_lock(&self.0, Duration::from_secs(30)).map_err(cannot)?;
        let last = self.folders().iter().filter_map(|folder| number_of(folder)).max().unwrap_or(0);
        let number = last.checked_add(1).ok_or_else(|| refused("the ids are used up"))?;
        let record = ItemRecord {
            version: VERSION,
            title: title.to_owned(),
            task: task.trim().to_owned(),
            created: humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
            phase: Phase::default(),
            base: None,
            reviews: Vec::new(),
            iterations: 0,
            usage: Usage::default(),
            mock: false,
            pr_url: None,
        };
        let draft = tempfile::tempdir_in(&self.0).map_err(cannot)?;
        save_json(&draft.path().join(RECORD), &record)?;
        let folder = self.0.join(format!("{number:03}-{}", slug_of_title(title)));
        std::fs::rename(draft.path(), &folder).map_err(cannot)?;
        Ok(Item::open(&folder)?)
    }
}
