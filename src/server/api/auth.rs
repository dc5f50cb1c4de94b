//! Who is calling the v2 API.

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use axum::middleware::Next;
use axum::response::Response;

use super::Shared;
use super::client::header;
use crate::protocol::{Phase, WorkspaceId};
use crate::server::failure::{Failure, Result};
use crate::server::signing::Right;
use crate::server::store::JobRecord;

#[derive(Clone)]
pub enum Caller {
    Admin,
    /// An agent, with its job's run token.
    Job(Box<JobRecord>),
}

fn beyond_run_token() -> Failure {
    Failure::forbidden(
        "a run token reads its own workspace's state while its lease holds, and writes it in an apply",
    )
}

impl Caller {
    /// A refusal is never a 404, which the CLI would take for a workspace with no state.
    pub fn may_read(&self, workspace: &WorkspaceId) -> Result<()> {
        match self {
            Self::Job(job) if job.workspace != *workspace || !job.is_leased() => {
                Err(beyond_run_token())
            }
            _ => Ok(()),
        }
    }

    /// The job that would write, if any. It needs no lease: without one its state is set aside.
    pub fn as_writer(&self, workspace: &WorkspaceId) -> Result<Option<&JobRecord>> {
        match self {
            Self::Admin => Ok(None),
            Self::Job(job) if job.workspace == *workspace && job.phase == Phase::Apply => {
                Ok(Some(job))
            }
            Self::Job(_) => Err(beyond_run_token()),
        }
    }
}

pub fn bearer(headers: &HeaderMap) -> Result<&str> {
    header(headers, AUTHORIZATION.as_str())
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, token)| token.trim())
        .ok_or_else(|| Failure::unauthorized("send a token as `Authorization: Bearer TOKEN`"))
}

pub async fn identify(
    State(control): Shared,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let token = bearer(request.headers())?.to_owned();
    let mut db = control.store.read();
    let caller = match control.signer.verify(Right::RunToken, &token) {
        Ok(job) => Caller::Job(Box::new(db.job(&job).await?)),
        Err(_) if db.is_admin_token(&token).await? => Caller::Admin,
        Err(_) => {
            let detail =
                "this token is unknown or has expired; the admin's is in the server's cli.tfrc";
            return Err(Failure::unauthorized(detail));
        }
    };
    request.extensions_mut().insert(caller);
    Ok(next.run(request).await)
}

pub async fn admin_only(
    Extension(caller): Extension<Caller>,
    request: Request,
    next: Next,
) -> Result<Response> {
    match caller {
        Caller::Admin => Ok(next.run(request).await),
        Caller::Job(_) => Err(beyond_run_token()),
    }
}
