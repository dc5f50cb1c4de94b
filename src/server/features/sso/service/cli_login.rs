//! `terraform login`: a person consents in the browser, and the CLI trades a code for a token.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use sha2::{Digest, Sha256};

use crate::protocol::Secret;
use crate::server::authz::{Action, Principal, Resource, authorize, token_holder};
use crate::server::base::{Context, Failure, Result};
use crate::server::features::sso::queries;
use crate::server::features::sso::records::LoginCode;
use crate::server::features::users;
use crate::server::features::users::service::NewToken;
use crate::server::model::TokenKey;

pub const LOGIN_CLIENT: &str = "terraform-cli";
/// The first and the last port on which a CLI may wait for its code.
pub const LOGIN_PORTS: [u16; 2] = [10000, 10010];
pub const TOKEN_DAYS: u64 = 30;
const CODE_LIFETIME: Duration = Duration::from_secs(120);
/// That of a SHA-256 digest in base64.
const CHALLENGE_BYTES: usize = 43;

/// A CLI that learns of this login never asks for a token, so it is offered only with single sign-on.
pub async fn offers_cli_login(context: &Context) -> bool {
    matches!(context.store.read().identity_provider().await, Ok(Some(provider)) if provider.cli_login)
}

pub struct LoginRequest {
    pub challenge: String,
    pub redirect_uri: String,
}

impl LoginRequest {
    /// `field` gives the request's parameters. A code goes nowhere but to the person's own machine.
    pub fn of<'a>(field: impl Fn(&str) -> &'a str) -> Result<Self> {
        let (challenge, redirect_uri) = (field("code_challenge"), field("redirect_uri"));
        let is_local = (LOGIN_PORTS[0]..=LOGIN_PORTS[1])
            .any(|port| redirect_uri == format!("http://localhost:{port}/login"));
        let is_ours = (field("client_id"), field("response_type")) == (LOGIN_CLIENT, "code");
        if is_local
            && is_ours
            && field("code_challenge_method") == "S256"
            && challenge.len() == CHALLENGE_BYTES
        {
            return Ok(Self {
                challenge: challenge.to_owned(),
                redirect_uri: redirect_uri.to_owned(),
            });
        }
        Err(Failure::invalid(
            "this is not what `terraform login` asks for; run that again, and open its whole link",
        ))
    }
}

/// Returns the code.
pub async fn grant_login(
    context: &Context,
    principal: &Principal,
    request: &LoginRequest,
) -> Result<Secret> {
    let token = &principal.person()?.token;
    authorize(principal, Action::ManageTokens, Resource::TokensOf(&token.owner))?;
    let code = LoginCode {
        token: token.id.clone(),
        challenge: request.challenge.clone(),
        redirect_uri: request.redirect_uri.clone(),
        expires_at: Timestamp::now() + CODE_LIFETIME,
    };
    let (secret, mut db) = (Secret::random(), context.store.write().await?);
    queries::save_login_code(&mut db, &secret, &code).await?;
    db.commit().await.map(|()| secret)
}

/// `None` unless all three belong together. Any try spends the code.
pub async fn fetch_login_token(
    context: &Context,
    code: &str,
    verifier: &str,
    redirect_uri: &str,
) -> Result<Option<Secret>> {
    // A stranger's guess must not hold up the database's writers.
    if !queries::has_login_code(&mut context.store.read(), code).await? {
        return Ok(None);
    }
    let mut db = context.store.write().await?;
    let code = queries::take_login_code(&mut db, code).await?;
    db.commit().await?;
    let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(verifier));
    let is_right = |it: &LoginCode| {
        it.challenge == challenge
            && it.redirect_uri == redirect_uri
            && it.expires_at > Timestamp::now()
    };
    let Some(code) = code.filter(is_right) else { return Ok(None) };
    let principal = token_holder(context, TokenKey::Id(&code.token)).await?;
    let expires_at = Some(Timestamp::now() + Duration::from_secs(TOKEN_DAYS * 24 * 60 * 60));
    let new = NewToken { description: "terraform login".to_owned(), expires_at, limit: None };
    let owner = principal.person()?.token.owner.clone();
    Ok(Some(users::service::create_token(context, &principal, owner, new).await?.1))
}
