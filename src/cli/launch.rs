//! Flags that say where and how agents are started.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::network::http_url;
use super::nomad::{NomadArgs, task_secrets_dir};
use super::settings::setting;
use crate::dispatch::{
    DEFAULT_AGENT_JOB, DEFAULT_KILL_TIMEOUT, Fleets, Launcher, LocalLauncher, LocalSettings,
    Placement, PoolSettings, image_name,
};
use crate::problem::{Explain, Problem, Result};

/// The variables that a local agent inherits, besides the agent's own settings.
const INHERITED: &[&str] = &[
    "PATH",
    "HOME",
    "USER",
    "LANG",
    "TZ",
    "TMPDIR",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "TF_CLI_CONFIG_FILE",
    "TERRAFORM_CONFIG",
    "XDG_CONFIG_HOME",
    "CHECKPOINT_DISABLE",
    "AWS_EC2_METADATA_DISABLED",
];
/// How much longer than its kill timeout a stop waits for a local agent to exit.
const KILL_MARGIN: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Driver {
    /// One Nomad batch job for each plan and each apply
    Nomad,
    /// Child processes of the server
    Local,
    /// Someone else starts them
    None,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Starting agents")]
pub struct LaunchArgs {
    /// What starts agents [default: nomad inside a Nomad task, else local]
    #[arg(long, env = "TFE_RUN_PIPELINE_DRIVER")]
    driver: Option<Driver>,

    /// The most agents that work at once
    #[arg(long, env = "OUTRIDER_MAX_AGENTS", default_value = "10", value_name = "N")]
    max_agents: NonZeroUsize,

    /// The URL at which agents reach this server [default: the server's own address]
    #[arg(long, env = "OUTRIDER_AGENT_ADDRESS", value_name = "URL", value_parser = http_url)]
    agent_address: Option<String>,

    /// How long an agent may take to start before its run fails
    #[arg(long, env = "OUTRIDER_START_TIMEOUT", default_value = "10m", value_name = "DURATION")]
    start_timeout: humantime::Duration,

    /// Admit an agent only with the Nomad workload identity of the child dispatched for its job
    #[arg(long, env = "OUTRIDER_REQUIRE_IDENTITY")]
    require_identity: bool,

    /// The image to dispatch agents with, then any that a workspace may pick instead
    /// [default: the agent job's own]
    #[arg(long, env = "TFE_RUN_PIPELINE_IMAGE", value_name = "IMAGE,...", value_parser = images)]
    agent_image: Option<Images>,

    /// What to run, as `PROGRAM agent`, for a local agent [default: this program]
    #[arg(long, env = "OUTRIDER_LOCAL_AGENT_COMMAND", value_name = "PROGRAM")]
    local_agent_command: Option<PathBuf>,

    #[command(flatten)]
    pub(super) nomad: NomadArgs,
}

#[derive(Clone, Debug)]
struct Images(Vec<String>);

fn images(text: &str) -> Result<Images, &'static str> {
    text.split(',').map(image_name).collect::<Result<_, _>>().map(Images)
}

impl LaunchArgs {
    /// The operator's choice of the URL at which agents reach the server.
    pub fn agent_address(&self) -> Option<&str> {
        self.agent_address.as_deref()
    }

    pub fn start_timeout(&self) -> Duration {
        self.start_timeout.into()
    }

    fn driver(&self) -> Driver {
        let in_task = task_secrets_dir().is_some();
        self.driver.unwrap_or(if in_task { Driver::Nomad } else { Driver::Local })
    }

    pub fn starts_local_agents(&self) -> bool {
        self.driver() == Driver::Local && !self.require_identity
    }

    #[cfg(feature = "server")]
    pub(super) fn starts_nomad_agents(&self) -> bool {
        self.driver() == Driver::Nomad
    }

