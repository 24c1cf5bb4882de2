//! Holds a run's commands to its allowed hosts.
//!
//! The sandbox lets no command connect by itself. The kernel hands each `connect` to reckon
//! (`calls`), which makes the connection if it is allowed. reckon also answers the commands'
//! questions about names (`dns`), and serves as their HTTP proxy (`proxy`). This file decides what
//! is allowed, and keeps the refusals.

#[cfg(target_os = "linux")]
mod calls;
#[cfg(target_os = "linux")]
mod connect;
mod dns;
#[cfg(target_os = "linux")]
mod listeners;
mod proxy;
#[cfg(target_os = "linux")]
mod seccomp;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::timeout;

#[cfg(target_os = "linux")]
pub(super) use self::calls::{enter, serve};
use self::proxy::Upstream;
use crate::advice::{Control, Front};
use crate::attendant::{Attendant, Subject};
use crate::config::AllowedHosts;
use crate::environment::Environment;
use crate::event::RefusedHost;
use crate::text;

/// Nothing listens there. A connection to it is handed to `proxy`.
pub(super) const PROXY: SocketAddr =
    SocketAddr::new(IpAddr::V4(Ipv4Addr::new(127, 0, 0, 254)), 3128);
const TIME_TO_RESOLVE: Duration = Duration::from_secs(10);
/// The most hosts whose refusal is an event.
const MAX_REFUSED: usize = 200;
const MAX_REMEMBERED: usize = 100_000;
const MAX_IN_A_NOTE: usize = 3;

#[derive(Clone)]
pub(crate) struct Firewall {
    hosts: Arc<AllowedHosts>,
    /// A vendor's provider. The user chose its URL, so its address may be private.
    providers: Arc<AllowedHosts>,
    shared: Arc<Shared>,
}

type Listener = Box<dyn Fn(RefusedHost) + Send + Sync>;

struct Shared {
    front: Front,
    upstream: Upstream,
    /// Who can allow a host that is not listed.
    attendant: Option<Attendant>,
    listener: OnceLock<Listener>,
    refusals: Mutex<Refusals>,
    /// The name for which commands were given each address.
    names: Mutex<HashMap<IpAddr, String>>,
    /// The inodes of the sockets on which commands listen.
    own_sockets: Mutex<HashSet<u64>>,
    /// Where reckon itself serves the run.
    own_servers: Mutex<Vec<SocketAddr>>,
}

#[derive(Default)]
struct Refusals {
    count: u64,
    /// Each message, with the number of its latest refusal.
    latest: BTreeMap<String, u64>,
}

/// Why a name leads nowhere.
enum NoAddress {
    /// In words.
    Refused(String),
    Unknown,
}

impl Firewall {
    /// `env` may name a proxy of the user's, through which reckon's own then goes.
    pub(crate) fn new(
        hosts: AllowedHosts,
        env: &Environment,
        front: Front,
        attendant: Option<Attendant>,
    ) -> Self {
        let shared = Shared {
            attendant,
            front,
            upstream: Upstream::of(env),
            listener: OnceLock::new(),
            refusals: Mutex::default(),
            names: Mutex::default(),
            own_sockets: Mutex::default(),
            own_servers: Mutex::default(),
        };
        Self { hosts: Arc::new(hosts), providers: Arc::default(), shared: Arc::new(shared) }
    }

    /// The same, and open to the hosts of these URLs too.
    pub(crate) fn with_providers(&self, urls: &[String]) -> Self {
        let host = |url: &String| {
            let url = reqwest::Url::parse(url).ok()?;
            Some(format!("{}:{}", url.host_str()?, url.port_or_known_default()?))
        };
        let mut hosts: Vec<_> = urls.iter().filter_map(host).collect();
        hosts.retain(|host| AllowedHosts::parse(std::slice::from_ref(host)).is_ok());
        let providers = Arc::new(AllowedHosts::parse(&hosts).unwrap_or_default());
        Self { providers, ..self.clone() }
    }

    /// Opens the way to a server that reckon has started for the run.
    pub(crate) fn admit(&self, server: SocketAddr) {
        self.shared.own_servers.lock().push(server);
    }

