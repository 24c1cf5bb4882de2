//! Carries out `token` on the server's database, and prints the result.

use serde::Serialize;

use super::args::TokenCommand;
use crate::cli::Ended;
use crate::cli::invocation::Invocation;
use crate::cli::ui::output;
use crate::server::{Database, ListedToken, Role};

#[derive(Serialize)]
struct Created {
    id: String,
    token: String,
    user: String,
    role: Role,
    projects: Vec<String>,
}

#[derive(Serialize)]
struct Revoked {
    id: String,
    revoked: bool,
}

pub(crate) async fn run(invocation: &Invocation, command: TokenCommand) -> Ended {
    let as_json = invocation.global.json;
    let home = invocation.env.reckon_home()?;
    let database = Database::open(&home)?;
    let tokens = database.tokens().await?;
    // A server makes a token at its first start.
    if tokens.is_empty() {
        output::note(&format!(
            "No server has used {} yet; if yours runs, give this command its RECKON_HOME.",
            home.display()
        ));
    }
    for damage in &tokens.damaged {
        output::warning(damage);
    }
    let tokens = tokens.readable;
    match command {
        TokenCommand::Create { user, project: projects, service, worker, admin } => {
            let role = if admin {
                Role::Admin
            } else if worker {
                Role::Worker
            } else if service {
                Role::Service
            } else {
                Role::User
            };
            let user = user.unwrap_or_else(|| role.to_string());
            let new = database.create_token(user.clone(), role, projects.clone()).await?;
            if as_json {
                output::document(&Created { id: new.id, token: new.secret, user, role, projects });
            } else {
                output::line(&new.secret);
            }
        }
        TokenCommand::List if as_json => output::document(&tokens),
        TokenCommand::List => output::table(&Vec::from_iter(tokens.into_iter().map(table_row))),
        TokenCommand::Revoke { id } => {
            let id = database.revoke_token(id).await?;
            if as_json {
                output::document(&Revoked { id, revoked: true });
            } else {
                output::line(&format!("Revoked {id}."));
            }
        }
    }
    Ok(0)
}

fn table_row(ListedToken { id, holder, revoked }: ListedToken) -> [String; 5] {
    let state = if revoked { "revoked" } else { "" };
    [id, holder.user, holder.role.to_string(), holder.projects.join(","), state.to_owned()]
}
