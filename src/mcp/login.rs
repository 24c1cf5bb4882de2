//! `mcp login` and `mcp logout`: the one part of OAuth that needs a person and a browser.

use std::time::Duration;

use rmcp::transport::auth::{AuthError, AuthorizationRequest, AuthorizationSession};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use crate::mcp::auth::oauth::OAuth;
use crate::mcp::client::connection::Connection;
use crate::mcp::client::spec::{Address, Remote};
use crate::mcp::error::Fault;
use crate::mcp::{ServerSpec, Servers};

const CLIENT_NAME: &str = "reckon";
const CALLBACK: &str = "/callback";
/// A server may ask for more scopes once it has seen the first token, but not for ever.
const MAX_ROUNDS: usize = 2;

fn remote_of(spec: &ServerSpec) -> Result<&Remote, String> {
    match &spec.address {
        Ok(Address::Remote(remote)) => Ok(remote),
        Ok(Address::Program(_)) => {
            Err("is a program, and only HTTP servers have a login".to_owned())
        }
        Err(fault) => Err(fault.clone()),
    }
}

/// Whether there was a login. An error goes on from "the server …".
pub(crate) fn log_out(spec: &ServerSpec) -> Result<bool, String> {
    remote_of(spec)?
        .oauth
        .tokens
        .remove()
        .map_err(|error| format!("has a login that cannot be removed: {error}"))
}

/// Has `visit` take the user to a page, and waits up to `patience` for them to come back.
/// Returns whether a login was needed. An error goes on from "the server …".
pub(crate) async fn log_in(
    servers: &Servers,
    spec: &ServerSpec,
    patience: Duration,
    visit: impl Fn(&str),
) -> Result<bool, String> {
    let remote = remote_of(spec)?;
    let oauth = &remote.oauth;
    let connection = Connection::new(spec, &servers.shared);
    let can_log_in = !oauth.is_unattended() && !remote.has_own_token();
    let mut rounds = 0;
    let outcome = loop {
        let login = oauth.tokens.read();
        let challenge = match connection.try_start().await {
            // Some servers list their tools to anyone, and ask only when one is called.
            Ok(_)
                if can_log_in
                    && rounds == 0
                    && (login.token.is_none() || !login.wanted_scopes.is_empty()) =>
            {
                None
            }
            Ok(_) => break Ok(rounds > 0),
            Err(Fault::Unauthorised(challenge)) if can_log_in && rounds < MAX_ROUNDS => {
                Some(challenge)
            }
            Err(error) => break Err(connection.explain(error)),
        };
        if challenge.is_none() && login.token.is_none() && !oauth.is_offered().await {
            break Ok(false);
        }
        rounds += 1;
        let attempt =
            timeout(patience, authorise(oauth, challenge.clone().or(login.challenge), &visit))
                .await;
        match attempt
            .map_err(|_| format!("got no login within {}", humantime::format_duration(patience)))
        {
            Ok(Ok(())) => {}
            Ok(Err(error)) => break Err(format!("could not be logged in to: {error}")),
            Err(late) => break Err(late),
        }
    };
    connection.close().await;
    outcome
}

async fn authorise(
    oauth: &OAuth,
    challenge: Option<String>,
    visit: &impl Fn(&str),
) -> Result<(), AuthError> {
    let failed = |error: std::io::Error| AuthError::AuthorizationFailed(error.to_string());
    let listener =
        TcpListener::bind(("127.0.0.1", oauth.callback_port.unwrap_or(0))).await.map_err(failed)?;
    // A fixed port is for a client that was registered by hand, and that form is the usual one
    // there.
    let host = if oauth.callback_port.is_some() { "localhost" } else { "127.0.0.1" };
    let origin = format!("http://{host}:{}", listener.local_addr().map_err(failed)?.port());
    let redirect = format!("{origin}{CALLBACK}");

    let (mut manager, takes_url_as_id) =
        oauth.discover(challenge.as_deref().filter(|header| !header.is_empty())).await?;
    manager.set_credential_store(oauth.tokens.clone());
    let earlier = oauth.tokens.read();
    let mut scopes = if oauth.scopes.is_empty() {
        manager.select_initial_scopes(&[]).await
    } else {
        oauth.scopes.clone()
    };
    let missing = oauth.missing_scopes(challenge.as_deref().unwrap_or_default());
    for scope in [earlier.granted_scopes, earlier.wanted_scopes, missing].concat() {
        if !scopes.contains(&scope) {
            scopes.push(scope);
        }
    }

    let mut request = AuthorizationRequest::new(&redirect).with_scopes(&scopes);
    let mut registered_secret = None;
    let (id, secret) = match (&oauth.client_id, &oauth.client_metadata_url) {
        (Some(id), _) => (id.clone(), oauth.client_secret.clone()),
        (None, Some(url)) if takes_url_as_id => (url.clone(), None),
        _ => {
            let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();
            let client = manager.register_client(CLIENT_NAME, &redirect, &scopes).await;
            let client = client.map_err(|error| {
                AuthError::AuthorizationFailed(format!(
                    "{error}; if it needs a client that is registered by hand, set oauth.clientId"
                ))
            })?;
            registered_secret.clone_from(&client.client_secret);
            (client.client_id, client.client_secret)
        }
    };
    request = secret
        .into_iter()
        .fold(request.with_preregistered_client(id), AuthorizationRequest::with_client_secret);
    let session = AuthorizationSession::new(manager, request).await.map_err(|(_, error)| error)?;
    let page = session.get_authorization_url();
    if !page.starts_with("https://") && !page.starts_with("http://") {
        return Err(AuthError::AuthorizationFailed("its login page is no web address".to_owned()));
    }
    visit(page);

    let (target, mut browser) = callback(&listener).await.map_err(failed)?;
    let answer = reqwest::Url::parse(&format!("{origin}{target}"))?;
    let result = match answer.query_pairs().find(|(name, _)| name == "error") {
        Some((_, error)) => Err(AuthError::AuthorizationFailed(error.into_owned())),
        None => session.handle_callback_url(answer.as_str()).await,
    };
    let said = if result.is_ok() {
        "reckon is logged in. You can close this page."
    } else {
        "The login failed. The terminal says why."
    };
    respond(&mut browser, "200 OK", said).await;
    result?;
    let keep = oauth.tokens.update(|login| {
        login.client_secret = registered_secret;
        login.challenge = challenge;
        login.wanted_scopes.clear();
    });
    keep.map_err(failed)
}

/// The path and query of the first request for the callback.
async fn callback(listener: &TcpListener) -> std::io::Result<(String, TcpStream)> {
    loop {
        let (mut stream, _) = listener.accept().await?;
        let mut line = String::new();
        // Browsers open connections on which they send nothing.
        let _ = timeout(
            Duration::from_secs(2),
            BufReader::with_capacity(64 * 1024, (&mut stream).take(64 * 1024)).read_line(&mut line),
        )
        .await;
        match line.split(' ').nth(1).filter(|target| target.starts_with(&format!("{CALLBACK}?"))) {
            Some(target) => return Ok((target.to_owned(), stream)),
            None => respond(&mut stream, "404 Not Found", "").await,
        }
    }
}

async fn respond(stream: &mut TcpStream, status: &str, text: &str) {
    let head = format!(
        "HTTP/1.1 {status}\r\ncontent-type: text/plain\r\ncontent-length: {}\r\nconnection: close",
        text.len()
    );
    let _ = stream.write_all(format!("{head}\r\n\r\n{text}").as_bytes()).await;
}
