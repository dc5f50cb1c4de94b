//! Points AWS's SDK at the identity. The SDK itself trades it for keys, and again when they expire.

use serde_json::json;

use super::installer::{Installer, place, role};
use crate::problem::{Problem, Result};
use crate::protocol::Service;

/// The longest role session name that AWS STS accepts.
const MAX_SESSION_NAME_CHARS: usize = 64;

pub fn install(installer: &mut Installer<'_>) -> Result<()> {
    let context = installer.context;
    let logins = context.job.logins(Service::Aws);
    if !logins.is_empty() && installer.environment.get("AWS_ACCESS_KEY_ID").is_some() {
        context.log.line("warning: AWS_ACCESS_KEY_ID is set, and the AWS provider prefers it to the job's identity");
    }
    let mut session = format!("terraform-{}", context.job.run_id);
    session.truncate(MAX_SESSION_NAME_CHARS);
    let mut described = Vec::new();
    for login in &logins {
        let role = role(login, "ROLE_ARN")?;
        if !role.starts_with("arn:") || !role.chars().all(|c| c.is_ascii_graphic()) {
            let switch = login.variable_name("PROVIDER_AUTH");
            return Err(Problem::new(format!("the role for {switch} is not an ARN"))
                .hint("write it as arn:aws:iam::ACCOUNT:role/NAME"));
        }
        let token_file = installer.write_identity(login, "aws-identity")?;
        let profile = format!(
            "[default]\nrole_arn = {role}\nrole_session_name = {session}\nweb_identity_token_file = {token_file}\n"
        );
        let config_file = installer.write(&place(login, "aws-config")?, profile)?;
        match (login.tag(), logins.len()) {
            (None, 1) => {
                installer.export("AWS_ROLE_ARN", role)?;
                installer.export("AWS_ROLE_SESSION_NAME", &session)?;
                installer.export("AWS_WEB_IDENTITY_TOKEN_FILE", &token_file)?;
            }
            // With aliases, use a file: the three variables above would override each alias's own
            // file.
            (None, _) => installer.export("AWS_CONFIG_FILE", &config_file)?,
            (Some(_), _) => {}
        }
        described.push((*login, json!({"shared_config_file": config_file})));
    }
    installer.describe(Service::Aws, described)
}
