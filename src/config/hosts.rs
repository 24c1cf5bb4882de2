//! The hosts that commands may reach: `sandbox.allowedHosts`, parsed. Resolves no name.

use std::net::{IpAddr, SocketAddr};

use super::ConfigError;

/// In place of a host, this stands for `REGISTRY_HOSTS`.
const REGISTRIES: &str = "registries";
#[rustfmt::skip]
const REGISTRY_HOSTS: &[&str] = &[
    "index.crates.io", "static.crates.io", "crates.io", "static.rust-lang.org",
    "registry.npmjs.org", "registry.yarnpkg.com", "repo.yarnpkg.com", "npm.jsr.io", "jsr.io",
    "pypi.org", "files.pythonhosted.org",
    "proxy.golang.org", "sum.golang.org",
    "repo.maven.apache.org", "repo1.maven.org", "plugins.gradle.org", "plugins-artifacts.gradle.org",
    "services.gradle.org",
    "rubygems.org", "index.rubygems.org",
    "repo.packagist.org", "packagist.org",
    "api.nuget.org",
];

#[derive(Clone, Debug, PartialEq)]
enum Target {
    Name(String),
    /// Any name that ends with this, which starts with a dot.
    Below(String),
    Address(IpAddr),
}

#[derive(Clone, Debug, PartialEq)]
struct Rule {
    target: Target,
    /// `None` stands for any.
    port: Option<u16>,
}

impl Rule {
    fn parse(entry: &str) -> Option<Self> {
        let address = |address: IpAddr| Target::Address(address.to_canonical());
        if let Ok(socket) = entry.parse::<SocketAddr>() {
            return Some(Self { target: address(socket.ip()), port: Some(socket.port()) });
        }
        if let Ok(bare) = entry.trim_matches(['[', ']']).parse() {
            return Some(Self { target: address(bare), port: None });
        }
        let (host, port) = match entry.split_once(':') {
            Some((host, port)) => (host, Some(port.parse().ok()?)),
            None => (entry, None),
        };
        let host = normal(host);
        let name = host.strip_prefix("*.").unwrap_or(&host);
        // A resolver would take `0x7f.1` for an address.
        let is_name = name.split('.').all(is_label)
            && !name.rsplit('.').next()?.starts_with(|c: char| c.is_ascii_digit());
        let target = match host.strip_prefix('*') {
            Some(ending) => Target::Below(ending.to_owned()),
            None => Target::Name(host.clone()),
        };
        is_name.then_some(Self { target, port })
    }

    fn covers(&self, other: &Self) -> bool {
        let has_target = match (&self.target, &other.target) {
            (Target::Below(ending), Target::Name(name) | Target::Below(name)) => {
                name.ends_with(ending)
            }
            (own, other) => own == other,
        };
        has_target && (self.port.is_none() || self.port == other.port)
    }
}

fn normal(name: &str) -> String {
    name.trim_end_matches('.').to_ascii_lowercase()
}

fn is_label(label: &str) -> bool {
    !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}

#[derive(Clone, Debug, Default)]
pub(crate) struct AllowedHosts {
    /// As the user wrote them.
    pub(crate) entries: Vec<String>,
    rules: Vec<Rule>,
}

impl AllowedHosts {
    pub(crate) fn parse(entries: &[String]) -> Result<Self, ConfigError> {
        let mut rules = Vec::new();
        for entry in entries {
            if entry.trim() == REGISTRIES {
                rules.extend(REGISTRY_HOSTS.iter().filter_map(|host| Rule::parse(host)));
                continue;
            }
            rules.push(Rule::parse(entry.trim()).ok_or_else(|| {
                ConfigError::invalid(format!(
                    "`{entry}` cannot be an allowed host; write a name or an address with no \
                     scheme or path, as in example.com, *.example.com or 10.0.0.5:8080, or the \
                     word {REGISTRIES}"
                ))
            })?);
        }
        Ok(Self { entries: entries.to_vec(), rules })
    }

    /// Whether all that `other` allows is allowed here.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        other.rules.iter().all(|wanted| self.rules.iter().any(|rule| rule.covers(wanted)))
    }

    /// With no `port`, whether some port of it is allowed.
    pub(crate) fn has_name(&self, name: &str, port: Option<u16>) -> bool {
        let name = normal(name);
        name.split('.').all(is_label) && self.has(&Target::Name(name), port)
    }

    /// With no `port`, whether some port of it is allowed.
    pub(crate) fn has_address(&self, address: IpAddr, port: Option<u16>) -> bool {
        self.has(&Target::Address(address.to_canonical()), port)
    }

    fn has(&self, target: &Target, port: Option<u16>) -> bool {
        let wanted = |rule: &Rule| Rule { target: target.clone(), port: port.or(rule.port) };
        self.rules.iter().any(|rule| rule.covers(&wanted(rule)))
    }

    /// The names that are listed in full.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.rules.iter().filter_map(|rule| match &rule.target {
            Target::Name(name) => Some(name.as_str()),
            _ => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::AllowedHosts;

    fn parse(entry: &str) -> Option<AllowedHosts> {
        AllowedHosts::parse(&[entry.to_owned()]).ok()
    }

    #[test]
    fn what_an_entry_covers() {
        for (entry, other, wanted) in [
            ("Example.com.", "example.com:443", true),
            ("example.com:443", "example.com", false),
            ("example.com", "a.example.com", false),
            ("*.example.com", "a.b.example.com:1", true),
            ("*.example.com", "*.a.example.com", true),
            ("*.example.com", "example.com", false),
            ("*.example.com", "badexample.com", false),
            ("registries", "pypi.org", true),
            ("pypi.org", "registries", false),
            ("10.0.0.5", "[::ffff:10.0.0.5]:80", true),
            ("::1", "[::1]:80", true),
        ] {
            assert_eq!(parse(entry).unwrap().covers(&parse(other).unwrap()), wanted, "{entry}");
        }
    }

    #[test]
    fn what_is_no_host() {
        for entry in ["", "*", "*x.com", "a.*.com", "https://a.com", "a.com/b", "a:x", "127.1"] {
            assert!(parse(entry).is_none(), "{entry}");
        }
    }
}
