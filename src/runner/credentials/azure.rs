//! Gives the identity to Azure's providers, which trade it for access tokens themselves.

use serde_json::json;

use super::installer::{Installer, identity, place, role};
use crate::problem::{Problem, Result};
use crate::protocol::Service;

/// The providers prefer a secret or a certificate to the identity, and refuse a second client or
/// token. That holds for an alias too.
const RIVALS: [&str; 8] = [
    "ARM_CLIENT_CERTIFICATE",
    "ARM_CLIENT_CERTIFICATE_PATH",
    "ARM_CLIENT_ID",
    "ARM_CLIENT_ID_FILE_PATH",
    "ARM_CLIENT_SECRET",
    "ARM_CLIENT_SECRET_FILE_PATH",
    "ARM_OIDC_TOKEN",
    "ARM_OIDC_TOKEN_FILE_PATH",
];

pub fn install(installer: &mut Installer<'_>) -> Result<()> {
    let job = installer.context.job;
    let logins = job.logins(Service::Azure);
    let Some(first) = logins.first() else { return Ok(()) };
    installer.refuse_rivals(first, &RIVALS)?;
    if !installer.environment.get("ARM_USE_OIDC").is_some_and(|it| it.eq_ignore_ascii_case("true"))
    {
        installer.refuse_rivals(first, &["ARM_USE_OIDC"])?;
    }
    let mut described = Vec::new();
    for login in &logins {
        let client = role(login, "CLIENT_ID")?;
        if !client.chars().all(|c| c.is_ascii_hexdigit() || c == '-') {
            let switch = login.variable_name("PROVIDER_AUTH");
            return Err(Problem::new(format!("the client id for {switch} is not a UUID"))
                .hint("give the application's client id, and not its name"));
        }
        let token_file = installer.write_identity(login, "azure-identity")?;
        let client_file = installer.write(&place(login, "azure-client")?, client)?;
        match (login.tag(), logins.len()) {
            (None, 1) => {
                installer.export("ARM_CLIENT_ID", client)?;
                installer
                    .export("ARM_OIDC_TOKEN", identity(job, &login.token_audience())?.expose())?;
            }
            // With aliases, use files: an alias can override those, but not the two variables above.
            (None, _) => {
                installer.export("ARM_CLIENT_ID_FILE_PATH", &client_file)?;
                installer.export("ARM_OIDC_TOKEN_FILE_PATH", &token_file)?;
            }
            (Some(_), _) => {}
        }
        let fields =
            json!({"client_id_file_path": client_file, "oidc_token_file_path": token_file});
        described.push((*login, fields));
    }
    installer.export("ARM_USE_OIDC", "true")?;
    installer.describe(Service::Azure, described)
}
