//! Calls of any route, for an operator with a management token.

use backon::{ConstantBuilder, Retryable};
use hyper::Method;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Call, Nomad, RETRY_DELAY, parse};
use crate::nomad::{Error, Fault};
use crate::problem::{Problem, Result};

/// A read outlasts the election of a new leader.
const READ_RETRIES: usize = 10;

type Query<'a> = &'a [(&'a str, &'a str)];

impl Nomad {
    /// `None` if there is no such thing.
    pub(crate) async fn find<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        let call = self.call(path, &[], "");
        let pauses = ConstantBuilder::new().with_delay(RETRY_DELAY).with_max_times(READ_RETRIES);
        let is_passing = |error: &Error| error.fault == Fault::Unavailable;
        match (|| self.attempt(&call)).retry(pauses).when(is_passing).await {
            // Nomad answers with nothing where a job has no deployment.
            Ok(response) if response.body().is_empty() => Ok(None),
            Ok(response) => Ok(parse(response.body())?),
            Err(error) if error.fault == Fault::NotFound => Ok(None),
            Err(error) => Err(for_operator(error)),
        }
    }

    /// A list, which Nomad may give as `null`.
    pub(crate) async fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>> {
        Ok(self.find(path).await?.unwrap_or_default())
    }

    pub(crate) async fn put(&self, path: &str, query: Query<'_>, body: &Value) -> Result<Value> {
        let call = Call {
            method: Method::PUT,
            body: body.to_string().into(),
            ..self.call(path, query, "")
        };
        let response = self.attempt(&call).await.map_err(for_operator)?;
        Ok(parse(response.body()).unwrap_or_default())
    }

    pub(crate) async fn delete(&self, path: &str, query: Query<'_>) -> Result<()> {
        match self.attempt(&Call { method: Method::DELETE, ..self.call(path, query, "") }).await {
            Err(error) if error.fault != Fault::NotFound => Err(for_operator(error)),
            _ => Ok(()),
        }
    }

    /// Fails at once if Nomad does not answer, or takes the token for less than a management token.
    pub(crate) async fn require_operator(&self) -> Result<()> {
        self.attempt(&self.call("/v1/status/leader", &[], "")).await.map_err(for_operator)?;
        if self.has_acls().await {
            self.attempt(&self.call("/v1/acl/tokens", &[("per_page", "1")], ""))
                .await
                .map_err(for_operator)?;
        }
        Ok(())
    }
}

fn for_operator(error: Error) -> Problem {
    match error.fault {
        Fault::Denied => {
            Problem::new("Nomad has denied the call").hint("put a management token in NOMAD_TOKEN")
        }
        _ => error.problem,
    }
}
