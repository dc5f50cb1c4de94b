//! How the installer, and then people, reach a site.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use reqwest::tls::TlsInfo;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::record::{ADMIN_TOKEN, PASSWORD, SERVER_SECRETS, Site};
use super::tasks::PAUSE;
use crate::client::{Api, Server};
use crate::net::{Network, send};
use crate::nomad::Nomad;
use crate::problem::{Explain, Problem, Result};
use crate::protocol::Secret;
use crate::server::{HOSTNAME, ORGANIZATION, cli_config_text, write_private_file};

/// How long the proxy may take to find new servers, or to load a certificate.
const PATIENCE: Duration = Duration::from_secs(30);

async fn address(site: &Site, nomad: &Nomad) -> Result<String> {
    if let Some(hostname) = site.values.get("hostname") {
        return Ok(format!("https://{hostname}"));
    }
    let services: Vec<Value> = nomad.list("/v1/service/outrider").await?;
    let service = services.first().ok_or_else(|| {
        Problem::new("the site's server is not running").hint(format!(
            "see `nomad job status -namespace {} outrider-server`",
            nomad.namespace()
        ))
    })?;
    let host = service["Address"].as_str().unwrap_or_default();
    let host = if host.contains(':') { format!("[{host}]") } else { host.to_owned() };
    Ok(format!("http://{host}:{}", service["Port"]))
}

fn token(site: &Site) -> Secret {
    site.secrets.get(ADMIN_TOKEN).map_or("", String::as_str).into()
}

/// A client of the site's API, through its public name and as its first admin.
pub async fn api(site: &Site, nomad: &Nomad, network: &Network) -> Result<Api> {
    let mut ca = tempfile::NamedTempFile::new()?;
    ca.write_all(site.ca.as_bytes())?;
    let network =
        Network { ca_file: (!site.ca.is_empty()).then(|| ca.path().to_owned()), ..network.clone() };
    // A connection that is kept would not show a new certificate.
    let http = network.builder()?.tls_info(true).pool_max_idle_per_host(0).build()?;
    let token_source = format!(
        "the site's secrets, where `outrider site secret {ADMIN_TOKEN}` puts another operator's"
    );
    let server = Server { address: address(site, nomad).await?, token: token(site), token_source };
    let mut api = Api::new(http, server, ORGANIZATION.to_owned());
    api.patience = PATIENCE;
    Ok(api)
}

/// Waits until the site answers under its name, with its own certificate.
pub(super) async fn await_answer(site: &Site, api: &Api) -> Result<()> {
    let expected = site.certificate.as_ref().and_then(|pair| pair.leaf());
    let ask = async || {
        let answer =
            send(api.http.get(format!("{}/_health_check", api.address)).timeout(PATIENCE)).await?;
        let served = answer.extensions().get::<TlsInfo>().and_then(TlsInfo::peer_certificate);
        // A load balancer may end TLS with a certificate of its own, which is as good once it lasts.
        Ok::<_, Problem>(served == expected.as_deref())
    };
    let deadline = Instant::now() + PATIENCE;
    loop {
        match ask().await {
            Ok(true) => return Ok(()),
            answer if Instant::now() > deadline => {
                let remedy = "the name has to lead from here to a node of the proxy, and its port has to be open";
                return answer
                    .map(drop)
                    .map_err(|problem| Problem::new(problem.message()).hint(remedy))
                    .explain("the site does not answer");
            }
            _ => sleep(PAUSE).await,
        }
    }
}

/// Writes a CLI configuration with the first admin's token, and returns what is left to do.
pub async fn sign_in(site: &Site, nomad: &Nomad, file: &Path) -> Result<String> {
    let (hostname, file) = (site.values.get("hostname"), std::path::absolute(file)?);
    file.parent().map_or(Ok(()), fs_err::create_dir_all)?;
    write_private_file(
        &file,
        &cli_config_text(&address(site, nomad).await?, hostname, Some(&token(site))),
    )?;
    let mut text = format!("Wrote the admin's token to {}.\n", file.display());
    if std::env::var_os("TF_CLI_CONFIG_FILE").is_some_and(|it| !it.is_empty() && it != file) {
        text += "warning: TF_CLI_CONFIG_FILE hides that file; unset it, or set it to that file\n";
    }
    if !site.ca.is_empty() {
        let ca = file.with_extension("ca.pem");
        fs_err::write(&ca, &site.ca)?;
        let ca = shlex::try_quote(&ca.to_string_lossy())?.into_owned();
        text += &format!(
            "\nUnless this machine trusts the site's CA already:\n\n  export SSL_CERT_FILE={ca}\n"
        );
    }
    Ok(text
        + &format!(
            "\nAdd this to a configuration, and run `terraform init`:\n\n  terraform {{\n    cloud {{\n      hostname     = \"{}\"\n      organization = \"{ORGANIZATION}\"\n      workspaces {{ name = \"hello\" }}\n    }}\n  }}\n",
            hostname.unwrap_or(HOSTNAME)
        ))
}

pub async fn how_to_sign_in(site: &Site, nomad: &Nomad) -> Result<String> {
    let (address, namespace) = (address(site, nomad).await?, nomad.namespace());
    let flag = if namespace == "outrider" {
        String::new()
    } else {
        format!(" --site-namespace {namespace}")
    };
    let mut text = format!(
        "\nOutrider is at {address}\n\nTo sign in as its first admin:\n\n  outrider site login{flag}\n"
    );
    if let Some(hostname) = site.values.get("hostname") {
        text += "\nOthers get a token from `outrider user create` and `outrider token create`, and run:\n\n";
        if !site.ca.is_empty() {
            text += &format!(
                "  export SSL_CERT_FILE=$PWD/outrider-ca.pem    # give them this file: outrider site ca{flag} > outrider-ca.pem\n"
            );
        }
        text += &format!("  terraform login {hostname}\n");
    }
    Ok(text
        + &format!(
            "\nNo state or backup can be read without the encryption password. Keep a copy outside Nomad:\n\n  nomad var get -namespace {namespace} -item {PASSWORD} {SERVER_SECRETS}\n"
        ))
}
