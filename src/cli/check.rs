//! `outrider check`

use std::path::Path;

use clap::ArgMatches;
use clap::parser::ValueSource;
use rustix::fs::{Access, access};

use super::settings::setting;
use super::setup::Setup;
use super::site::{Namespace, installed_api};
use super::storage::secret;
use crate::checks::{Finding, report};
use crate::cli_config::{CliConfig, files};
use crate::client::{Api, Server, canary};
use crate::problem::{Explain, Problem, Result};
use crate::protocol::Secret;
use crate::sandbox::{Layers, make_landlock_optional};
use crate::server::{DataDir, HOSTNAME, ORGANIZATION};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Start no run, and check only the default pool
    #[arg(long)]
    no_canary: bool,
    /// Fail unless a server has used this database before
    #[arg(long)]
    existing: bool,
    #[command(flatten)]
    setup: Setup,
    #[command(flatten)]
    site: Namespace,
}

/// The check binds no port and takes no lock, so it may run beside the server.
pub async fn main(args: Args, matches: &ArgMatches) -> Result<()> {
    let setup = &args.setup;
    setup.log.start();
    let data_dir = setup.data_dir().unwrap_or_default();
    let (connection, mut no_site) = (&setup.launch.nomad.connection, None);
    if !args.no_canary && !setup.describes_a_server() && connection.nomad_addr.is_some() {
        let problem = match installed_api(&args.site, connection).await {
            Ok(Some((site, api))) => {
                let mut findings = vec![Finding::passed(format!("the site is at {}", api.address))];
                findings.extend(canary::check_pools(&api).await);
                // A server that does not answer is among the findings already.
                findings.extend(crate::site::missing_pools(&site, &api).await.unwrap_or_default());
                return report(&findings);
            }
            Ok(None) => {
                Problem::new("`outrider install` has made no site in this namespace of Nomad")
                    .hint("check NOMAD_ADDR and --site-namespace")
            }
            Err(problem) => problem,
        };
        // NOMAD_ADDR may be in the shell of someone who only wants to check a server of their own.
        if matches.value_source("site_namespace") != Some(ValueSource::DefaultValue) {
            return Err(problem);
        }
        no_site = Some(
            problem.also(format_args!("so only the server in `{}` is checked", data_dir.display())),
        );
    }
    let server = super::server::command();
    let pools = async {
        match running_server(setup, &data_dir).filter(|_| !args.no_canary) {
            Some(Ok(api)) => canary::check_pools(&api).await,
            without => {
                let findings = default_pool(setup)
                    .await
                    .unwrap_or_else(|problem| vec![Finding::failed(problem)]);
                findings
                    .into_iter()
                    .chain(without.and_then(Result::err).map(Finding::warning))
                    .collect()
            }
        }
    };
    let (mut findings, pools) = tokio::join!(setup.findings(&server, matches), pools);
    findings.extend(writable(&data_dir).err().map(Finding::failed));
    if let (true, Ok(storage)) = (args.existing, setup.storage()) {
        let remedy =
            "name the storage that has the site's data; a server would start empty on this";
        findings.extend(storage.require_existing().await.hint(remedy).err().map(Finding::failed));
    }
    findings.extend(pools);
    findings.extend(no_site.map(Finding::warning));
    report(&findings)
}

/// A client of the server that is using this data directory, through the address that people use.
fn running_server(setup: &Setup, data_dir: &Path) -> Option<Result<Api>> {
    let connect = || {
        let (file, mut config) = (data_dir.join("cli.tfrc"), CliConfig::default());
        config.add(&files::read(&file)?, &file);
        let given = |name: &str| Some((secret(name)?, name.to_owned()));
        let token: Option<(Secret, String)> = given("TFE_TOKEN")
            .or_else(|| config.written_token(HOSTNAME))
            .or_else(|| given("OUTRIDER_ADMIN_TOKEN"));
        let ((token, token_source), address) =
            token.zip(config.address_of(HOSTNAME)).ok_or_else(|| {
                Problem::new("no canary was run, since there is no token")
                    .hint("put an operator's in TFE_TOKEN")
            })?;
        let server = Server { address: address.to_owned(), token, token_source };
        Ok(Api::new(
            setup.settings()?.network.client_for_tokens()?,
            server,
            ORGANIZATION.to_owned(),
        ))
    };
    DataDir::is_claimed(data_dir).then(connect)
}

fn writable(data_dir: &Path) -> Result<()> {
    let Some(existing) = data_dir.ancestors().find(|path| path.exists()) else { return Ok(()) };
    let user = rustix::process::geteuid().as_raw();
    access(existing, Access::WRITE_OK)
        .explain(format_args!("cannot write to `{}`", existing.display()))
        .hint(format!("give it to the user {user}, or name another data directory"))
}

async fn default_pool(setup: &Setup) -> Result<Vec<Finding>> {
    if setup.launch.starts_local_agents() {
        return Ok(vec![sandbox().await]);
    }
    let address = setup.endpoint.hostname_address().unwrap_or_default();
    Ok(setup.launch.fleets(&address, &setup.data_dir()?)?.check().await)
}

async fn sandbox() -> Finding {
    let is_on = |value: std::ffi::OsString| {
        ["y", "yes", "t", "true", "on", "1"].iter().any(|word| value.eq_ignore_ascii_case(word))
    };
    if setting("OUTRIDER_NO_SANDBOX").is_some_and(is_on) {
        let problem = Problem::new("the sandbox is off, so run code can read the server's data");
        return Finding::warning(problem.hint("unset OUTRIDER_NO_SANDBOX"));
    }
    if setting("OUTRIDER_LANDLOCK_OPTIONAL").is_some_and(is_on) {
        make_landlock_optional();
    }
    Layers::strongest(None).await.map(|layers| format!("local agents' sandbox: {layers}")).into()
}
