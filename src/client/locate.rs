//! Finds the server's address and a token for it, where the stock CLIs would.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use url::Url;

use crate::cli_config::{CliConfig, Found, files};
use crate::problem::{Explain, Problem, Result};
use crate::protocol::{EngineKind, Secret};

/// The name under which `outrider server` writes its `cli.tfrc`.
pub(crate) const DEFAULT_HOST: &str = "outrider.internal";

pub struct Server {
    pub address: String,
    pub token: Secret,
    /// Where the token came from, for an error.
    pub token_source: String,
}

/// `address` is a URL or a host name. A stored token goes only to the host that it was stored for.
pub fn locate(address: Option<&str>, token: Option<(Secret, String)>) -> Result<Server> {
    let is_url = address.is_some_and(|address| address.contains("://"));
    // With both a URL and a token no CLI configuration is read, so a broken one cannot fail a CI
    // job.
    let configs = if is_url && token.is_some() { Vec::new() } else { read_configs()? };
    let host = address.unwrap_or(DEFAULT_HOST).trim().trim_end_matches('/');
    let address = match configs.iter().find_map(|config| config.address_of(host)) {
        Some(configured) => configured.to_owned(),
        None if is_url => host.trim_end_matches("/api/v2").to_owned(),
        None if address.is_some() => format!("https://{}", host.trim_end_matches("/api/v2")),
        None => {
            return Err(Problem::new("no server is named").hint(
                "set TFE_ADDRESS and TFE_TOKEN; or set TF_CLI_CONFIG_FILE to the cli.tfrc that `outrider server` writes",
            ));
        }
    };
    let url = Url::parse(&address).ok().filter(|url| {
        ["http", "https"].contains(&url.scheme())
            && url.username().is_empty()
            && url.password().is_none()
    });
    let url = url.ok_or_else(|| {
        Problem::new("the server's address is not a plain HTTP or HTTPS URL")
            .hint("write it as https://outrider.example.com")
    })?;
    let token = if token.is_some() { token } else { stored_token(&configs, &url, host)? };
    let (token, token_source) = token.ok_or_else(|| {
        Problem::new(format!("there is no token for {address}"))
            .hint("set TFE_TOKEN, pass --token-file, or run `terraform login HOST`")
    })?;
    let token = token.expose().trim_start_matches('\u{feff}').trim();
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Problem::new(format!("what {token_source} holds is not a token"))
            .hint("give the token alone, on one line"));
    }
    Ok(Server { address, token: token.into(), token_source })
}

/// The server addresses that the CLI configuration's `host` blocks give for `host`.
pub(crate) fn addresses_of(host: &str) -> Vec<String> {
    let configs = read_configs().unwrap_or_default();
    configs.iter().filter_map(|config| Some(config.address_of(host)?.to_owned())).collect()
}

fn stored_token(configs: &[CliConfig], url: &Url, asked: &str) -> Result<Option<Found>> {
    // Each configuration may point `outrider.internal` at another server, so a token is taken only
    // from the configuration that defines its alias.
    let mut names: Vec<_> = configs
        .iter()
        .flat_map(|config| config.aliases_of(url).map(move |alias| (config, alias)))
        .collect();
    names.sort_by_key(|(_, alias)| !alias.eq_ignore_ascii_case(asked));
    // The CLIs reach a host that has no `host` block by HTTPS alone.
    if url.scheme() == "https" {
        names.extend(configs.iter().map(|config| (config, url.authority())));
    }
    let mut failure = None;
    for (config, host) in names {
        match config.token_for(host) {
            Ok(None) => {}
            Err(problem) => failure = failure.or(Some(problem)),
            found => return found,
        }
    }
    failure.map_or(Ok(None), Err)
}

/// Reads only the file that the environment names, as the CLIs do. Without one, it reads
/// Terraform's files, OpenTofu's and the server's `cli.tfrc`.
fn read_configs() -> Result<Vec<CliConfig>> {
    let home = std::env::home_dir().unwrap_or_default();
    let empty = |engine| CliConfig::new(&files::directory(engine, &home));
    if let Some((file, variable)) = files::named_file() {
        let body = files::read(&file).hint(format!("correct that file, or {variable}"))?;
        let mut config = empty(EngineKind::Terraform);
        config.add(&body, &file);
        return Ok(vec![config]);
    }
    let read = |file: &Path| {
        files::read(file).inspect_err(|problem| tracing::warn!("{problem}; passing it over"))
    };
    let mut bodies = BTreeMap::new();
    let mut merged = |mut config: CliConfig, files: Vec<PathBuf>| {
        for file in files {
            let body =
                bodies.entry(file.clone()).or_insert_with(|| read(&file).unwrap_or_default());
            config.add(body, &file);
        }
        config
    };
    let [terraform, tofu] = [EngineKind::Terraform, EngineKind::Tofu]
        .map(|engine| merged(empty(engine), files::files_of(engine, &home)));
    let data_dir = files::path_in("OUTRIDER_DATA_DIR").unwrap_or_else(|| home.join(".outrider"));
    Ok(vec![terraform, tofu, merged(CliConfig::default(), vec![data_dir.join("cli.tfrc")])])
}
