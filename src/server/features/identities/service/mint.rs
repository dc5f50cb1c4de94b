//! Mints an identity for each job, in place of stored cloud keys.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::keys::signing_key;
use super::subject::full_name;
use crate::protocol::{Job, MAX_AUDIENCES, random_id};
use crate::server::base::{Context, ORGANIZATION_ID, ProjectId, Result};
use crate::server::model::Project;

/// How far behind ours a verifier's clock may be.
const CLOCK_SKEW_SECONDS: i64 = 60;
pub const CLAIMS: [&str; 16] = [
    "jti",
    "iss",
    "aud",
    "sub",
    "iat",
    "nbf",
    "exp",
    "terraform_organization_id",
    "terraform_organization_name",
    "terraform_project_id",
    "terraform_project_name",
    "terraform_workspace_id",
    "terraform_workspace_name",
    "terraform_full_workspace",
    "terraform_run_id",
    "terraform_run_phase",
];

/// Returns the issuer's URL: the public address, or else the `origin` of the request.
pub fn issuer_url<'a>(context: &'a Context, origin: &'a str) -> &'a str {
    context.settings.public_address.as_deref().unwrap_or(origin)
}

/// Gives the job an identity for each audience that its environment names.
pub async fn add_identities(
    context: &Context,
    job: &mut Job,
    origin: &str,
    end: Timestamp,
) -> Result<()> {
    let audiences = Vec::from_iter(job.token_audiences().into_iter().map(String::from));
    // The agent refuses a job with too many, and says why in its log.
    if audiences.is_empty() || audiences.len() > MAX_AUDIENCES {
        return Ok(());
    }
    let key = signing_key(context).await?;
    let mut db = context.store.read();
    let project = match &job.workspace_id {
        Some(id) => db.workspace(id).await?.project,
        None => ProjectId::default(),
    };
    let (organization, project) = (db.organization_name().await?, db.project(&project).await?);
    let issuer = issuer_url(context, origin);
    for audience in audiences {
        let identity = key.sign(&claims(job, (&organization, &project), issuer, &audience, end))?;
        job.identities.insert(audience, identity);
    }
    Ok(())
}

/// Builds a token's claims. No name holds a `:`, so none can pass for another part of `sub`.
fn claims(
    job: &Job,
    (organization, project): (&str, &Project),
    issuer: &str,
    audience: &str,
    end: Timestamp,
) -> Value {
    let Job { workspace, phase, .. } = job;
    let full = full_name(organization, &project.name, workspace);
    let now = Timestamp::now().as_second();
    json!({
        "jti": random_id("identity"),
        "iss": issuer,
        "aud": audience,
        "sub": format!("{full}:run_phase:{phase}"),
        "iat": now,
        "nbf": now - CLOCK_SKEW_SECONDS,
        "exp": end.as_second(),
        "terraform_organization_id": ORGANIZATION_ID,
        "terraform_organization_name": organization,
        "terraform_project_id": project.id,
        "terraform_project_name": project.name,
        "terraform_workspace_id": job.workspace_id,
        "terraform_workspace_name": workspace,
        "terraform_full_workspace": full,
        "terraform_run_id": job.run_id,
        "terraform_run_phase": phase.as_str(),
    })
}
