//! Finds the private registries from which `outrider run` may fetch modules, with the user's tokens.

use std::path::Path;
use std::time::Duration;

use super::settings::text;
use crate::cli_config::comparable;
use crate::client::{Api, Server, locate};
use crate::folder::{Module, remote_sources};
use crate::problem::Result;
use crate::protocol::{MODULES_PATH, Registry, RegistrySource, is_public_registry};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

/// Returns the user's server, and each other host that a module's source names and that the user
/// has a token for. If two servers claim a name, the earlier gets it.
pub(super) async fn of_user(directory: &Path, http: &reqwest::Client) -> Vec<Registry> {
    let mut sources = remote_sources(directory);
    sources.retain(|source| !is_of_public_registry(source));
    if sources.is_empty() {
        return Vec::new();
    }
    let backend = Module::readings(directory, None)
        .unwrap_or_default()
        .pop()
        .and_then(|module| module.backend);
    let of_block = backend.as_ref().and_then(|it| it.setting("hostname").ok().flatten());
    let address = text("TFE_ADDRESS").or_else(|| text("TF_CLOUD_HOSTNAME"));
    let token = text("TFE_TOKEN").map(|token| (token.into(), "TFE_TOKEN".to_owned()));
    let usual = locate(address.as_deref(), token).ok();
    let stored = |host: &str| locate(Some(host), None).ok();

    let mut found = Vec::<Registry>::new();
    let mut servers = Vec::from_iter(of_block.and_then(stored).into_iter().chain(usual));
    servers.dedup_by(|a, b| a.address == b.address);
    for server in servers {
        found.extend(outriders(server, http).await);
    }
    for source in sources.iter().filter_map(|source| RegistrySource::parse(source)) {
        let host = comparable(source.host);
        if !found.iter().any(|registry| registry.hosts.contains(&host))
            && let Some(server) = stored(&host)
        {
            let plain = Registry { hosts: vec![host], url: None, token: server.token.clone() };
            found.extend(outriders(server, http).await.into_iter().chain([plain]));
        }
    }
    found
}

fn is_of_public_registry(source: &str) -> bool {
    let has_no_host = source
        .split("//")
        .next()
        .is_some_and(|package| package.split('/').count() == 3 && !package.contains(['.', ':']));
    has_no_host || RegistrySource::parse(source).is_some_and(|it| is_public_registry(it.host))
}

/// The server's registry with all its names, if it answers as Outrider does.
async fn outriders(server: Server, http: &reqwest::Client) -> Option<Registry> {
    let mut api = Api::new(http.clone(), server, "default".to_owned());
    api.patience = Duration::ZERO;
    let asked = tokio::time::timeout(ANSWER_TIMEOUT, of_server(&api)).await;
    let cause = match asked {
        Ok(Ok(registry)) => return Some(registry),
        Ok(Err(problem)) => problem.message().to_owned(),
        Err(_) => "it does not answer".to_owned(),
    };
    tracing::warn!("cannot ask {} for its registry's other names: {cause}", api.address);
    None
}

pub(super) async fn of_server(api: &Api) -> Result<Registry> {
    let aliases = api.list(&api.all("registry-aliases"), &[]).await?;
    let hosts = aliases.iter().filter(|alias| alias.text("kind") == "host");
    Ok(Registry {
        hosts: hosts.map(|alias| comparable(alias.text("name"))).collect(),
        url: Some(format!("{}{MODULES_PATH}", api.address)),
        token: api.token().clone(),
    })
}
