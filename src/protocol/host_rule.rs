//! A host that a run asks for, and a rule that lists hosts.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::str::FromStr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

const MAX_NAME_BYTES: usize = 253;
const HTTPS_PORT: u16 = 443;
const FORMS: &str = "write NAME, *.NAME, an address or a range such as 10.1.0.0/16, each with \
                     :PORT or without, or one of @aws, @gcp and @azure";

/// A name in lower case, or an address. However a host is spelled, it has one value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Host {
    Name(String),
    Address(IpAddr),
}

impl Host {
    pub fn parse(text: &str) -> Option<Self> {
        let name = match url::Host::parse(text.strip_suffix('.').unwrap_or(text)).ok()? {
            url::Host::Ipv4(address) => return Some(Self::Address(address.into())),
            url::Host::Ipv6(address) => return Some(Self::Address(address.to_canonical())),
            url::Host::Domain(name) => name,
        };
        if name == "localhost" {
            return Some(Self::Address(Ipv4Addr::LOCALHOST.into()));
        }
        let is_label = |label: &str| {
            !label.is_empty()
                && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        };
        (name.len() <= MAX_NAME_BYTES && name.split('.').all(is_label)).then_some(Self::Name(name))
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => f.write_str(name),
            Self::Address(IpAddr::V4(address)) => address.fmt(f),
            Self::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
        }
    }
}

/// One entry of a list of allowed hosts. Without a port, it lists every port.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostRule {
    hosts: Hosts,
    port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Hosts {
    /// A name, or `*` and the ending of names.
    Names(String),
    Range(IpNet),
    Preset(Preset),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
enum Preset {
    Aws,
    Gcp,
    Azure,
}

impl Preset {
    fn names(self) -> &'static [&'static str] {
        match self {
            Self::Aws => &["*.amazonaws.com", "*.api.aws"],
            Self::Gcp => &["*.googleapis.com", "accounts.google.com"],
            Self::Azure => &[
                "management.azure.com",
                "login.microsoftonline.com",
                "graph.microsoft.com",
                "*.core.windows.net",
                "*.vault.azure.net",
                "*.managedhsm.azure.net",
                "*.azconfig.io",
                "*.azurecr.io",
                "*.azmk8s.io",
            ],
        }
    }
}

impl HostRule {
    /// Whether it lists `name` at `port`, or at any port if none is given.
    pub(crate) fn lists_name(&self, name: &str, port: Option<u16>) -> bool {
        let fits = |pattern: &str| {
            pattern.strip_prefix('*').map_or(pattern == name, |ending| name.ends_with(ending))
        };
        match &self.hosts {
            Hosts::Names(pattern) => port.is_none_or(|port| self.has_port(port)) && fits(pattern),
            Hosts::Preset(preset) => {
                port.is_none_or(|port| port == HTTPS_PORT)
                    && preset.names().iter().any(|it| fits(it))
            }
            Hosts::Range(_) => false,
        }
    }

    /// Its range, if that holds `address` and the rule lists `port`.
    pub(crate) fn range_with(&self, address: IpAddr, port: u16) -> Option<IpNet> {
        match self.hosts {
            Hosts::Range(range) if range.contains(&address) && self.has_port(port) => Some(range),
            _ => None,
        }
    }

    fn has_port(&self, port: u16) -> bool {
        self.port.is_none_or(|own| own == port)
    }
}

impl FromStr for HostRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let refuse = |remedy: &str| format!("{text:?} is not a host to allow; {remedy}");
        let rule = text.trim();
        if let Some(name) = rule.strip_prefix('@') {
            let preset = name.parse().map_err(|_| refuse(FORMS))?;
            return Ok(Self { hosts: Hosts::Preset(preset), port: None });
        }
        if rule.contains("://") {
            return Err(refuse("give its host and port alone, as in example.com:443"));
        }
        // An IPv6 address has colons of its own, and so takes a port only in brackets.
        let has_port = |(hosts, _): &(&str, &str)| hosts.ends_with(']') || !hosts.contains(':');
        let (hosts, port) = match rule.rsplit_once(':').filter(has_port) {
            Some((hosts, port)) => {
                let port = port.parse().ok().filter(|port| *port != 0);
                (hosts, Some(port.ok_or_else(|| refuse("a port is from 1 to 65535"))?))
            }
            None => (rule, None),
        };
        let bare = hosts.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(hosts);
        let hosts = if let Ok(range) = bare.parse::<IpNet>() {
            if range != range.trunc() {
                return Err(refuse(&format!("write the range as {}", range.trunc())));
            }
            Hosts::Range(range)
        } else if let Ok(address) = bare.parse::<IpAddr>() {
            Hosts::Range(address.to_canonical().into())
        } else if hosts == "*" {
            Hosts::Names(hosts.to_owned())
        } else {
            let ending = hosts.strip_prefix("*.");
            match (Host::parse(ending.unwrap_or(hosts)), ending) {
                (Some(Host::Name(name)), Some(_)) => Hosts::Names(format!("*.{name}")),
                (Some(Host::Name(name)), None) => Hosts::Names(name),
                // Any other name that gives an address, such as `10.1`, is likely a mistake.
                (Some(Host::Address(address)), None) if hosts.eq_ignore_ascii_case("localhost") => {
                    Hosts::Range(address.into())
                }
                _ => return Err(refuse(FORMS)),
            }
        };
        Ok(Self { hosts, port })
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.hosts {
            Hosts::Names(pattern) => f.write_str(pattern),
            Hosts::Preset(preset) => write!(f, "@{preset}"),
            Hosts::Range(range) if range.prefix_len() == range.max_prefix_len() => {
                Host::Address(range.addr()).fmt(f)
            }
            Hosts::Range(IpNet::V4(range)) => range.fmt(f),
            Hosts::Range(IpNet::V6(range)) => write!(f, "[{range}]"),
        }?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl TryFrom<String> for HostRule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<HostRule> for String {
    fn from(rule: HostRule) -> Self {
        rule.to_string()
    }
}
