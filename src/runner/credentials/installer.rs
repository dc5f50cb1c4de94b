//! Puts credentials where a run finds them: in files among its inputs, and in its environment.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use crate::egress::Egress;
use crate::problem::{Problem, Result};
use crate::protocol::{EnvVar, Job, Login, Secret, Service};
use crate::runner::context::Context;
use crate::runner::environment::Environment;
use crate::runner::variables::json_as_hcl;
use crate::runner::workdir::files::{own_directory, write_private};
use crate::runner::workdir::{Workdir, input};

pub const DIRECTORY: &str = "credentials";

pub struct Installer<'a> {
    pub context: Context<'a>,
    pub workdir: &'a Workdir,
    pub environment: &'a mut Environment,
    pub egress: Option<&'a Egress>,
}

impl Installer<'_> {
    pub fn export(&mut self, name: &str, value: &str) -> Result<()> {
        let variable = EnvVar { key: name.to_owned(), value: value.into(), sensitive: false };
        self.environment.request(self.context, &[variable])
    }

    /// Writes a file at `place`, and returns the path by which the run reads it.
    pub fn write(&self, place: &Path, content: impl AsRef<[u8]>) -> Result<String> {
        let directory = input(DIRECTORY);
        if !self.workdir.real(&directory).exists() {
            own_directory(&self.workdir.real(&directory), 0o700)?;
        }
        write_private(&self.workdir.real(place), content)?;
        self.workdir.hand_over(directory)?;
        Ok(self.workdir.seen_text(place))
    }

    /// Writes the login's identity to a file, and returns the path by which the run reads it.
    pub fn write_identity(&self, login: &Login<'_>, name: &str) -> Result<String> {
        let identity = identity(self.context.job, &login.token_audience())?;
        self.write(&place(login, name)?, identity.expose())
    }

    /// Fails if the run has one of the variables `names`, each of which holds other credentials.
    pub fn refuse_rivals(&self, login: &Login<'_>, names: &[&str]) -> Result<()> {
        let is_set = |name: &&str| self.environment.get(name).is_some_and(|it| !it.is_empty());
        let set = Vec::from_iter(names.iter().copied().filter(is_set)).join(" and ");
        if set.is_empty() {
            return Ok(());
        }
        let switch = login.variable_name("PROVIDER_AUTH");
        Err(Problem::new(format!("{switch} cannot be used together with {set}")).hint(format!(
            "remove {set} from the workspace, its variable sets and the agent's OUTRIDER_PASS_ENV, or remove {switch}"
        )))
    }

    /// Sets the variable `tfc_<service>_dynamic_credentials`, for a configuration that declares it.
    pub fn describe(&mut self, service: Service, logins: Vec<(Login<'_>, Value)>) -> Result<()> {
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
        // The value holds only paths, but its name would get it masked as a credential.
        self.environment.set_plain(name, json_as_hcl(&value)?);
        Ok(())
    }
}

pub fn identity<'a>(job: &'a Job, audience: &str) -> Result<&'a Secret> {
    job.identities.get(audience).ok_or_else(|| {
        Problem::new(format!("the job has no identity for the audience {audience:?}"))
            .hint("only Outrider's server mints identities; elsewhere, remove the TFC_* variables that ask for one")
    })
}

pub fn role<'a>(login: &Login<'a>, noun: &str) -> Result<&'a str> {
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

/// Where a file of `login` goes, relative to the work directory. It is the same in plan and apply.
pub fn place(login: &Login<'_>, name: &str) -> Result<PathBuf> {
    let tag = login.tag().unwrap_or_default();
    if tag.len() > 100 || !tag.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) {
        return Err(Problem::new(format!("{tag:?} cannot be the tag of a provider configuration"))
            .hint("use up to 100 letters, digits, `_` and `-`"));
    }
    Ok(input(DIRECTORY).join(format!("{name}.{tag}").trim_end_matches('.')))
}
