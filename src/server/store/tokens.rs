//! Bearer tokens. Only their hashes are stored.

use async_trait::async_trait;
use rusqlite::{Connection, OptionalExtension};
use serde::{Deserialize, Serialize};

use super::database::{Database, Durability};
use super::error::StoreError;
use crate::config::keywords;
use crate::event::now_ms;
use crate::jobs::Gatekeeper;
use crate::run::{StartError, StartErrorKind};
use crate::text;

keywords! {
    pub(crate) enum Role {
        Admin = "admin",
        User = "user",
        /// Its tasks wait, where a user's would be refused.
        Service = "service",
        /// Takes jobs, and cannot use the API.
        Worker = "worker",
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Holder {
    pub(crate) user: String,
    pub(crate) role: Role,
    pub(crate) projects: Vec<String>,
    pub(crate) created_at: u64,
}

#[derive(Serialize)]
pub(crate) struct ListedToken {
    pub(crate) id: String,
    #[serde(flatten)]
    pub(crate) holder: Holder,
    pub(crate) revoked: bool,
}

pub(crate) struct NewToken {
    pub(crate) id: String,
    /// What its holder sends. It is not stored, so it cannot be had again.
    pub(crate) secret: String,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum TokenError {
    /// The name of the user or of a project breaks its rule.
    #[error("{0}")]
    InvalidName(String),
    #[error("there is no such token; `reckon token list` shows their ids")]
    Unknown,
    #[error("the system gives no random bytes for a token: {0}")]
    NoRandomness(getrandom::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl From<TokenError> for StartError {
    fn from(error: TokenError) -> Self {
        let kind = match error {
            TokenError::InvalidName(_) | TokenError::Unknown => StartErrorKind::Usage,
            TokenError::NoRandomness(_) | TokenError::Store(_) => StartErrorKind::Journal,
        };
        Self::new(kind, error.to_string())
    }
}

pub(crate) fn check_project_name(name: &str) -> Result<(), String> {
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    if is_plain && name.len() <= 63 {
        Ok(())
    } else {
        Err("a project's name is a letter or a digit, and then up to 62 of those, `-`, `_` and `.`"
            .to_owned())
    }
}

pub(crate) fn check_user_name(name: &str) -> Result<(), String> {
    if name.trim() == name && (1..=200).contains(&name.len()) && !name.contains(char::is_control) {
        Ok(())
    } else {
        Err("a user's name is 1 to 200 bytes of text, with no space at either end".to_owned())
    }
}

impl Database {
    pub(crate) async fn create_token(
        &self,
        user: String,
        role: Role,
        projects: Vec<String>,
    ) -> Result<NewToken, TokenError> {
        check_user_name(&user).map_err(TokenError::InvalidName)?;
        for project in &projects {
            check_project_name(project).map_err(TokenError::InvalidName)?;
        }
        let mut random = [0; 28];
        getrandom::fill(&mut random).map_err(TokenError::NoRandomness)?;
        let id = text::hex(&random[..4]);
        let secret = format!("reckon_{id}_{}", text::hex(&random[4..]));
        let holder = Holder { user, role, projects, created_at: now_ms() };
        let insert = move |db: &Connection| -> Result<NewToken, StoreError> {
            db.execute(
                "INSERT INTO tokens (id, hash, holder) VALUES (?, ?, ?)",
                [&id, &text::digest(&secret), &serde_json::to_string(&holder)?],
            )?;
            Ok(NewToken { id, secret })
        };
        Ok(self.write(Durability::Synced, insert).await?)
    }

    /// Every token, oldest first, with those that are revoked.
    pub(crate) async fn tokens(&self) -> Result<Vec<ListedToken>, StoreError> {
        self.read(|db| {
            let mut all = db.prepare("SELECT id, holder, revoked FROM tokens ORDER BY rowid")?;
            let listed = all.query_and_then([], |row| {
                Ok(ListedToken {
                    id: row.get(0)?,
                    holder: serde_json::from_str(&row.get::<_, String>(1)?)?,
                    revoked: row.get(2)?,
                })
            });
            listed?.collect()
        })
        .await
    }

    /// Returns the token's id.
    pub(crate) async fn revoke_token(&self, id_or_secret: String) -> Result<String, TokenError> {
        self.write(Durability::Synced, move |db| {
            let revoked = db.query_row(
                "UPDATE tokens SET revoked = 1 WHERE id = ? OR hash = ? RETURNING id",
                [&id_or_secret, &text::digest(&id_or_secret)],
                |row| row.get(0),
            );
            revoked.optional().map_err(StoreError::Query)?.ok_or(TokenError::Unknown)
        })
        .await
    }

    /// `None` for a token that is unknown or revoked.
    pub(crate) async fn holder_of(&self, token: &str) -> Result<Option<Holder>, StoreError> {
        let hash = text::digest(token);
        self.read(move |db| {
            let found = db
                .prepare_cached("SELECT holder FROM tokens WHERE hash = ? AND NOT revoked")?
                .query_row([hash], |row| row.get::<_, String>(0));
            let Some(holder) = found.optional()? else { return Ok(None) };
            Ok(Some(serde_json::from_str(&holder)?))
        })
        .await
    }
}

#[async_trait]
impl Gatekeeper for Database {
    async fn admits(&self, token: &str) -> Result<bool, String> {
        let holder = self.holder_of(token).await.map_err(|error| error.to_string())?;
        Ok(holder.is_some_and(|holder| holder.role == Role::Worker))
    }
}
