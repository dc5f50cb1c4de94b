//! A site as Nomad's variables hold it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::certificate::Pair;
use super::values::Values;
use crate::nomad::Nomad;
use crate::problem::{Explain, Problem, Result};
use crate::protocol::Secret;

/// No task may read this path.
const RECORD: &str = "outrider/site";
pub const SERVER_SECRETS: &str = "nomad/jobs/outrider-server";
pub const SERVER_CERTIFICATE: &str = "nomad/jobs/outrider-server/server";
pub const PROXY_CERTIFICATE: &str = "nomad/jobs/outrider-proxy/proxy";
/// Every job of a namespace may read this path.
pub const REGISTRY: &str = "nomad/jobs";
pub const REGISTRY_ITEMS: [&str; 2] = ["registry_username", "registry_password"];

pub const REGISTRY_PASSWORD: &str = "OUTRIDER_REGISTRY_PASSWORD";
pub const ADMIN_TOKEN: &str = "OUTRIDER_ADMIN_TOKEN";
pub const PASSWORD: &str = "TFE_ENCRYPTION_PASSWORD";
pub const PREVIOUS_PASSWORD: &str = "OUTRIDER_PREVIOUS_ENCRYPTION_PASSWORD";

pub type Items = BTreeMap<String, String>;

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Variable {
    pub items: Items,
    pub modify_index: u64,
}

/// It holds secrets, so it has no `Debug`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Site {
    pub values: Values,
    /// The keys that a command has changed since the last site file, and `tls` for the certificate.
    pub edited: BTreeSet<String>,
    /// PEM certificates to trust besides the system's.
    pub ca: String,
    /// Raising it replaces the servers.
    pub generation: u64,
    #[serde(skip)]
    pub is_installed: bool,
    #[serde(skip)]
    pub certificate: Option<Pair>,
    /// The server's secret settings, and [`REGISTRY_PASSWORD`].
    #[serde(skip)]
    pub secrets: Items,
}

pub async fn read_variable(nomad: &Nomad, path: &str) -> Result<Option<Variable>> {
    nomad.find(&format!("/v1/var/{path}")).await
}

/// Nomad takes no variable without items, so such a one is deleted.
pub async fn write_variable(nomad: &Nomad, path: &str, items: &Items) -> Result<()> {
    if items.is_empty() {
        return nomad.delete(&format!("/v1/var/{path}"), &[]).await;
    }
    let written = nomad.put(&format!("/v1/var/{path}"), &[], &json!({"Items": items})).await;
    written.map(drop).explain(format_args!("cannot store the Nomad Variable {path}"))
}

impl Site {
    /// Without an installation this has only the secrets that an earlier attempt, or a person, stored.
    pub async fn load(nomad: &Nomad) -> Result<Self> {
        let items = async |path| {
            Ok::<_, Problem>(read_variable(nomad, path).await?.unwrap_or_default().items)
        };
        let mut site = match items(RECORD).await?.get("site") {
            Some(text) => Self {
                is_installed: true,
                ..serde_json::from_str(text)
                    .explain(format_args!("the Nomad Variable {RECORD} is damaged"))?
            },
            None => Self::default(),
        };
        site.secrets = items(SERVER_SECRETS).await?;
        let password = items(REGISTRY).await?.remove("registry_password");
        site.secrets.extend(password.map(|password| (REGISTRY_PASSWORD.to_owned(), password)));
        let mut tls = items(SERVER_CERTIFICATE).await?;
        site.certificate =
            tls.remove("cert").zip(tls.remove("key")).map(|(chain, key)| Pair { chain, key });
        Ok(site)
    }

    pub async fn installed(nomad: &Nomad) -> Result<Self> {
        Some(Self::load(nomad).await?).filter(|site| site.is_installed).ok_or_else(|| {
            Problem::new(format!(
                "`outrider install` has made no site in the namespace `{}`",
                nomad.namespace()
            ))
            .hint("install one, or check NOMAD_ADDR and --site-namespace")
        })
    }

    pub(super) async fn save(&self, nomad: &Nomad) -> Result<()> {
        write_variable(nomad, RECORD, &[("site".to_owned(), serde_json::to_string(self)?)].into())
            .await
    }

    /// The server needs the old encryption password to take a new one.
    pub fn set_secret(&mut self, name: &str, value: &Secret) {
        let old = self.secrets.insert(name.to_owned(), value.expose().to_owned());
        if let Some(old) = old.filter(|old| name == PASSWORD && old != value.expose()) {
            self.secrets.insert(PREVIOUS_PASSWORD.to_owned(), old);
        }
    }

    /// The variables of the site's namespace, by path, without the proxy's.
    pub(super) fn server_variables(&self) -> Vec<(&'static str, Items)> {
        let mut secrets = self.secrets.clone();
        secrets.remove(REGISTRY_PASSWORD);
        let certificate = self.certificate.iter().map(|pair| (SERVER_CERTIFICATE, pair.items()));
        [(SERVER_SECRETS, secrets)]
            .into_iter()
            .chain(certificate)
            .chain(self.registry_variable())
            .collect()
    }

    pub(super) fn registry_variable(&self) -> Option<(&'static str, Items)> {
        let (username, password) =
            (self.values.get("registry_username")?, self.secrets.get(REGISTRY_PASSWORD)?);
        let items = REGISTRY_ITEMS.into_iter().zip([username, password]);
        Some((REGISTRY, items.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()))
    }

    /// The proxy reads its CAs from here and not from its job, so that new ones need no restart.
    pub(super) fn proxy_variable(&self) -> Option<(&'static str, Items)> {
        let mut items = self.certificate.as_ref()?.items();
        items.extend((!self.ca.is_empty()).then(|| ("ca".to_owned(), self.ca.clone())));
        Some((PROXY_CERTIFICATE, items))
    }
}
