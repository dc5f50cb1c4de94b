//! A browser's way to the identity provider and back: the code flow, with PKCE, state and nonce.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use openidconnect::core::{CoreAuthenticationFlow, CoreClient};
use openidconnect::{
    AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointNotSet, EndpointSet, Nonce,
    PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, RequestTokenError, Scope, TokenResponse,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::issuers::{Issuer, Issuers};
use super::provider::get_provider;
use crate::protocol::Secret;
use crate::server::authz::{Principal, token_holder};
use crate::server::base::{AuditEntry, Context, Failure, Result, Sealed, fingerprint, to_body};
use crate::server::features::sso::queries;
use crate::server::features::{teams, users};
use crate::server::model::{Provider, TokenKey, TokenOwner};

const TIME_TO_SIGN_IN: Duration = Duration::from_secs(15 * 60);
const LONGEST_SESSION: Duration = Duration::from_secs(12 * 60 * 60);
const MAX_SUBJECT_BYTES: usize = 255;

type Client = CoreClient<EndpointSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointSet>;

/// A sign-in that is under way. It travels as `state`, encrypted for one browser's cookie, so that a
/// stranger makes the server store nothing and any replica can finish it.
#[derive(Serialize, Deserialize)]
struct Attempt {
    nonce: Nonce,
    verifier: PkceCodeVerifier,
    next: String,
    expires_at: Timestamp,
}

fn label(cookie: &Secret) -> String {
    format!("sign-in/{}", fingerprint(cookie.expose()))
}

/// `origin` is the server's URL, if the operator has not given one.
pub fn callback_url(context: &Context, origin: &str) -> String {
    format!(
        "{}/app/settings/sso/callback",
        context.settings.public_address.as_deref().unwrap_or(origin)
    )
}

fn client(provider: &Provider, issuer: &Issuer, callback: String) -> Result<Client> {
    let endpoints = issuer.authorization_endpoint.clone().zip(issuer.token_endpoint.clone());
    let (authorization, token) =
        endpoints.ok_or_else(|| Failure::invalid("the identity provider names no endpoints"))?;
    let callback = RedirectUrl::new(callback)
        .map_err(|_| Failure::invalid("the server's address is no URL"))?;
    let client = CoreClient::new(
        ClientId::new(provider.client_id.clone()),
        issuer.issuer.clone(),
        issuer.keys.clone(),
    )
    .set_auth_uri(authorization)
    .set_token_uri(token)
    .set_redirect_uri(callback);
    Ok(match &provider.client_secret {
        Some(secret) => client.set_client_secret(ClientSecret::new(secret.expose().to_owned())),
        None => client,
    })
}

/// Returns where to send the browser that has `cookie`.
pub async fn begin_sign_in(
    context: &Context,
    origin: &str,
    cookie: &Secret,
    next: &str,
) -> Result<String> {
    let provider = get_provider(context).await?;
    let issuer = context.part::<Issuers>().get(&provider.issuer).await?;
    let ((challenge, verifier), nonce) =
        (PkceCodeChallenge::new_random_sha256(), Nonce::new_random());
    let attempt = Attempt {
        nonce: nonce.clone(),
        verifier,
        next: next.to_owned(),
        expires_at: Timestamp::now() + TIME_TO_SIGN_IN,
    };
    let state =
        hex::encode(context.store.read().seal(&label(cookie), &to_body(&attempt)?.into()).as_str());
    let (url, ..) = client(&provider, &issuer, callback_url(context, origin))?
        .authorize_url(
            CoreAuthenticationFlow::AuthorizationCode,
            || CsrfToken::new(state),
            || nonce,
        )
        .add_scopes(provider.scopes.iter().filter(|it| *it != "openid").cloned().map(Scope::new))
        .set_pkce_challenge(challenge)
        .url();
    Ok(url.into())
}

fn open_attempt(context: &Context, cookie: &Secret, state: &str) -> Option<Attempt> {
    let sealed = Sealed::from(String::from_utf8(hex::decode(state).ok()?).ok()?);
    let attempt = context.store.read().unseal_from_stranger(&label(cookie), &sealed)?;
    serde_json::from_str::<Attempt>(attempt.expose())
        .ok()
        .filter(|it| it.expires_at > Timestamp::now())
}

/// Returns who has signed in, and the page that they wanted.
pub async fn finish_sign_in(
    context: &Context,
    origin: &str,
    cookie: &Secret,
    state: &str,
    code: &str,
) -> Result<(Principal, String)> {
    let provider = get_provider(context).await?;
    let Attempt { nonce, verifier, next, .. } = open_attempt(context, cookie, state).ok_or_else(|| {
        Failure::forbidden("this sign-in is too old, or was begun in another browser or at another address; begin again")
    })?;
    let issuers = context.part::<Issuers>();
    let issuer = issuers.get(&provider.issuer).await?;
    let client = client(&provider, &issuer, callback_url(context, origin))?;
    let exchange =
        client.exchange_code(AuthorizationCode::new(code.to_owned())).set_pkce_verifier(verifier);
    let answer = exchange.request_async(issuers).await.map_err(|error| {
        let cause = match error {
            RequestTokenError::ServerResponse(answer) => answer.to_string(),
            RequestTokenError::Request(error) => error.to_string(),
            _ => "its answer cannot be read".to_owned(),
        };
        Failure::invalid(format!(
            "the identity provider gave no identity: {cause:.300}; begin again"
        ))
    })?;
    let identity = answer
        .id_token()
        .ok_or_else(|| Failure::invalid("the identity provider gave no ID token"))?;
    let claims = issuer.verify(&identity.to_string(), &provider.client_id, Some(&nonce))?;
    Ok((admit(context, &provider, &issuer, &claims).await?, next))
}

fn groups_in(claim: &Value) -> BTreeSet<String> {
    let all = claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice);
    all.iter().filter_map(Value::as_str).map(str::to_owned).collect()
}

