//! Turns the job's identities into what each provider expects.
//!
//! Everything goes into the environment or among the inputs, so nothing of it enters a snapshot. A
//! saved plan holds only paths, at which the apply finds credentials of its own.

mod aws;
mod vault;

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use self::vault::VaultSession;
use super::files::{own_directory, write_private};
use super::inputs::input;
use super::prepare::Prepared;
use super::workdir::Workdir;
use crate::problem::{Problem, Result};
use crate::protocol::{EnvVar, Job, Login, MAX_AUDIENCES, Secret, Service};

const DIRECTORY: &str = "credentials";

/// Passing over one of these would leave the provider with whatever identity the node has.
const UNSUPPORTED_SWITCHES: [&str; 7] = [
    "TFC_AZURE_PROVIDER_AUTH",
    "TFC_GCP_PROVIDER_AUTH",
    "TFC_HCP_PROVIDER_AUTH",
    "TFC_KUBERNETES_PROVIDER_AUTH",
    "TFC_VAULT_BACKED_AWS_AUTH",
    "TFC_VAULT_BACKED_AZURE_AUTH",
    "TFC_VAULT_BACKED_GCP_AUTH",
];

/// What must be given back when the job ends.
#[derive(Default)]
pub struct Credentials {
    vault_sessions: Vec<VaultSession>,
}

impl Credentials {
    /// Call it before any run code has started.
    pub async fn install(&mut self, prepared: &mut Prepared<'_>) -> Result<()> {
        let job = prepared.session.context.job;
        if job.options.validate_only {
            return Ok(());
        }
        refuse_unsupported(job)?;
        for (name, audience) in job.plain_identities() {
            // Another control plane may send the identity in this variable itself.
            if job.identities.contains_key(audience) || job.env_value(&name).is_none() {
                export(prepared, &name, identity(job, audience)?.expose())?;
            }
        }
        aws::install(prepared)?;
        vault::install(prepared, &mut self.vault_sessions).await
    }

    /// Call it once no run code is left.
    pub async fn revoke(self) {
        futures_util::future::join_all(self.vault_sessions.into_iter().map(VaultSession::end))
            .await;
    }
}

/// The tokens that this job's logins to Vault gave.
pub(super) fn vault_tokens(workdir: &Workdir) -> Vec<String> {
    let files = workdir.real(input(DIRECTORY)).read_dir().into_iter().flatten().flatten();
    files
        .filter(|file| file.file_name().to_string_lossy().starts_with(vault::TOKEN_FILE))
        .flat_map(|file| std::fs::read_to_string(file.path()))
        .collect()
}

fn refuse_unsupported(job: &Job) -> Result<()> {
    if let Some(name) = UNSUPPORTED_SWITCHES.iter().find(|name| !job.switched_on(name).is_empty()) {
        return Err(Problem::new(format!("{name} asks for credentials that this agent cannot get"))
            .hint("remove it; set TFC_WORKLOAD_IDENTITY_AUDIENCE, and give the provider the identity in TFC_WORKLOAD_IDENTITY_TOKEN"));
    }
    if job.audiences().len() > MAX_AUDIENCES {
        return Err(Problem::new(format!("the job names more than {MAX_AUDIENCES} audiences"))
            .hint("let provider configurations share an audience"));
    }
    Ok(())
}

fn identity<'a>(job: &'a Job, audience: &str) -> Result<&'a Secret> {
    job.identities.get(audience).ok_or_else(|| {
        Problem::new(format!("the job has no identity for the audience {audience:?}"))
            .hint("only Outrider's server mints identities; elsewhere, remove the TFC_* variables that ask for one")
    })
}

fn role<'a>(login: &Login<'a>, noun: &str) -> Result<&'a str> {
    login.role(noun).ok_or_else(|| {
        let [run, plan, apply] =
            ["RUN", "PLAN", "APPLY"].map(|phase| login.variable_name(&format!("{phase}_{noun}")));
        Problem::new(format!(
            "{} is set, but this phase has no role",
            login.variable_name("PROVIDER_AUTH")
        ))
        .hint(format!("set {run}, or both {plan} and {apply}"))
    })
}

fn export(prepared: &mut Prepared<'_>, name: &str, value: &str) -> Result<()> {
    let variable = EnvVar { key: name.to_owned(), value: value.into(), sensitive: false };
    prepared.environment.request(prepared.session.context, &[variable])
}

/// Where a file of `login` goes, relative to the work directory. It is the same in plan and apply.
fn place(login: &Login<'_>, name: &str) -> Result<PathBuf> {
    let tag = login.tag().unwrap_or_default();
    if tag.len() > 100 || !tag.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) {
        return Err(Problem::new(format!("{tag:?} cannot be the tag of a provider configuration"))
            .hint("use up to 100 letters, digits, `_` and `-`"));
    }
    Ok(input(DIRECTORY).join(format!("{name}.{tag}").trim_end_matches('.')))
}

/// Returns the path by which the run reads the file.
fn write(prepared: &Prepared<'_>, place: &Path, content: impl AsRef<[u8]>) -> Result<String> {
    let directory = input(DIRECTORY);
    if !prepared.workdir.real(&directory).exists() {
        own_directory(&prepared.workdir.real(&directory), 0o700)?;
    }
    write_private(&prepared.workdir.real(place), content)?;
    prepared.workdir.hand_over(directory)?;
    Ok(prepared.workdir.seen_text(place))
}

/// Sets `tfc_<service>_dynamic_credentials`, for a configuration that declares it.
fn describe(
    prepared: &mut Prepared<'_>,
    service: Service,
    logins: Vec<(Login<'_>, Value)>,
) -> Result<()> {
    if logins.is_empty() {
        return Ok(());
    }
    let (mut default, mut aliases) = (Value::Null, Map::new());
    for (login, fields) in logins {
        match login.tag() {
            Some(tag) => drop(aliases.insert(tag.to_owned(), fields)),
            None => default = fields,
        }
    }
    let name = format!("TF_VAR_tfc_{}_dynamic_credentials", service.word().to_lowercase());
    let value = json!({"default": default, "aliases": aliases}).to_string();
    // The name would pass for a credential's, and the paths in it are none.
    prepared.environment.set_plain(name, super::variables::json_as_hcl(&value)?);
    Ok(())
}
