//! Finds the server's address and a token for it, where the stock CLIs would.

use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use serde_json::Value;
use url::Url;

use crate::problem::{Explain, Problem, Result};
use crate::protocol::Secret;

/// The name under which `outrider server` writes its `cli.tfrc`.
const DEFAULT_HOST: &str = "outrider.internal";
const MAX_CONFIG_BYTES: u64 = 1 << 20;

pub struct Server {
    pub address: String,
    pub token: Secret,
    /// Where the token came from, for an error.
    pub token_source: String,
}

struct CliConfig {
    path: PathBuf,
    content: Value,
}

/// `address` is a URL or a host name. A stored token goes only to the host that it was stored for.
pub fn locate(address: Option<&str>, token: Option<(Secret, String)>) -> Result<Server> {
    let is_url = address.is_some_and(|address| address.contains("://"));
    // A CI job that is told both has no reason to fail on a file.
    let configs = if is_url && token.is_some() { Vec::new() } else { read_configs()? };
    let host = address.unwrap_or(DEFAULT_HOST).trim().trim_end_matches('/');
    let address = match configs.iter().find_map(|config| config.address_of(host)) {
        Some(configured) => configured,
        None if is_url => host.to_owned(),
        None if address.is_some() => format!("https://{host}"),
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
    let address = address.trim_end_matches("/api/v2").to_owned();
    let (token, token_source) =
        token.or_else(|| stored_token(&configs, &url, &address)).ok_or_else(|| {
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

fn stored_token(configs: &[CliConfig], url: &Url, address: &str) -> Option<(Secret, String)> {
    let in_environment = |host: &str| {
        let name = format!("TF_TOKEN_{}", host.replace('-', "__").replace('.', "_"));
        Some((std::env::var(&name).ok().filter(|token| !token.is_empty())?.into(), name))
    };
    let in_file = |config: &CliConfig, host: &str| {
        let token = config.content["credentials"][host]["token"].as_str()?;
        Some((token.into(), format!("`{}`", config.path.display())))
    };
    // Files differ in what `outrider.internal` stands for, so that name counts only within a file.
    let by_alias = configs.iter().find_map(|config| {
        let mut hosts = config.content["host"].as_object()?.keys();
        let host = hosts.find(|host| config.address_of(host).as_deref() == Some(address))?;
        in_environment(host).or_else(|| in_file(config, host))
    });
    // The CLIs reach a host that has no `host` block by HTTPS alone.
    let host = &url[url::Position::BeforeHost..url::Position::AfterPort];
    let by_name =
        || in_environment(host).or_else(|| configs.iter().find_map(|config| in_file(config, host)));
    by_alias.or_else(|| (url.scheme() == "https").then(by_name).flatten())
}

impl CliConfig {
    fn address_of(&self, host: &str) -> Option<String> {
        let api = self.content["host"][host]["services"]["tfe.v2"].as_str()?;
        Some(api.trim_end_matches('/').strip_suffix("/api/v2")?.to_owned())
    }

    fn read(path: &Path) -> Result<Option<Self>> {
        let mut bytes = Vec::new();
        match std::fs::File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => file?.take(MAX_CONFIG_BYTES).read_to_end(&mut bytes)?,
        };
        let text = String::from_utf8_lossy(&bytes).replace("\r\n", "\n");
        let text = text.trim_start_matches('\u{feff}');
        // A parser's own error would quote the line, which may hold a token.
        let content = serde_json::from_str(text).ok().or_else(|| hcl::from_str(text).ok());
        let content = content.ok_or_else(|| Problem::new("it is neither HCL nor JSON"))?;
        Ok(Some(Self { path: path.to_owned(), content }))
    }
}

/// The named file alone, as with the CLIs; else their usual files, then the server's own.
fn read_configs() -> Result<Vec<CliConfig>> {
    let variable =
        |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    if let Some(path) = variable("TF_CLI_CONFIG_FILE") {
        let config = CliConfig::read(&path)
            .explain(format_args!("cannot read `{}`", path.display()))
            .hint("correct that file, or TF_CLI_CONFIG_FILE")?;
        return Ok(config.into_iter().collect());
    }
    let home = std::env::home_dir().unwrap_or_default();
    let data_dir = variable("OUTRIDER_DATA_DIR").unwrap_or_else(|| home.join(".outrider"));
    let usual = [".terraformrc", ".tofurc", ".terraform.d/credentials.tfrc.json"];
    let paths = usual.map(|name| home.join(name)).into_iter().chain([data_dir.join("cli.tfrc")]);
    let read = |path: PathBuf| {
        CliConfig::read(&path)
            .inspect_err(|problem| tracing::warn!("passing over `{}`: {problem}", path.display()))
            .ok()?
    };
    Ok(paths.filter_map(read).collect())
}
