//! A token that a command of the user's prints.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::LoginError;
use crate::environment::{Environment, Secrets};
use crate::process::output_of;
use crate::text;

pub(super) const DEADLINE: Duration = Duration::from_mins(1);
const LIFETIME: Duration = Duration::from_mins(5);

pub(in crate::model::providers) struct TokenSource {
    command: String,
    env: Environment,
    secrets: Secrets,
    last: Mutex<Option<Token>>,
}

#[derive(Clone)]
struct Token {
    value: String,
    good_until: Instant,
}

impl TokenSource {
    pub(super) fn new(command: &str, env: &Environment, secrets: &Secrets) -> Self {
        Self {
            command: command.to_owned(),
            env: env.clone(),
            secrets: secrets.clone(),
            last: Mutex::default(),
        }
    }

    pub(super) async fn token(&self) -> Result<String, LoginError> {
        let last = self.last.lock().clone();
        let may_pass = last.is_some();
        if let Some(token) = last.filter(|token| Instant::now() < token.good_until) {
            return Ok(token.value);
        }
        let failed = |why| LoginError { message: format!("agent.apiKeyCommand {why}"), may_pass };
        let value = self.run().await.map_err(failed)?;
        self.secrets.learn("token", &value);
        *self.last.lock() =
            Some(Token { value: value.clone(), good_until: Instant::now() + LIFETIME });
        Ok(value)
    }

    pub(super) fn forget(&self) {
        if let Some(token) = self.last.lock().as_mut() {
            token.good_until = Instant::now();
        }
    }

    async fn run(&self) -> Result<String, String> {
        let output = output_of("/bin/sh", &["-c", &self.command], &self.env, DEADLINE).await;
        let output = output.map_err(|error| format!("failed: {error}"))?;
        if !output.status.success() {
            let said = text::lenient(&output.stderr);
            return Err(format!("failed ({}): {}", output.status, text::tail(said.trim(), 500)));
        }
        let token = text::decode(&output.stdout).trim().trim_start_matches("Bearer ").to_owned();
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err("must print the token alone, and anything else to stderr".to_owned());
        }
        Ok(token)
    }
}