    pub fn fleets(&self, default_agent_address: &str, data_dir: &Path) -> Result<Fleets> {
        let address = self.agent_address().unwrap_or(default_agent_address);
        let driver = self.driver();
        if self.require_identity && driver != Driver::Nomad {
            return Err(Problem::new("only agents dispatched on Nomad have an identity to check")
                .hint("set TFE_RUN_PIPELINE_DRIVER=nomad, or unset OUTRIDER_REQUIRE_IDENTITY"));
        }
        let nomad = match driver {
            Driver::Nomad => Ok(self.nomad.client()?),
            _ if task_secrets_dir().is_some() || self.nomad.connection.nomad_addr.is_some() => {
                self.nomad.client()
            }
            _ => Err(Problem::new("this server has no Nomad to dispatch agents on")
                .hint("start it with NOMAD_ADDR and NOMAD_TOKEN, or as a Nomad job")),
        };
        let local: Option<Arc<dyn Launcher>> = match driver {
            Driver::Local => Some(Arc::new(self.local(address, data_dir)?)),
            _ => None,
        };
        Ok(Fleets {
            default_settings: self.default_pool(driver),
            local,
            nomad,
            address: address.to_owned(),
            start_timeout: self.start_timeout(),
        })
    }

    fn default_pool(&self, driver: Driver) -> PoolSettings {
        let max_agents = Some(self.max_agents.get());
        match driver {
            Driver::None => PoolSettings::default(),
            Driver::Local => PoolSettings { max_agents, ..PoolSettings::default() },
            Driver::Nomad => PoolSettings {
                nomad: Some(Placement {
                    namespace: self.nomad.nomad_namespace.clone(),
                    job: self.nomad.job_id(DEFAULT_AGENT_JOB),
                    require_identity: self.require_identity,
                }),
                max_agents,
                images: self.agent_image.clone().map_or_else(Vec::new, |images| images.0),
            },
        }
    }

    fn local(&self, address: &str, data_dir: &Path) -> Result<LocalLauncher> {
        let program = match &self.local_agent_command {
            Some(program) => program.clone(),
            None => std::env::current_exe()
                .explain("cannot find this program's own file")
                .hint("name it in OUTRIDER_LOCAL_AGENT_COMMAND")?,
        };
        let data_dir = std::path::absolute(data_dir)?;
        // The agent itself refuses a value that does not parse.
        let kill_timeout = setting("OUTRIDER_KILL_TIMEOUT")
            .and_then(|text| humantime::parse_duration(text.to_str()?).ok());
        LocalLauncher::new(LocalSettings {
            program,
            address: address.to_owned(),
            environment: local_environment(address, &data_dir),
            records: data_dir.join("processes"),
            kill_timeout: kill_timeout.unwrap_or(DEFAULT_KILL_TIMEOUT) + KILL_MARGIN,
        })
    }
}

/// A local agent's environment. It is built from an allow-list, so that no secret of the server
/// reaches an agent.
fn local_environment(address: &str, data_dir: &Path) -> Vec<(OsString, OsString)> {
    let agent = super::agent::command();
    let mut environment: BTreeMap<OsString, OsString> = agent
        .get_arguments()
        .filter_map(|flag| flag.get_env()?.to_str())
        .filter(|name| !matches!(*name, "TFC_ADDRESS" | "TFC_AGENT_TOKEN" | "OUTRIDER_REPEAT"))
        .chain(INHERITED.iter().copied())
        .filter_map(|name| Some((name.into(), setting(name)?)))
        .chain(
            std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"OTEL_")),
        )
        .collect();
    environment.entry("TFC_AGENT_DATA_DIR".into()).or_insert(data_dir.join("agent").into());
    if let Some(bundle) = setting("TFE_TLS_CA_BUNDLE_FILE") {
        environment.entry("OUTRIDER_CA_FILE".into()).or_insert(bundle);
    }
    let proxied = ["HTTP_PROXY", "HTTPS_PROXY"].iter().any(|name| setting(name).is_some());
    let host = url::Url::parse(address).ok().and_then(|url| url.host_str().map(str::to_owned));
    if let Some(host) = host.filter(|_| proxied) {
        let exceptions = environment.entry("NO_PROXY".into()).or_default();
        if !exceptions.is_empty() {
            exceptions.push(",");
        }
        exceptions.push(host.trim_matches(['[', ']']));
    }
    environment.into_iter().collect()
}
