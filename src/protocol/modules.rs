//! Private modules: where a job fetches them, and how it says which it got.

use serde::{Deserialize, Serialize};

use super::Secret;

/// The id of the module registry protocol in service discovery, and its path on Outrider's server.
pub(crate) const MODULES_SERVICE: &str = "modules.v1";
pub(crate) const MODULES_PATH: &str = "/api/registry/v1/modules/";

/// The most modules that a job reports.
pub(crate) const MAX_FETCHED_MODULES: usize = 1000;

/// A private registry that a job may fetch modules from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Registry {
    /// The names that a module's source may use for it.
    pub hosts: Vec<String>,
    /// Its `modules.v1` service. If unset, the engine asks each host for that.
    pub url: Option<String>,
    pub token: Secret,
}

/// A module that the engine has installed from a registry.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct FetchedModule {
    pub source: String,
    pub version: String,
}

/// A source of the form `HOST/NAMESPACE/NAME/PROVIDER`, which `//DIRECTORY` may follow.
#[cfg_attr(not(feature = "server"), allow(dead_code))]
pub(crate) struct RegistrySource<'a> {
    pub host: &'a str,
    pub name: &'a str,
    pub provider: &'a str,
}

impl<'a> RegistrySource<'a> {
    pub fn parse(source: &'a str) -> Option<Self> {
        let package = source.split("//").next()?;
        let [host, _, name, provider] = Vec::from_iter(package.split('/'))[..] else { return None };
        is_host(host).then_some(Self { host, name, provider })
    }
}

/// Whether the engines take `name` for a registry's host, with or without a port.
pub(crate) fn is_host(name: &str) -> bool {
    let (host, port) = name.split_once(':').unwrap_or((name, "443"));
    let is_label = |label: &str| {
        let is_plain = label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        is_plain && (1..=63).contains(&label.len()) && label.trim_matches('-') == label
    };
    let has_labels = host.len() <= 253 && host.contains('.') && host.split('.').all(is_label);
    has_labels && port.bytes().all(|byte| byte.is_ascii_digit()) && port.parse::<u16>().is_ok()
}

/// Whether `host` is the public registry of one of the engines.
pub(crate) fn is_public_registry(host: &str) -> bool {
    let public = ["registry.terraform.io", "registry.opentofu.org"];
    public.iter().any(|it| it.eq_ignore_ascii_case(host))
}
