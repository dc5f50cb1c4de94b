//! `cli.tfrc`: the CLI configuration that the server writes, with any admin token that it made.

use std::io::ErrorKind;
use std::path::Path;

use super::admin_bootstrap::AdminBootstrap;
use crate::cli_config::{CliConfig, syntax};
use crate::problem::Result;
use crate::protocol::{MODULES_PATH, MODULES_SERVICE, Secret};
use crate::server::base::{GENERIC_HOST, HOSTNAME, SERVICES, Store, write_private_file};

/// Returns whether the file holds a token.
pub async fn write_cli_config(
    store: &Store,
    path: &Path,
    bootstrap: &AdminBootstrap<'_>,
) -> Result<bool> {
    let old = match fs_err::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        read => String::from_utf8_lossy(&read?).into_owned(),
    };
    let token = bootstrap.admit(store, token_in(&old, path)).await?;
    let new = cli_config_text(&bootstrap.address, bootstrap.hostname, token.as_ref());
    if new != old {
        write_private_file(path, &new)?;
    }
    Ok(token.is_some())
}

fn token_in(text: &str, path: &Path) -> Option<Secret> {
    let mut config = CliConfig::default();
    config.add(&syntax::parse(text).ok()?, path);
    config.written_token(HOSTNAME).map(|(token, _)| token)
}

pub fn cli_config_text(address: &str, hostname: Option<&str>, token: Option<&Secret>) -> String {
    let api = syntax::quote(&format!("{address}/api/v2/"));
    let services = SERVICES.map(|id| format!("    {:10} = {api}\n", format!("{id:?}"))).concat();
    let modules = syntax::quote(&format!("{address}{MODULES_PATH}"));
    let modules = format!("    {MODULES_SERVICE:?} = {modules}\n");
    let block =
        |host, services| format!("host \"{host}\" {{\n  services = {{\n{services}  }}\n}}\n");
    // The CLIs' own alias for this name passes over `host` blocks, so it needs one of its own.
    let mut text = block(HOSTNAME, services + &modules) + "\n" + &block(GENERIC_HOST, modules);
    if let Some(token) = token.map(Secret::expose) {
        for host in
            [HOSTNAME, GENERIC_HOST].into_iter().chain(hostname.filter(|name| *name != HOSTNAME))
        {
            text += &format!("\ncredentials \"{host}\" {{\n  token = \"{token}\"\n}}\n");
        }
    }
    text
}
