//! Bearer tokens. Only their hashes are stored.

use async_trait::async_trait;
use rusqlite::{Connection, OptionalExtension};
use serde::{Deserialize, Serialize};

use super::damage::{Damage, Subject, text_or_empty};
use super::database::{Database, Durability};
use super::error::StoreError;
use crate::config::keywords;
use crate::event::now_ms;
use crate::jobs::Gatekeeper;
use crate::run::{StartError, StartErrorKind};
use crate::text;

const SELECT_TOKENS: &str = "SELECT id, hash, holder, revoked FROM tokens";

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

/// Every token, oldest first.
#[derive(Default)]
pub(crate) struct Tokens {
    /// With those that are revoked.
    pub(crate) readable: Vec<ListedToken>,
    /// A sentence for each that is damaged, and not revoked.
    pub(crate) damaged: Vec<String>,
}

impl Tokens {
    pub(crate) fn is_empty(&self) -> bool {
        self.readable.is_empty() && self.damaged.is_empty()
    }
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

    pub(crate) async fn tokens(&self) -> Result<Tokens, StoreError> {
        self.read(|db| {
            let mut query = db.prepare(&format!("{SELECT_TOKENS} ORDER BY rowid"))?;
            let mut found = query.query([])?;
            let mut tokens = Tokens::default();
            while let Some(row) = found.next()? {
                match decode(db, row) {
                    Ok(token) => tokens.readable.push(token),
                    Err(StoreError::Damaged(_)) if row.get(3)? => {}
                    Err(StoreError::Damaged(message)) => tokens.damaged.push(message),
                    Err(error) => return Err(error),
                }
            }
            Ok(tokens)
        })
        .await
    }

    /// Returns the token's id.
    pub(crate) async fn revoke_token(&self, id_or_secret: String) -> Result<String, TokenError> {
        self.write(Durability::Urgent, move |db| {
            let revoked = db.query_row(
                "UPDATE tokens SET revoked = 1 WHERE id = ? OR hash = ? RETURNING id",
                [&id_or_secret, &text::digest(&id_or_secret)],
                |row| Ok(text_or_empty(row, 0).to_owned()),
            );
            revoked.optional().map_err(StoreError::from)?.ok_or(TokenError::Unknown)
        })
        .await
    }

    /// `None` for a token that is unknown or revoked.
    pub(crate) async fn holder_of(&self, token: &str) -> Result<Option<Holder>, StoreError> {
        let hash = text::digest(token);
        self.read(move |db| {
            let mut query =
                db.prepare_cached(&format!("{SELECT_TOKENS} WHERE hash = ? AND NOT revoked"))?;
            let mut found = query.query([hash])?;
            let Some(row) = found.next()? else { return Ok(None) };
            Ok(Some(decode(db, row)?.holder))
        })
        .await
    }
}

/// Reads a row of `SELECT_TOKENS`.
fn decode(db: &Connection, row: &rusqlite::Row) -> Result<ListedToken, StoreError> {
    let id = text_or_empty(row, 0).to_owned();
    let revoked = row.get(3)?;
    let hash = text_or_empty(row, 1);
    let is_hash = hash.len() == 64 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
    if let Ok(holder) = serde_json::from_str(text_or_empty(row, 2))
        && is_hash
    {
        return Ok(ListedToken { id, holder, revoked });
    }
    let message = format!(
        "token {id} is damaged in the database; on the server, \
         run `reckon token revoke {id}`, and make another with `reckon token create`"
    );
    let damage = Damage { id, message, ended_task: false };
    if !revoked {
        damage.note(db, Subject::Token)?;
    }
    Err(StoreError::Damaged(damage.message))
}

#[async_trait]
impl Gatekeeper for Database {
    async fn admits(&self, token: &str) -> Result<bool, String> {
        match self.holder_of(token).await {
            Ok(holder) => Ok(holder.is_some_and(|holder| holder.role == Role::Worker)),
            Err(StoreError::Damaged(_)) => Ok(false),
            Err(error) => Err(error.to_string()),
        }
    }
}
