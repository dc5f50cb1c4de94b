//! What a job's levels of rules allow together. No I/O.

use std::fmt;
use std::net::IpAddr;

use parking_lot::Mutex;

use crate::net::is_public;
use crate::protocol::{Host, HostRule, NetworkLevel, NetworkMode};

/// The widest private range is `fc00::/7`. A wider one, such as `0.0.0.0/0`, means the internet.
const WIDEST_PRIVATE_PREFIX: u8 = 7;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Destination {
    pub host: Host,
    pub port: u16,
}

impl Destination {
    pub fn of_url(url: &str) -> Option<Self> {
        let url = url::Url::parse(url).ok()?;
        Some(Self { host: Host::parse(url.host_str()?)?, port: url.port_or_known_default()? })
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

pub struct Rules {
    levels: Vec<NetworkLevel>,
    trusted: Vec<Destination>,
    trusted_for_now: Mutex<Vec<Destination>>,
}

impl Rules {
    pub fn new(levels: &[NetworkLevel], trusted: Vec<Destination>) -> Self {
        Self { levels: levels.to_vec(), trusted, trusted_for_now: Mutex::default() }
    }

    pub fn levels(&self) -> &[NetworkLevel] {
        &self.levels
    }

    pub fn open_for_now(&self, hosts: Vec<Destination>) {
        *self.trusted_for_now.lock() = hosts;
    }

    pub fn trusts(&self, host: &Host, port: Option<u16>) -> bool {
        let is_it = |it: &Destination| it.host == *host && port.is_none_or(|port| port == it.port);
        self.trusted.iter().any(is_it) || self.trusted_for_now.lock().iter().any(is_it)
    }

    /// Why a level in `mode` or a stricter one does not allow the name at `port`, or at any port.
    pub fn against_name(&self, mode: NetworkMode, name: &str, port: Option<u16>) -> Option<String> {
        let level = self.lacking(mode, |rule| rule.lists_name(name, port))?;
        (!self.trusts(&Host::Name(name.to_owned()), port))
            .then(|| format!("{level} does not allow it"))
    }

    /// Why a level in `mode` or a stricter one does not allow `to`, which has this `address`.
    pub fn against(&self, mode: NetworkMode, to: &Destination, address: IpAddr) -> Option<String> {
        if self.trusts(&to.host, Some(to.port)) {
            return None;
        }
        let is_public = is_public(address);
        let lacking = self.lacking(mode, |rule| {
            let range = rule.range_with(address, to.port);
            range.is_some_and(|range| is_public || range.prefix_len() >= WIDEST_PRIVATE_PREFIX)
        });
        let Host::Name(name) = &to.host else {
            return lacking.map(|level| format!("{level} does not allow it"));
        };
        self.against_name(mode, name, Some(to.port)).or_else(|| {
            let level = lacking.filter(|_| !is_public)?;
            Some(format!("it has the private address {address}, which {level} does not allow"))
        })
    }

    /// The rules that it takes to reach `to` at `addresses`.
    pub fn needed_for(&self, to: &Destination, addresses: &[IpAddr]) -> Vec<String> {
        if self.trusts(&to.host, Some(to.port)) {
            return Vec::new();
        }
        let private = addresses.iter().filter(|address| !is_public(**address));
        let private = private.map(|&address| Destination { host: Host::Address(address), ..*to });
        private.chain([to.clone()]).map(|it| it.to_string()).collect()
    }

    fn lacking(&self, mode: NetworkMode, lists: impl Fn(&HostRule) -> bool) -> Option<&str> {
        let mut binding = self.levels.iter().filter(|level| level.rules.mode >= mode);
        binding.find(|level| !level.rules.allow.iter().any(&lists)).map(|level| level.of.as_str())
    }
}
