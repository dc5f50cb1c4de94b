//! Gives a pipeline a short-lived token of a team, in exchange for the identity that its CI system signed.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use super::issuers::{Issuers, is_same_issuer, unverified_claims};
use super::provider::{check_texts, lifetime_in};
use crate::protocol::Secret;
use crate::server::authz::{Action, Principal, Resource, authorize};
use crate::server::base::{AuditEntry, Context, Failure, Result, TeamId, check_free, check_name};
use crate::server::features::sso::queries;
use crate::server::features::sso::records::{Trust, TrustId};
use crate::server::features::{teams, users};
use crate::server::model::{Token, TokenOwner};

const MAX_TRUSTS: usize = 500;
const MAX_CLAIMS: usize = 20;
const LONGEST_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);
/// Every identity of an issuer can have these, so they tell no pipeline from another.
const COMMON_CLAIMS: [&str; 2] = ["iss", "aud"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct NewTrust {
    name: String,
    issuer: String,
    audience: Option<String>,
    claims: BTreeMap<String, String>,
    team_id: Option<TeamId>,
    lifetime: Option<String>,
}

pub async fn list_trusts(context: &Context) -> Result<Vec<Trust>> {
    queries::trusts(&mut context.store.read()).await
}

pub async fn create_trust(
    context: &Context,
    principal: &Principal,
    new: NewTrust,
) -> Result<Trust> {
    authorize(principal, Action::ManageSignOn, Resource::Site)?;
    let trust = Trust {
        id: TrustId::random(),
        name: new.name,
        issuer: new.issuer,
        audience: new.audience.unwrap_or_else(|| "outrider".to_owned()),
        claims: new.claims,
        team: new.team_id.ok_or_else(|| Failure::invalid("a trust needs `team-id`"))?,
        lifetime: lifetime_in(new.lifetime.as_deref().unwrap_or("1h"), LONGEST_LIFETIME)?,
    };
    check(&trust)?;
    context.part::<Issuers>().get(&trust.issuer).await?;
    let mut db = context.store.write().await?;
    let (team, mut all) = (db.team(&trust.team).await?, queries::lock_trusts(&mut db).await?);
    check_free(&trust.name, None, all.iter().map(|other| other.name.as_str()))?;
    if all.len() >= MAX_TRUSTS {
        return Err(Failure::invalid(format!(
            "there are {MAX_TRUSTS} trusts, which is the limit; delete some"
        )));
    }
    all.push(trust.clone());
    queries::save_trusts(&mut db, all).await?;
    let details = json!({"name": trust.name, "issuer": trust.issuer, "claims": trust.claims, "team": team.name});
    db.audit(principal, AuditEntry::new("trust.create", &trust.id, details)).await?;
    db.commit().await.map(|()| trust)
}

fn check(trust: &Trust) -> Result<()> {
    check_name("a trust's `name`", &trust.name)?;
    check_texts(
        [&trust.issuer, &trust.audience]
            .into_iter()
            .chain(trust.claims.keys())
            .chain(trust.claims.values()),
    )?;
    let narrows =
        |(name, value): (&String, &String)| value != "*" && !COMMON_CLAIMS.contains(&name.as_str());
    if trust.claims.len() > MAX_CLAIMS || !trust.claims.iter().any(narrows) {
        return Err(Failure::invalid(format!(
            "a trust needs 1 to {MAX_CLAIMS} `claims` that only your pipelines have, since strangers \
             may have identities of the same issuer"
        )));
    }
    if trust.claims.values().any(|value| value.strip_suffix('*').unwrap_or(value).contains('*')) {
        return Err(Failure::invalid("a claim's value takes `*` only at its end"));
    }
    Ok(())
}

pub async fn delete_trust(context: &Context, principal: &Principal, id: &TrustId) -> Result<()> {
    authorize(principal, Action::ManageSignOn, Resource::Site)?;
    let mut db = context.store.write().await?;
    let mut all = queries::lock_trusts(&mut db).await?;
    let gone = all
        .extract_if(.., |trust| trust.id == *id)
        .next()
        .ok_or_else(|| Failure::not_found("trust"))?;
    queries::save_trusts(&mut db, all).await?;
    db.audit(principal, AuditEntry::new("trust.delete", id.as_str(), json!({"name": gone.name})))
        .await?;
    db.commit().await
}

/// `name` picks a trust, where several fit.
pub async fn trade_identity(
    context: &Context,
    identity: &str,
    name: Option<&str>,
) -> Result<(Token, Secret)> {
    let claimed = unverified_claims(identity).ok_or_else(|| {
        Failure::invalid("this takes the pipeline's ID token in place of a token, as in TFE_TOKEN")
    })?;
    let has_audience = |it: &str| claimed["aud"] == it || claimed["aud"] == json!([it]);
    let mut trusts = list_trusts(context).await?;
    trusts.retain(|trust| {
        is_same_issuer(&trust.issuer, claimed["iss"].as_str().unwrap_or_default())
            && has_audience(&trust.audience)
            && name.is_none_or(|name| name == trust.name)
            && trust.unmet_by(&claimed).is_none()
    });
    // The refusal does not say which claim is wrong, so that a stranger cannot learn a trust piece by piece.
    let trust = trusts.first().ok_or_else(|| {
        Failure::invalid(format!(
            "no trust fits the identity {:.200} of {:.200} for {:.200}; an operator can compare it with `outrider trust list`",
            claimed["sub"].to_string(), claimed["iss"].to_string(), claimed["aud"].to_string()
        ))
    })?;
    let claims = context.part::<Issuers>().get(&trust.issuer).await?.verify(
        identity,
        &trust.audience,
        None,
    )?;
    if trusts.iter().any(|other| other.team != trust.team) {
        let names = Vec::from_iter(trusts.iter().map(|it| it.name.as_str())).join(", ");
        return Err(Failure::invalid(format!(
            "trusts of several teams fit; pick one of {names} with --trust"
        )));
    }
    let subject = claims["sub"].as_str().unwrap_or_default();
    let mut db = context.store.write().await?;
    let team = teams::service::hold_team(&mut db, &trust.team).await?;
    let (owner, description) =
        (TokenOwner::Team(team.id), format!("{}: {subject:.200}", trust.name));
    let (token, secret) =
        users::service::add_transient_token(&mut db, owner, description, trust.lifetime).await?;
    let details =
        json!({"trust": trust.name, "team": team.name, "subject": format!("{subject:.500}")});
    db.audit(&Principal::Server, AuditEntry::new("token.exchange", &token.id, details)).await?;
    db.commit().await.map(|()| (token, secret))
}