    /// `listener` hears of each refused host once.
    pub(crate) fn tell(&self, listener: impl Fn(RefusedHost) + Send + Sync + 'static) {
        let _ = self.shared.listener.set(Box::new(listener));
    }

    pub(super) fn point_at_proxy(env: &mut Environment) {
        for name in ["http_proxy", "https_proxy", "all_proxy"] {
            env.set(name, format!("http://{PROXY}"));
            env.set(name.to_uppercase(), format!("http://{PROXY}"));
        }
        for name in ["no_proxy", "NO_PROXY"] {
            env.set(name, "localhost,127.0.0.1,::1,0.0.0.0,127.0.0.0/8");
        }
        // Or a name would also be tried, and refused, under each of the system's search domains.
        env.set("LOCALDOMAIN", ".");
    }

    /// Counts the refusals so far.
    pub(super) fn mark(&self) -> u64 {
        self.shared.refusals.lock().count
    }

    /// What to tell a command's reader of the refusals since `mark`.
    pub(super) fn notes_since(&self, mark: u64) -> Vec<String> {
        let refusals = self.shared.refusals.lock();
        let recent = refusals.latest.iter().filter(|(_, number)| **number > mark);
        let note = |(message, _)| format!("[reckon's sandbox refused this: {message}.]");
        recent.take(MAX_IN_A_NOTE).map(note).collect()
    }

    /// Returns the message. `private` is where a listed name led.
    fn refuse(&self, host: &str, port: Option<u16>, private: Option<IpAddr>) -> String {
        let host = text::head(host, 253).escape_debug().to_string();
        let front = self.shared.front;
        let message = match (private, port) {
            (Some(address), _) => format!(
                "{host} has the private address {address}; to allow that, the user can also {}",
                front.set_to(Control::AllowHost, &address.to_string())
            ),
            (None, port) => {
                let entry = match port {
                    Some(port) if host.contains(':') => format!("[{host}]:{port}"),
                    Some(port) => format!("{host}:{port}"),
                    None => host.clone(),
                };
                let allow = front.set_to(Control::AllowHost, &entry);
                format!("{entry} is not an allowed host; the user can {allow}")
            }
        };
        self.note(RefusedHost { host, port, message })
    }

    fn note(&self, refused: RefusedHost) -> String {
        let message = refused.message.clone();
        let mut refusals = self.shared.refusals.lock();
        refusals.count += 1;
        let number = refusals.count;
        let is_news = refusals.latest.len() < MAX_REFUSED;
        if !is_news {
            let oldest = refusals.latest.values().min().copied();
            refusals.latest.retain(|_, number| Some(*number) != oldest);
        }
        let is_first = refusals.latest.insert(message.clone(), number).is_none();
        drop(refusals);
        if let Some(listener) = self.shared.listener.get().filter(|_| is_news && is_first) {
            listener(refused);
        }
        message
    }

    fn lists_name(&self, name: &str, port: Option<u16>) -> bool {
        self.hosts.has_name(name, port)
            || self.providers.has_name(name, port)
            || self.has_consent(name)
    }

    fn has_consent(&self, host: &str) -> bool {
        self.shared.attendant.as_ref().is_some_and(|attendant| attendant.has_allowed(host))
    }

    /// Consent to a name is for all its ports, since a look-up has none. That to an address is for one.
    async fn asks_for(&self, host: &str, port: Option<u16>) -> bool {
        let Some(attendant) = &self.shared.attendant else { return false };
        let host = match host.parse().ok().zip(port) {
            Some((address, port)) => SocketAddr::new(address, port).to_string(),
            None => host.to_owned(),
        };
        AllowedHosts::parse(std::slice::from_ref(&host)).is_ok()
            && attendant.allows(Subject::Host(host)).await
    }

    fn lists_address(&self, address: IpAddr, port: Option<u16>) -> bool {
        let is_it = |own: &SocketAddr| own.ip() == address && Some(own.port()) == port;
        self.hosts.has_address(address, port)
            || self.providers.has_address(address, port)
            || self.shared.own_servers.lock().iter().any(is_it)
            || port
                .is_some_and(|port| self.has_consent(&SocketAddr::new(address, port).to_string()))
    }

