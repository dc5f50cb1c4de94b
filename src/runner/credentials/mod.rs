//! Turns the job's identities into what each provider expects.
//!
//! Everything goes into the environment or among the inputs, so nothing of it enters a snapshot. A
//! saved plan holds only paths, at which the apply finds credentials of its own.

mod aws;
mod azure;
mod gcp;
mod installer;
mod kubernetes;
mod vault;

pub use vault::vault_tokens;

use self::installer::{Installer, identity};
use self::vault::VaultSession;
use super::context::Context;
use super::environment::Environment;
use super::workdir::Workdir;
use crate::egress::Egress;
use crate::problem::{Problem, Result};
use crate::protocol::{Job, MAX_AUDIENCES};

/// Variables that ask for credentials which the agent cannot get. Ignoring one would leave the
/// provider with whatever identity the node has.
const UNSUPPORTED_SWITCHES: [&str; 4] = [
    "TFC_HCP_PROVIDER_AUTH",
    "TFC_VAULT_BACKED_AWS_AUTH",
    "TFC_VAULT_BACKED_AZURE_AUTH",
    "TFC_VAULT_BACKED_GCP_AUTH",
];

/// The credentials that must be revoked when the job ends.
#[derive(Default)]
pub struct Credentials {
    vault_sessions: Vec<VaultSession>,
}

impl Credentials {
    /// Gets the credentials and gives them to the run. No run code may have started yet.
    pub async fn install(
        &mut self,
        context: Context<'_>,
        workdir: &Workdir,
        environment: &mut Environment,
        egress: Option<&Egress>,
    ) -> Result<()> {
        let job = context.job;
        if job.options.validate_only {
            return Ok(());
        }
        refuse_unsupported(job)?;
        let installer = &mut Installer { context, workdir, environment, egress };
        for (name, audience) in job.plain_identities() {
            // Another control plane may send the identity in this variable itself.
            if job.identities.contains_key(audience) || job.env_value(&name).is_none() {
                installer.export(&name, identity(job, audience)?.expose())?;
            }
        }
        aws::install(installer)?;
        gcp::install(installer)?;
        azure::install(installer)?;
        kubernetes::install(installer)?;
        vault::install(installer, &mut self.vault_sessions).await
    }

    /// Revokes the job's Vault tokens. No run code may be running any more.
    pub async fn revoke(self) {
        futures_util::future::join_all(self.vault_sessions.into_iter().map(VaultSession::end))
            .await;
    }
}

fn refuse_unsupported(job: &Job) -> Result<()> {
    if let Some(name) = UNSUPPORTED_SWITCHES.iter().find(|name| !job.switched_on(name).is_empty()) {
        return Err(Problem::new(format!("{name} asks for credentials that this agent cannot get"))
            .hint("remove it; set TFC_WORKLOAD_IDENTITY_AUDIENCE, and give the provider the identity in TFC_WORKLOAD_IDENTITY_TOKEN"));
    }
    if job.token_audiences().len() > MAX_AUDIENCES {
        return Err(Problem::new(format!("the job names more than {MAX_AUDIENCES} audiences"))
            .hint("let provider configurations share an audience"));
    }
    Ok(())
}