/// Brings the user in line with the provider's claims. One who is no longer admitted loses all at once.
async fn admit(
    context: &Context,
    provider: &Provider,
    issuer: &Issuer,
    claims: &Value,
) -> Result<Principal> {
    let subject = claims["sub"]
        .as_str()
        .filter(|it| (1..=MAX_SUBJECT_BYTES).contains(&it.len()) && !it.contains('\0'));
    let subject = subject.ok_or_else(|| Failure::invalid("the identity has no usable subject"))?;
    let (issuer, groups) =
        (issuer.issuer.trim_end_matches('/'), groups_in(&claims[&provider.groups_claim]));
    let is_admitted =
        provider.admitted_groups.iter().any(|group| group == "*" || groups.contains(group));
    let refusal = || {
        Failure::forbidden(format!(
            "none of the {} groups that the identity provider names for you is admitted here; ask an operator",
            groups.len()
        ))
    };
    let mut db = context.store.write().await?;
    let user = match queries::lock_subject(&mut db, issuer, subject).await? {
        Some(user) => user,
        None if !is_admitted => return Err(refusal()),
        None => {
            let wish =
                ["preferred_username", "email"].into_iter().find_map(|name| claims[name].as_str());
            let distinction = &fingerprint(&format!("{issuer} {subject}"))[..8];
            let user =
                users::service::add_vouched_user(&mut db, wish.unwrap_or(subject), distinction)
                    .await?;
            queries::add_subject(&mut db, issuer, subject, &user.id).await?;
            user
        }
    };
    let (groups_that_count, lifetime) =
        if is_admitted { (groups.clone(), provider.lifetime) } else { Default::default() };
    let teams = teams::service::follow_groups(&mut db, &user.id, &groups_that_count).await?;
    users::service::vouch_for(&mut db, &user.id, Timestamp::now() + lifetime).await?;
    let details =
        json!({"name": user.name, "subject": subject, "admitted": is_admitted, "teams": teams});
    db.audit(&Principal::Server, AuditEntry::new("user.sign-on", &user.id, details)).await?;
    if !is_admitted || user.suspended {
        db.commit().await?;
        return Err(if user.suspended {
            Failure::forbidden("you are suspended here; ask an operator")
        } else {
            refusal()
        });
    }
    let (owner, description) = (TokenOwner::User(user.id), "A sign-in in a browser".to_owned());
    let (token, _) = users::service::add_transient_token(
        &mut db,
        owner,
        description,
        lifetime.min(LONGEST_SESSION),
    )
    .await?;
    db.commit().await?;
    token_holder(context, TokenKey::Id(&token.id)).await
}