    /// Whether a listed `name` may lead to `address`.
    fn may_lead_to(&self, name: &str, address: IpAddr, port: Option<u16>) -> bool {
        !is_private(address)
            || self.lists_address(address, port)
            || self.providers.has_name(name, port)
    }

    /// The allowed addresses of a name or an address. A name that is not listed is not even looked
    /// up, since that would carry its text out.
    async fn resolve(&self, host: &str, port: Option<u16>) -> Result<Vec<IpAddr>, NoAddress> {
        if let Ok(address) = host.parse()
            && (self.lists_address(address, port) || self.asks_for(host, port).await)
        {
            return Ok(vec![address]);
        }
        if !self.lists_name(host, port) && !self.asks_for(host, port).await {
            return Err(NoAddress::Refused(self.refuse(host, port, None)));
        }
        let mut addresses = look_up(host).await;
        let first = *addresses.first().ok_or(NoAddress::Unknown)?;
        addresses.retain(|address| self.may_lead_to(host, *address, port));
        if addresses.is_empty() {
            return Err(NoAddress::Refused(self.refuse(host, port, Some(first))));
        }
        let mut names = self.shared.names.lock();
        if names.len() < MAX_REMEMBERED {
            names.extend(addresses.iter().map(|address| (*address, host.to_owned())));
        }
        Ok(addresses)
    }

    /// For a command that gives only an address.
    async fn allows(&self, target: SocketAddr) -> bool {
        let address = target.ip();
        let port = Some(target.port());
        let fits =
            |name: &str| self.lists_name(name, port) && self.may_lead_to(name, address, port);
        if self.lists_address(address, port) || self.name_of(address).is_some_and(|it| fits(&it)) {
            return true;
        }
        // It may have the address from /etc/hosts.
        let names = self.hosts.names().chain(self.providers.names()).filter(|name| fits(name));
        let found = futures::future::join_all(names.map(look_up));
        let found = timeout(Duration::from_secs(1), found).await.unwrap_or_default();
        found.concat().contains(&address)
    }

    fn name_of(&self, address: IpAddr) -> Option<String> {
        self.shared.names.lock().get(&address).cloned()
    }
}

async fn look_up(name: &str) -> Vec<IpAddr> {
    let found = timeout(TIME_TO_RESOLVE, tokio::net::lookup_host((name, 0))).await;
    found.into_iter().flatten().flatten().map(|socket| socket.ip().to_canonical()).collect()
}

/// Whether an address is of this machine or its network, where a cloud keeps its credentials.
fn is_private(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => {
            let is_special = matches!(address.octets(), [0 | 224.., ..] | [100, 64..128, ..]);
            address.is_private() || address.is_loopback() || address.is_link_local() || is_special
        }
        IpAddr::V6(address) => match address.octets() {
            // NAT64 carries an IPv4 address.
            [0, 0x64, 0xff, 0x9b, .., a, b, c, d] => is_private([a, b, c, d].into()),
            // Public addresses lie in 2000::/3.
            [first, ..] => first & 0xe0 != 0x20,
        },
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn enter() -> std::io::Result<()> {
    Err(std::io::Error::other("only Linux has the means"))
}

#[cfg(not(target_os = "linux"))]
pub(super) fn serve(_: &Firewall, _: &std::os::unix::net::UnixStream) -> std::io::Result<()> {
    enter()
}

#[cfg(test)]
mod tests {
    use super::is_private;

    #[test]
    fn which_addresses_are_private() {
        let private = "10.1.2.3 172.16.0.1 192.168.1.1 127.0.0.2 169.254.1.1 0.0.0.0 100.100.1.1 \
                       ::1 :: fe80::1 fd00::1 64:ff9b::a00:1";
        for address in private.split_whitespace() {
            assert!(is_private(address.parse().unwrap()), "{address}");
        }
        for address in ["203.0.113.1", "100.128.0.1", "2001:db8::1"] {
            assert!(!is_private(address.parse().unwrap()), "{address}");
        }
    }
}
