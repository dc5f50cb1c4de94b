//! The settings that `outrider server` starts with and `outrider check` examines.

use std::path::PathBuf;

use clap::{ArgMatches, Command};

use super::endpoint::EndpointArgs;
use super::launch::LaunchArgs;
use super::storage::{StorageArgs, secret};
use super::unused_settings::{self, InUse};
use crate::checks::Finding;
use crate::problem::{Explain, Problem, Result};
use crate::protocol::Secret;
use crate::server::{
    CertificateFiles, Deadlines, Encryption, GitLimits, Objects, Retention, Settings, Storage,
    read_certificates,
};

const MIN_TOKEN_CHARS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Mode {
    /// One server, with whatever storage the other settings name
    Disk,
    /// One server, on PostgreSQL and S3
    External,
    /// Several replicas, on PostgreSQL and S3
    ActiveActive,
}

#[derive(Debug, clap::Args)]
pub struct Setup {
    /// Where the database, the blobs and cli.tfrc are kept [default: ~/.outrider]
    #[arg(long, env = "OUTRIDER_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,

    /// Anything but disk refuses to start on storage that would end with the server's machine
    #[arg(long, env = "TFE_OPERATIONAL_MODE", value_name = "MODE", default_value = "disk")]
    operational_mode: Mode,

    /// How many scheduled drift checks each pool may have under way; 0 pauses the schedule
    #[arg(long, env = "OUTRIDER_DRIFT_CHECKS", default_value = "1", value_name = "N")]
    drift_checks: u32,

    #[command(flatten)]
    pub log: super::logging::LogArgs,

    #[command(flatten)]
    pub endpoint: EndpointArgs,

    #[command(flatten)]
    storage: StorageArgs,

    #[command(flatten)]
    retention: Retention,

    #[command(flatten)]
    pub(super) git: GitLimits,

    #[command(flatten)]
    deadlines: Deadlines,

    #[command(flatten)]
    pub launch: LaunchArgs,
}

impl Setup {
    pub fn data_dir(&self) -> Result<PathBuf> {
        let default = || Some(std::env::home_dir()?.join(".outrider"));
        self.data_dir.clone().or_else(default).ok_or_else(|| {
            Problem::new("this user has no home to keep data in")
                .hint("name a place with --data-dir")
        })
    }

    /// Whether these settings are a server's, or are only what any operator's shell has.
    pub(super) fn describes_a_server(&self) -> bool {
        self.data_dir.is_some()
            || self.storage.has_postgres()
            || self.endpoint.hostname().is_some()
            || self.launch.starts_nomad_agents()
    }

    pub fn storage(&self) -> Result<Storage> {
        let storage = self.storage.storage(&std::path::absolute(self.data_dir()?)?)?;
        let is_external = storage.database.is_shared() && matches!(storage.objects, Objects::S3(_));
        if self.operational_mode != Mode::Disk && !is_external {
            return Err(Problem::new("this TFE_OPERATIONAL_MODE needs both PostgreSQL and S3").hint(
                "set TFE_DATABASE_HOST or OUTRIDER_DATABASE_URL, and TFE_OBJECT_STORAGE_S3_BUCKET",
            ));
        }
        Ok(storage)
    }

    pub(super) fn s3_encryption(&self) -> Result<Option<Encryption>> {
        self.storage.encryption()
    }

    pub fn certificate_files(&self) -> Result<Option<CertificateFiles>> {
        self.endpoint.certificate_files(self.storage.tls_ca_bundle_file.as_deref())
    }

    pub fn settings(&self) -> Result<Settings> {
        Ok(Settings {
            deadlines: self.deadlines.clone(),
            retention: self.retention.clone(),

            start_timeout: self.launch.start_timeout(),
            public_address: self.endpoint.public_address(),
            agent_address: self.launch.agent_address().map(str::to_owned),
            pool_token: token("OUTRIDER_POOL_TOKEN")?,
            drift_checks: self.drift_checks,
            network: super::network::network(self.storage.tls_ca_bundle_file.clone()),
        })
    }

    pub fn admin_token(&self) -> Result<Option<Secret>> {
        token("OUTRIDER_ADMIN_TOKEN")
    }

    /// Runs every check but those for starting agents, because a server must be able to start while
    /// Nomad is down. `server` holds the flags of `outrider server`.
    pub async fn findings(&self, server: &Command, matches: &ArgMatches) -> Vec<Finding> {
        let bundle = self.storage.tls_ca_bundle_file.as_deref().map(read_certificates);
        let bundle = bundle.transpose().hint("point TFE_TLS_CA_BUNDLE_FILE at PEM certificates");
        let mistakes = [self.settings().err(), self.admin_token().err(), bundle.err()];
        let mut findings: Vec<_> = mistakes.into_iter().flatten().map(Finding::failed).collect();
        let warnings =
            [unused_settings::warnings(server, matches, &self.in_use()), self.storage.warnings()];
        findings.extend(warnings.into_iter().flatten().map(Finding::warning));
        match self.certificate_files() {
            Ok(files) => findings.extend(files.iter().flat_map(CertificateFiles::check)),
            Err(problem) => findings.push(Finding::failed(problem)),
        }
        match self.storage().and_then(|storage| Ok((storage, self.s3_encryption()?))) {
            Ok((storage, encryption)) => {
                findings.extend(storage.check_with(encryption.as_ref()).await)
            }
            Err(problem) => findings.push(Finding::failed(problem)),
        }
        let is_named = self.endpoint.hostname().is_some() || self.launch.agent_address().is_some();
        if self.operational_mode == Mode::ActiveActive && !is_named {
            let problem = Problem::new("each agent depends on the one replica that started it");
            findings.push(Finding::warning(problem.hint("set TFE_HOSTNAME to the proxy's name")));
        }
        findings
    }

    fn in_use(&self) -> InUse {
        InUse {
            postgres: self.storage.has_postgres(),
            bucket: self.storage.has_bucket(),
            instance_profile: self.storage.uses_instance_profile(),
            certificate: !matches!(self.certificate_files(), Ok(None)),
            metrics: self.endpoint.metrics,
            local_agents: self.launch.starts_local_agents(),
            nomad_agents: self.launch.starts_nomad_agents(),
        }
    }
}

fn token(name: &str) -> Result<Option<Secret>> {
    let is_fit = |text: &str| {
        text.len() >= MIN_TOKEN_CHARS && text.bytes().all(|byte| byte.is_ascii_graphic())
    };
    match secret(name) {
        Some(token) if !is_fit(token.expose()) => Err(Problem::new(format!(
            "{name} is not {MIN_TOKEN_CHARS} or more ASCII characters without spaces"
        ))
        .hint("make one with `openssl rand -hex 32`")),
        token => Ok(token),
    }
}
