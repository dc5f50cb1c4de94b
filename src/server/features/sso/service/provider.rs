//! Sets up the identity provider that people sign in at.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use super::issuers::Issuers;
use crate::protocol::Secret;
use crate::server::authz::{Action, Principal, Resource, authorize};
use crate::server::base::{AuditEntry, Context, Failure, Result};
use crate::server::model::Provider;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const MAX_TEXT_BYTES: usize = 1024;
const MAX_ITEMS: usize = 1000;

/// A field that is unset keeps its value.
#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct ProviderChanges {
    issuer: Option<String>,
    client_id: Option<String>,
    client_secret: Option<Secret>,
    scopes: Option<Vec<String>>,
    groups_claim: Option<String>,
    admitted_groups: Option<BTreeSet<String>>,
    lifetime: Option<String>,
    cli_login: Option<bool>,
}

/// Parses the attribute `lifetime`.
pub(super) fn lifetime_in(text: &str, longest: Duration) -> Result<Duration> {
    let lifetime = humantime::parse_duration(text).ok();
    lifetime.filter(|it| (Duration::from_secs(1)..=longest).contains(it)).ok_or_else(|| {
        Failure::invalid(format!(
            "`lifetime` is from 1s to {}",
            humantime::format_duration(longest)
        ))
    })
}

pub(super) fn check_texts<'a>(texts: impl IntoIterator<Item = &'a String>) -> Result<()> {
    let is_fit = |(index, text): (usize, &String)| {
        index < MAX_ITEMS
            && (1..=MAX_TEXT_BYTES).contains(&text.len())
            && !text.contains(char::is_control)
    };
    texts.into_iter().enumerate().all(is_fit).then_some(()).ok_or_else(|| {
        Failure::invalid(format!("each value is one line of 1 to {MAX_TEXT_BYTES} bytes, and there are at most {MAX_ITEMS}"))
    })
}

impl ProviderChanges {
    fn apply_to(self, old: Option<Provider>) -> Result<Provider> {
        let old = match (old, &self.issuer, &self.client_id, &self.admitted_groups) {
            // The old secret must not go to another issuer.
            (Some(old), Some(issuer), ..) if old.issuer != *issuer => {
                Provider { client_secret: None, ..old }
            }
            (Some(old), ..) => old,
            (None, Some(issuer), Some(client_id), Some(_)) => Provider {
                issuer: issuer.clone(),
                client_id: client_id.clone(),
                client_secret: None,
                scopes: ["profile", "email", "groups"].map(str::to_owned).into(),
                groups_claim: "groups".to_owned(),
                admitted_groups: BTreeSet::new(),
                lifetime: DAY,
                cli_login: true,
            },
            _ => {
                return Err(Failure::invalid(
                    "single sign-on needs `issuer`, `client-id` and `admitted-groups` (--admit), where * admits everybody",
                ));
            }
        };
        let new = Provider {
            issuer: self.issuer.unwrap_or(old.issuer),
            client_id: self.client_id.unwrap_or(old.client_id),
            client_secret: self
                .client_secret
                .or(old.client_secret)
                .filter(|it| !it.expose().is_empty()),
            scopes: self.scopes.unwrap_or(old.scopes),
            groups_claim: self.groups_claim.unwrap_or(old.groups_claim),
            admitted_groups: self.admitted_groups.unwrap_or(old.admitted_groups),
            lifetime: self
                .lifetime
                .map_or(Ok(old.lifetime), |text| lifetime_in(&text, 30 * DAY))?,
            cli_login: self.cli_login.unwrap_or(old.cli_login),
        };
        let secret = new.client_secret.as_ref().map(|it| it.expose().to_owned());
        let single = [&new.issuer, &new.client_id, &new.groups_claim].into_iter().chain(&secret);
        check_texts(single.chain(&new.scopes).chain(&new.admitted_groups)).map(|()| new)
    }
}

pub async fn get_provider(context: &Context) -> Result<Provider> {
    let provider = context.store.read().identity_provider().await?;
    provider.ok_or_else(|| Failure::not_found("single sign-on"))
}

pub async fn save_provider(
    context: &Context,
    principal: &Principal,
    changes: ProviderChanges,
) -> Result<Provider> {
    authorize(principal, Action::ManageSignOn, Resource::Site)?;
    if let Some(issuer) = &changes.issuer {
        check_texts([issuer])?;
        if context.part::<Issuers>().get(issuer).await?.token_endpoint.is_none() {
            return Err(Failure::invalid(
                "nobody can sign in at this issuer, since it has no token endpoint",
            ));
        }
    }
    let mut db = context.store.write().await?;
    let provider = changes.apply_to(db.lock_identity_provider().await?)?;
    db.save_identity_provider(Some(&provider)).await?;
    let Provider { issuer, client_id, admitted_groups, groups_claim, lifetime, .. } = &provider;
    let details = json!({
        "issuer": issuer,
        "client-id": client_id,
        "admitted-groups": admitted_groups,
        "groups-claim": groups_claim,
        "lifetime": humantime::format_duration(*lifetime).to_string(),
    });
    db.audit(principal, AuditEntry::new("sso.update", "site", details)).await?;
    db.commit().await.map(|()| provider)
}

pub async fn delete_provider(context: &Context, principal: &Principal) -> Result<()> {
    authorize(principal, Action::ManageSignOn, Resource::Site)?;
    let mut db = context.store.write().await?;
    db.lock_identity_provider().await?;
    db.save_identity_provider(None).await?;
    db.audit(principal, AuditEntry::new("sso.delete", "site", json!({}))).await?;
    db.commit().await
}
