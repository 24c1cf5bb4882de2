//! Bearer tokens. Only their hashes are stored.

use async_trait::async_trait;
use rusqlite::OptionalExtension;
use serde::{Deserialize, Serialize};

use super::database::Durability;
use crate::config::keywords;
use crate::event::now_ms;
use crate::jobs::Gatekeeper;
use crate::server::Database;
use crate::server::problem::{Problem, ProblemKind};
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
pub(crate) struct Listed {
    pub(crate) id: String,
    #[serde(flatten)]
    pub(crate) holder: Holder,
    pub(crate) revoked: bool,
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
    /// Returns its id and the token itself, which cannot be had again.
    pub(crate) async fn create_token(
        &self,
        user: String,
        role: Role,
        projects: Vec<String>,
    ) -> Result<(String, String), Problem> {
        let names = check_user_name(&user)
            .and_then(|()| projects.iter().try_for_each(|name| check_project_name(name)));
        names.map_err(|why| ProblemKind::Invalid.because(why))?;
        let mut random = [0; 28];
        getrandom::fill(&mut random).map_err(std::io::Error::other)?;
        let id = text::hex(&random[..4]);
        let token = format!("reckon_{id}_{}", text::hex(&random[4..]));
        let holder = serde_json::to_string(&Holder { user, role, projects, created_at: now_ms() })?;
        self.write(Durability::Synced, move |db| {
            db.execute(
                "INSERT INTO tokens (id, hash, holder) VALUES (?, ?, ?)",
                [&id, &text::digest(&token), &holder],
            )?;
            Ok((id, token))
        })
        .await
    }

    pub(crate) async fn tokens(&self) -> Result<Vec<Listed>, Problem> {
        self.read(|db| {
            let mut all = db.prepare("SELECT id, holder, revoked FROM tokens ORDER BY rowid")?;
            let listed = all.query_and_then([], |row| {
                Ok(Listed {
                    id: row.get(0)?,
                    holder: serde_json::from_str(&row.get::<_, String>(1)?)?,
                    revoked: row.get(2)?,
                })
            });
            listed?.collect()
        })
        .await
    }

    /// By its id, or by the token itself. Returns the id.
    pub(crate) async fn revoke_token(&self, given: String) -> Result<String, Problem> {
        self.write(Durability::Synced, move |db| {
            let revoked = db.query_row(
                "UPDATE tokens SET revoked = 1 WHERE id = ? OR hash = ? RETURNING id",
                [&given, &text::digest(&given)],
                |row| row.get(0),
            );
            revoked.optional()?.ok_or_else(|| {
                ProblemKind::NotFound
                    .because("there is no such token; `reckon token list` shows their ids")
            })
        })
        .await
    }

    pub(crate) async fn holder_of(&self, token: &str) -> Result<Option<Holder>, Problem> {
        let hash = text::digest(token);
        self.read(move |db| {
            let found = db
                .prepare_cached("SELECT holder FROM tokens WHERE hash = ? AND NOT revoked")?
                .query_row([hash], |row| row.get::<_, String>(0));
            Ok(found.optional()?.map(|holder| serde_json::from_str(&holder)).transpose()?)
        })
        .await
    }
}

#[async_trait]
impl Gatekeeper for Database {
    async fn admits(&self, token: &str) -> Result<bool, String> {
        let holder = self.holder_of(token).await.map_err(|problem| problem.to_string())?;
        Ok(holder.is_some_and(|holder| holder.role == Role::Worker))
    }
}
