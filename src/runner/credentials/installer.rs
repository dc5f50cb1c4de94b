//! Puts credentials where a run finds them: in files among its inputs, and in its environment.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use crate::problem::{Problem, Result};
use crate::protocol::{EnvVar, Job, Login, Secret, Service};
use crate::runner::variables;
use crate::runner::workbench::Prepared;
use crate::runner::workdir::files::{own_directory, write_private};
use crate::runner::workdir::input;

pub const DIRECTORY: &str = "credentials";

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

pub fn export(prepared: &mut Prepared<'_>, name: &str, value: &str) -> Result<()> {
    let variable = EnvVar { key: name.to_owned(), value: value.into(), sensitive: false };
    prepared.environment.request(prepared.session.context, &[variable])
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

/// Returns the path by which the run reads the file.
pub fn write(prepared: &Prepared<'_>, place: &Path, content: impl AsRef<[u8]>) -> Result<String> {
    let directory = input(DIRECTORY);
    if !prepared.workdir.real(&directory).exists() {
        own_directory(&prepared.workdir.real(&directory), 0o700)?;
    }
    write_private(&prepared.workdir.real(place), content)?;
    prepared.workdir.hand_over(directory)?;
    Ok(prepared.workdir.seen_text(place))
}

/// Sets `tfc_<service>_dynamic_credentials`, for a configuration that declares it.
pub fn describe(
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
    prepared.environment.set_plain(name, variables::json_as_hcl(&value)?);
    Ok(())
}
