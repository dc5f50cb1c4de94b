//! Flags that say how to reach Nomad, and which job to dispatch there.

use std::path::PathBuf;

use super::network::http_url;
use super::settings::setting;
use crate::dispatch::AgentJob;
use crate::nomad::{Endpoint, Nomad, Tls};
use crate::problem::{Problem, Result};

const DEFAULT_ADDRESS: &str = "http://127.0.0.1:4646";

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Nomad")]
pub(super) struct NomadArgs {
    /// The namespace of the agent job
    #[arg(long, env = "TFE_RUN_PIPELINE_NOMAD_NAMESPACE", value_name = "NAME")]
    #[arg(default_value = "outrider-agents")]
    pub nomad_namespace: String,

    /// The parameterized job to dispatch [default: the id in the shipped job file]
    #[arg(long, env = "TFE_RUN_PIPELINE_NOMAD_AGENT_JOB_ID", value_name = "ID")]
    nomad_agent_job: Option<String>,

    #[command(flatten)]
    pub connection: ConnectionArgs,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Nomad")]
pub(super) struct ConnectionArgs {
    /// Nomad's HTTP API, with the token in NOMAD_TOKEN; inside a task the Task API is used instead
    /// [default: http://127.0.0.1:4646]
    #[arg(long, env = "NOMAD_ADDR", value_name = "URL", global = true)]
    pub nomad_addr: Option<String>,

    /// The CA that signed Nomad's certificate (also NOMAD_CA_CERT)
    #[arg(long, env = "NOMAD_CACERT", value_name = "FILE", global = true)]
    nomad_ca_cert: Option<PathBuf>,

    /// The certificate to present to Nomad
    #[arg(long, env = "NOMAD_CLIENT_CERT", value_name = "FILE", global = true)]
    nomad_client_cert: Option<PathBuf>,

    /// That certificate's key
    #[arg(long, env = "NOMAD_CLIENT_KEY", value_name = "FILE", global = true)]
    nomad_client_key: Option<PathBuf>,

    /// The name to expect in Nomad's certificate [default: the host of NOMAD_ADDR]
    #[arg(long, env = "NOMAD_TLS_SERVER_NAME", value_name = "NAME", global = true)]
    nomad_tls_server_name: Option<String>,
}

pub(super) fn task_secrets_dir() -> Option<PathBuf> {
    std::env::var_os("NOMAD_SECRETS_DIR").filter(|dir| !dir.is_empty()).map(Into::into)
}

impl NomadArgs {
    pub fn agent_job(&self, default_id: &str, file: &'static str) -> Result<AgentJob> {
        Ok(AgentJob { nomad: self.client()?, id: self.job_id(default_id), file })
    }

    pub fn job_id(&self, default: &str) -> String {
        self.nomad_agent_job.as_deref().unwrap_or(default).to_owned()
    }

    pub fn client(&self) -> Result<Nomad> {
        // A task ignores NOMAD_ADDR, which it may only have inherited from the Nomad client's
        // environment.
        let endpoint = match task_secrets_dir() {
            Some(secrets_dir) => Endpoint::Task { secrets_dir },
            None => self.connection.endpoint()?,
        };
        Nomad::new(endpoint, self.nomad_namespace.clone())
    }
}

impl ConnectionArgs {
    pub fn endpoint(&self) -> Result<Endpoint> {
        Ok(Endpoint::Tcp {
            address: http_url(self.nomad_addr.as_deref().unwrap_or(DEFAULT_ADDRESS))
                .map_err(|remedy| Problem::new("NOMAD_ADDR is not a URL").hint(remedy))?,
            token: setting("NOMAD_TOKEN").map(|token| (*token.to_string_lossy()).into()),
            tls: Tls {
                ca_file: (self.nomad_ca_cert.clone())
                    .or_else(|| setting("NOMAD_CA_CERT").map(Into::into)),
                cert_file: self.nomad_client_cert.clone(),
                key_file: self.nomad_client_key.clone(),
                server_name: self.nomad_tls_server_name.clone(),
            },
        })
    }
}
