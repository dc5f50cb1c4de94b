//! Finds the principal to whom a token belongs.

use super::principal::{Person, Principal};
use crate::protocol::{JobId, Phase};
use crate::server::base::{Context, Failure, Result, UrlPurpose};
use crate::server::model::{Holdings, JobRecord, JobStage, Token, TokenKey, TokenOwner, User};

/// Returns the principal of `secret`. Nothing is cached, so a revocation holds at once on every
/// replica.
pub async fn authenticate(context: &Context, secret: &str) -> Result<Principal> {
    if let Ok(job) = context.signer.verify(UrlPurpose::RunToken, secret) {
        return Ok(Principal::Job(job_with_valid_token(context, &job).await?));
    }
    if let Ok(job) = context.signer.verify(UrlPurpose::RunCodeToken, secret) {
        let job = Some(job_with_valid_token(context, &job).await?).filter(|job| job.is_leased());
        return job.map(Principal::RunCode).ok_or_else(ended_token);
    }
    token_holder(context, TokenKey::Secret(secret)).await
}

/// Returns the user of a stored token, unless the token has expired or the user is suspended.
pub async fn token_holder(context: &Context, key: TokenKey<'_>) -> Result<Principal> {
    let found = context.store.read().token_and_user(key).await?;
    let (token, user) = found.ok_or_else(unknown_token)?;
    let user = match &token.owner {
        TokenOwner::Team(id) => {
            Some(context.store.read().team(id).await.map_err(or_unknown)?.as_user()?)
        }
        TokenOwner::User(_) | TokenOwner::Pool(_) => user,
    };
    let user = valid_user(&token, user)?;
    // Nothing can add to an operator's rights.
    let holdings = if user.operator {
        Holdings::default()
    } else {
        context.store.read().holdings_of(user.id.as_str()).await?
    };
    Ok(Principal::Person(Box::new(Person { user, token, holdings })))
}

/// Returns the job if it has its lease, or is a revoked apply. An apply that the server has given
/// up on may still hold the only copy of a state.
async fn job_with_valid_token(context: &Context, id: &JobId) -> Result<Box<JobRecord>> {
    let job = context.store.read().job(id).await.map_err(or_unknown)?;
    if job.is_leased() || (job.stage, job.phase) == (JobStage::Revoked, Phase::Apply) {
        Ok(Box::new(job))
    } else {
        Err(ended_token())
    }
}

fn valid_user(token: &Token, user: Option<User>) -> Result<User> {
    if let TokenOwner::Pool(_) = token.owner {
        return Err(Failure::unauthorized("a pool's token admits agents, and does no more"));
    }
    if token.has_expired() {
        return Err(Failure::unauthorized("this token has expired; get another"));
    }
    let user = user.ok_or_else(unknown_token)?;
    if user.suspended {
        let detail = format!("{} is suspended; an operator can undo that", user.name);
        return Err(Failure::unauthorized(detail));
    }
    if user.vouched_until.is_some_and(|end| end <= jiff::Timestamp::now()) {
        return Err(Failure::unauthorized(format!(
            "the last single sign-on of {} has lapsed; sign in on the server's page, or run \
             `terraform login`, and this token works again",
            user.name
        )));
    }
    Ok(user)
}

fn unknown_token() -> Failure {
    Failure::unauthorized(
        "this token is unknown or was revoked; get another from an operator, whose first is in \
         the server's cli.tfrc",
    )
}

fn ended_token() -> Failure {
    Failure::unauthorized("this token has ended with its job")
}

fn or_unknown(failure: Failure) -> Failure {
    if failure.is_refusal() { unknown_token() } else { failure }
}
