//! What the command does, in a build with the feature `server`.

use serde_json::json;

use super::TokenCommand;
use crate::cli::Ended;
use crate::cli::commands::service::{database, not_stored};
use crate::cli::invocation::Invocation;
use crate::cli::ui::output;
use crate::server::Role;

pub(crate) async fn run(invocation: &Invocation, command: TokenCommand) -> Ended {
    let (database, is_json) = (database(invocation)?, invocation.global.json);
    // A server makes a token at its first start.
    if database.tokens().await.map_err(not_stored)?.is_empty() {
        let home = invocation.env.reckon_home()?;
        output::note(&format!(
            "No server has used {} yet; if yours runs, give this command its RECKON_HOME.",
            home.display()
        ));
    }
    match command {
        TokenCommand::Create { user, project, service, worker, admin } => {
            let roles = [(admin, Role::Admin), (worker, Role::Worker), (service, Role::Service)];
            let role = roles
                .into_iter()
                .find(|(is_given, _)| *is_given)
                .map_or(Role::User, |(_, role)| role);
            let user = user.unwrap_or_else(|| role.to_string());
            let (id, token) = database
                .create_token(user.clone(), role, project.clone())
                .await
                .map_err(not_stored)?;
            if is_json {
                output::document(
                    &json!({ "id": id, "token": token, "user": user, "role": role, "projects": project }),
                )
            } else {
                output::line(&token)
            }
        }
        TokenCommand::List if is_json => {
            output::document(&database.tokens().await.map_err(not_stored)?)
        }
        TokenCommand::List => {
            let rows = database.tokens().await.map_err(not_stored)?.into_iter().map(|token| {
                [
                    token.id,
                    token.holder.user,
                    token.holder.role.to_string(),
                    token.holder.projects.join(","),
                    if token.revoked { "revoked" } else { "" }.to_owned(),
                ]
            });
            output::table(&rows.collect::<Vec<_>>());
        }
        TokenCommand::Revoke { id } => {
            let id = database.revoke_token(id).await.map_err(not_stored)?;
            if is_json {
                output::document(&json!({ "id": id, "revoked": true }))
            } else {
                output::line(&format!("Revoked {id}."))
            }
        }
    }
    Ok(0)
}
