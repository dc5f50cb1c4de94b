//! Describes the identity to Google's libraries, which trade it for an access token themselves.

use serde_json::{Value, json};

use super::installer::{Installer, place, role};
use crate::problem::{Problem, Result};
use crate::protocol::{Login, Service, is_host};

/// The provider would take any of these in place of the job's identity.
const RIVALS: [&str; 5] = [
    "GCLOUD_KEYFILE_JSON",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "GOOGLE_CLOUD_KEYFILE_JSON",
    "GOOGLE_CREDENTIALS",
    "GOOGLE_OAUTH_ACCESS_TOKEN",
];
const PUBLIC_UNIVERSE: &str = "googleapis.com";

pub fn install(installer: &mut Installer<'_>) -> Result<()> {
    let mut described = Vec::new();
    for login in installer.context.job.logins(Service::Gcp) {
        // An alias names its own credentials, which outrank the environment.
        if login.tag().is_none() {
            installer.refuse_rivals(&login, &RIVALS)?;
        }
        let mut account = external_account(&login)?;
        let token_file = installer.write_identity(&login, "gcp-identity")?;
        account["credential_source"] = json!({"file": token_file});
        let file = installer.write(&place(&login, "gcp-account")?, account.to_string())?;
        if login.tag().is_none() {
            installer.export("GOOGLE_APPLICATION_CREDENTIALS", &file)?;
        }
        described.push((login, json!({"credentials": file})));
    }
    installer.describe(Service::Gcp, described)
}

/// The credentials file, except for where the identity is.
fn external_account(login: &Login<'_>) -> Result<Value> {
    let wrong = |setting: &str, remedy: &str| {
        Problem::new(format!("{} is not valid", login.variable_name(setting))).hint(remedy)
    };
    let universe = login.setting("UNIVERSE_DOMAIN").unwrap_or(PUBLIC_UNIVERSE);
    if !is_host(universe) {
        return Err(wrong("UNIVERSE_DOMAIN", "write it as a domain, such as googleapis.com"));
    }
    let mut account = json!({
        "type": "external_account",
        "universe_domain": universe,
        "audience": workload_provider(login)?,
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": format!("https://sts.{universe}/v1/token"),
    });
    match login.setting("PRINCIPAL_TYPE").unwrap_or("service_account") {
        "service_account" => {
            account["service_account_impersonation_url"] = json!(format!(
                "https://iamcredentials.{universe}/v1/projects/-/serviceAccounts/{}:generateAccessToken",
                service_account(login)?
            ));
        }
        "workload_pool" if login.role("SERVICE_ACCOUNT_EMAIL").is_none() => {}
        "workload_pool" => {
            let remedy = "with workload_pool no service account is used; remove one of the two";
            return Err(wrong("PRINCIPAL_TYPE", remedy));
        }
        _ => return Err(wrong("PRINCIPAL_TYPE", "set it to service_account or workload_pool")),
    }
    Ok(account)
}

fn service_account<'a>(login: &Login<'a>) -> Result<&'a str> {
    let email = role(login, "SERVICE_ACCOUNT_EMAIL")?;
    let is_plain = email.chars().all(|c| c.is_ascii_alphanumeric() || "@._-".contains(c));
    (is_plain && email.contains('@')).then_some(email).ok_or_else(|| {
        let switch = login.variable_name("PROVIDER_AUTH");
        Problem::new(format!("the service account for {switch} is not an e-mail address"))
            .hint("write it as NAME@PROJECT.iam.gserviceaccount.com")
    })
}

fn workload_provider(login: &Login<'_>) -> Result<String> {
    let is_well_formed = |name: &String| {
        matches!(
            Vec::from_iter(name.split('/'))[3..],
            ["projects", number, "locations", _, "workloadIdentityPools", _, "providers", _]
                if number.parse::<u64>().is_ok()
        )
    };
    login.google_provider().filter(is_well_formed).ok_or_else(|| {
        let [switch, name, number, pool, provider] = [
            "PROVIDER_AUTH",
            "WORKLOAD_PROVIDER_NAME",
            "PROJECT_NUMBER",
            "WORKLOAD_POOL_ID",
            "WORKLOAD_PROVIDER_ID",
        ]
        .map(|setting| login.variable_name(setting));
        Problem::new(format!("{switch} is set, but no valid workload identity provider is")).hint(format!(
            "set {name} to projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/ID, \
             or set {number}, {pool} and {provider}; the project's number is not its id"
        ))
    })
}
