//! Which forge a remote belongs to, and the token for it.

use reqwest::Url;

use crate::config::{ForgeKind, ForgeSettings};
use crate::environment::Environment;
use crate::jobs::remote::{Place, Remote};

pub(crate) const TOKEN_VARIABLES: [&str; 3] = ["GITHUB_TOKEN", "GH_TOKEN", "GITEA_TOKEN"];
const GITHUB: &str = "github.com";
const GITEA_API: &str = "/api/v1";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ForgeDialect {
    GitHub,
    Gitea,
}

#[derive(Clone)]
pub(crate) struct Forge {
    pub(crate) dialect: ForgeDialect,
    pub(crate) api: Url,
    pub(crate) owner: String,
    pub(crate) name: String,
    pub(crate) token: String,
    pub(crate) token_variable: &'static str,
}

impl Forge {
    /// `None` for a remote that gets only a push. A forge from a config file counts only for the
    /// remotes on its own host, and one from flags for any.
    pub(crate) fn of(
        remote: &Remote,
        settings: &ForgeSettings,
        by_flag: bool,
        env: &Environment,
    ) -> Result<Option<Self>, String> {
        let url = settings.url.as_deref().map(api_url).transpose()?;
        let is_github = matches!(remote.host(), Some(GITHUB | "www.github.com" | "ssh.github.com"));
        if !by_flag
            && url.is_none()
            && settings.kind.is_some_and(|kind| kind != ForgeKind::None)
            && !is_github
        {
            return Err(
                "forge.kind needs forge.url, or the token would go to any repository's host"
                    .to_owned(),
            );
        }
        let applies =
            by_flag || url.as_ref().zip(remote.host()).is_some_and(|(api, host)| serves(api, host));
        let (kind, url) = if applies || settings.kind == Some(ForgeKind::None) {
            (settings.kind, url)
        } else {
            (None, None)
        };
        let dialect = match (kind, &url) {
            (Some(ForgeKind::None), _) => return Ok(None),
            (Some(ForgeKind::GitHub), _) => ForgeDialect::GitHub,
            (Some(ForgeKind::Gitea), _) => ForgeDialect::Gitea,
            (None, Some(url)) if url.path().ends_with(GITEA_API) => ForgeDialect::Gitea,
            (None, _) if is_github => ForgeDialect::GitHub,
            (None, Some(_)) => {
                return Err("--forge-url needs --forge github or --forge gitea".to_owned());
            }
            (None, None) => return Ok(None),
        };
        let [prefix @ .., owner, name] = &remote.path[..] else {
            return Err(format!(
                "{} does not end in OWNER/REPOSITORY; pass --forge none to push without a pull request",
                remote.url
            ));
        };
        let mut api = match (url, &remote.place, dialect) {
            (Some(url), ..) => url,
            (None, _, ForgeDialect::GitHub) if is_github => api_url("https://api.github.com")?,
            (None, Place::Local, _) => {
                return Err(
                    "a local repository has no forge of its own; pass --forge-url".to_owned()
                );
            }
            (None, place, _) => {
                let root = match place {
                    Place::Http(url) => {
                        [&[url.origin().ascii_serialization()], prefix].concat().join("/")
                    }
                    _ => format!("https://{}", remote.host().unwrap_or_default()),
                };
                api_url(
                    &(root + if dialect == ForgeDialect::GitHub { "/api/v3" } else { GITEA_API }),
                )?
            }
        };
        if dialect == ForgeDialect::Gitea && api.path() == "/" {
            api.set_path(GITEA_API);
        }
        let variables = if dialect == ForgeDialect::GitHub {
            &TOKEN_VARIABLES[..2]
        } else {
            &TOKEN_VARIABLES[2..]
        };
        let found = variables.iter().find_map(|name| Some((*name, env.get(name)?.trim())));
        let Some((token_variable, token)) = found.filter(|(_, token)| {
            !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic())
        }) else {
            return Err(format!(
                "a pull request needs a token in {}; set it, or pass --forge none to push without one",
                variables[0]
            ));
        };
        Ok(Some(Self {
            dialect,
            api,
            owner: owner.clone(),
            name: name.clone(),
            token: token.to_owned(),
            token_variable,
        }))
    }

    /// Whether git may show the token to `remote`.
    pub(crate) fn hosts(&self, remote: &Remote) -> bool {
        let Place::Http(url) = &remote.place else { return false };
        url.scheme() == self.api.scheme()
            && url.port() == self.api.port()
            && url.host_str().is_some_and(|host| serves(&self.api, host))
    }
}

/// GitHub and its hosted Enterprise keep the API on a host of its own.
fn serves(api: &Url, host: &str) -> bool {
    let has_own_host = host == GITHUB || host.ends_with(".ghe.com");
    api.host_str()
        .is_some_and(|own| own == host || (has_own_host && own.strip_prefix("api.") == Some(host)))
}

fn api_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text.trim().trim_end_matches('/')).ok();
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && url.password().is_none()
    };
    url.filter(is_plain).ok_or_else(|| "the forge's URL must be the base of its API, with no password, as in https://git.example.com/api/v1".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_forge_and_who_may_see_its_token() {
        let mut env = Environment::default();
        env.extend([("GITHUB_TOKEN", "a"), ("GITEA_TOKEN", "b")]);
        let (github, gitea) = (Some(ForgeKind::GitHub), Some(ForgeKind::Gitea));
        let own = Some("https://git.test/api/v1");
        for (remote, kind, url, by_flag, wanted) in [
            ("https://github.com/o/r.git", None, None, false, "https://api.github.com/ o/r a git"),
            ("git@github.com:o/r.git", None, None, false, "https://api.github.com/ o/r a"),
            ("http://github.com/o/r", None, None, false, "https://api.github.com/ o/r a"),
            ("https://github.com.evil.test/o/r", None, None, false, "none"),
            ("https://github.com@evil.test/o/r", None, None, false, "none"),
            ("https://github.com/o/r", Some(ForgeKind::None), None, true, "none"),
            ("https://ghe.test/o/r/", github, None, true, "https://ghe.test/api/v3 o/r a git"),
            (
                "https://git.test/sub/o/r",
                gitea,
                None,
                true,
                "https://git.test/sub/api/v1 o/r b git",
            ),
            (
                "ssh://git@git.test:2222/o/r",
                gitea,
                Some("https://git.test/"),
                false,
                "https://git.test/api/v1 o/r b",
            ),
            ("https://git.test:8443/o/r", None, own, true, "https://git.test/api/v1 o/r b"),
            ("https://other.test/o/r", gitea, own, true, "https://git.test/api/v1 o/r b"),
            ("https://other.test/o/r", gitea, own, false, "none"),
            ("https://other.test/o/r", gitea, None, false, "needs forge.url"),
            ("https://github.com/o/r", gitea, own, false, "https://api.github.com/ o/r a git"),
        ] {
            let remote = Remote::parse(remote, "/".as_ref(), &env).unwrap();
            let settings = ForgeSettings { kind, url: url.map(str::to_owned) };
            let found = match Forge::of(&remote, &settings, by_flag, &env) {
                Ok(Some(forge)) => {
                    let git = if forge.hosts(&remote) { " git" } else { "" };
                    format!("{} {}/{} {}{git}", forge.api, forge.owner, forge.name, forge.token)
                }
                Ok(None) => "none".to_owned(),
                Err(why) => why,
            };
            assert!(
                found == wanted || (wanted.starts_with("needs") && found.contains(wanted)),
                "{}: {found}",
                remote.url
            );
        }
    }
}
