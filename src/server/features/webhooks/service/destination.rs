//! Where a webhook may lead. A workspace's admin must not reach the server's own network through one.

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Host, Url};

use crate::net::{Network, is_public};
use crate::protocol::Secret;
use crate::server::base::{Failure, Result};

const MAX_URL_BYTES: usize = 2048;

#[derive(Debug, thiserror::Error)]
#[error("the URL leads to a private address, which only an operator may set")]
pub struct PrivateAddress;

pub fn check_url(text: &Secret) -> Result<Url> {
    let is_fit = |url: &Url| ["http", "https"].contains(&url.scheme());
    let url = Some(text.expose()).filter(|text| text.len() <= MAX_URL_BYTES);
    url.and_then(|text| Url::parse(text).ok()).filter(is_fit).ok_or_else(|| {
        Failure::invalid(format!("`url` is an http or https URL of at most {MAX_URL_BYTES} bytes"))
    })
}

/// Whether the URL's host is a private IP address. Such a host is not resolved, so [`PublicOnly`]
/// never sees it.
pub fn names_private_address(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => !is_public(address.into()),
        Some(Host::Ipv6(address)) => !is_public(address.into()),
        _ => false,
    }
}

/// A resolver that refuses private addresses. It checks the very addresses that are connected to,
/// so a name cannot resolve differently in between.
pub struct PublicOnly {
    proxies: Vec<String>,
}

impl PublicOnly {
    pub fn new(network: &Network) -> Self {
        let host = |proxy: &Secret| {
            let authority = proxy.expose().split("://").last()?;
            Some(Url::parse(&format!("http://{authority}")).ok()?.host_str()?.to_owned())
        };
        let proxies = network.https_proxy.iter().chain(&network.http_proxy);
        Self { proxies: proxies.filter_map(host).collect() }
    }

    /// Whether `host` is a proxy. A proxy may have a private address, so it must not be a
    /// destination.
    pub fn is_proxy(&self, host: &str) -> bool {
        self.proxies.iter().any(|proxy| proxy == host)
    }
}

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        let is_proxy = self.is_proxy(name.as_str());
        Box::pin(async move {
            let found: Vec<_> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            if is_proxy || found.iter().all(|address| is_public(address.ip())) {
                Ok(Box::new(found.into_iter()) as Addrs)
            } else {
                Err(PrivateAddress.into())
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_known_as_private_however_it_is_written() {
        let is_private =
            |host: &str| names_private_address(&format!("http://{host}/").parse().unwrap());
        let private = "127.0.0.1 2130706433 0x7f.1 0.0.0.0 10.1.2.3 172.31.0.1 192.168.0.1 169.254.7.7 \
            100.64.0.1 224.0.0.1 [::1] [::] [fd00::1] [fe80::1] [::ffff:10.0.0.1] [64:ff9b::a00:1] \
            [2002:7f00:1::]";
        for host in private.split_whitespace() {
            assert!(is_private(host), "{host}");
        }
        for host in ["203.0.113.7", "[2001:db8::1]", "[64:ff9b::cb00:7107]", "hooks.example"] {
            assert!(!is_private(host), "{host}");
        }
    }
}
