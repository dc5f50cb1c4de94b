//! How many agents a pool needs, read from any control plane's v2 runs API.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;
use url::Url;

use super::launcher::LaunchError;
use crate::net::{self, CallError, Repeat};
use crate::problem::{Explain, Problem};
use crate::protocol::Secret;

/// A run in any other status waits for a person, for another run or for nothing.
const NEED_AN_AGENT: &[&str] = &["plan_queued", "planning", "apply_queued", "applying"];
const PAGE_SIZE: &str = "100";
const MAX_PAGES: u64 = 20;
const MAX_PAGE_BYTES: usize = 16 << 20;
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
/// The longest `Retry-After` that a request for one page waits for.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(120);

pub struct Demand {
    pub client: reqwest::Client,
    pub address: String,
    pub token: Secret,
    pub organization: String,
    pub pool: String,
    /// The least time between two requests. This API cannot be waited on, only polled.
    pub interval: Duration,
    pub next_request: Instant,
}

impl Demand {
    /// Counts the runs that have or need an agent, and reads no further page once there are `enough`.
    pub(super) async fn count(&mut self, enough: usize) -> Result<usize, LaunchError> {
        let mut slots = HashSet::new();
        for number in 1..=MAX_PAGES {
            tokio::time::sleep_until(self.next_request).await;
            let page =
                net::with_retries(LONGEST_RETRY_AFTER, Repeat::OnlyIfUnheard, || self.page(number))
                    .await;
            self.next_request = Instant::now() + self.interval;
            let page = page.map_err(|error| self.explain(error))?;
            slots.extend(page["data"].as_array().into_iter().flatten().filter_map(agent_slot));
            if slots.len() >= enough || !page["meta"]["pagination"]["next-page"].is_u64() {
                break;
            }
        }
        Ok(slots.len().min(enough))
    }

    async fn page(&self, number: u64) -> Result<Value, CallError> {
        let mut url = Url::parse(&self.address).explain("cannot use TFC_ADDRESS")?;
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(["api", "v2", "organizations", &self.organization, "runs"]);
        }
        let query = [
            ("filter[agent_pool_names]", self.pool.as_str()),
            ("filter[status_group]", "non_final"),
            ("page[size]", PAGE_SIZE),
            ("page[number]", &number.to_string()),
        ];
        let request = self.client.get(url).query(&query).bearer_auth(self.token.expose().trim());
        let response = match net::send(request.timeout(CALL_TIMEOUT)).await {
            // Only a rate limit is waited out in silence; the caller reports an outage.
            Err(error) if error.status.is_none() && !error.is_lasting() => {
                let mut outage = CallError::stalled(CALL_TIMEOUT);
                outage.problem = error.problem;
                return Err(outage);
            }
            response => response?,
        };
        let body = net::read_body(response, MAX_PAGE_BYTES).await?;
        let page =
            serde_json::from_slice::<Value>(&body).ok().filter(|page| page["data"].is_array());
        Ok(page.ok_or_else(|| Problem::new("the answer is not a list of runs"))?)
    }

    fn explain(&self, error: CallError) -> LaunchError {
        let hint = match error.status.map(|status| status.as_u16()) {
            Some(401 | 403) => {
                "set TFE_TOKEN to an API token that may read runs, not the pool's token"
            }
            Some(404) => "check OUTRIDER_ORGANIZATION, and that TFE_TOKEN may read its runs",
            _ => "check TFC_ADDRESS, and that the control plane is up",
        };
        let is_lasting = error.is_lasting();
        let what = format!("cannot list the runs of `{}` at {}", self.organization, self.address);
        let problem = error.problem.within(what).hint(hint);
        if is_lasting { LaunchError::Lasting(problem) } else { LaunchError::Passing(problem) }
    }
}

/// A key that is equal for runs which share one agent, or `None` if `run` needs no agent. A
/// speculative or saved plan has its own key. A workspace's other runs go one at a time, so they
/// share one.
fn agent_slot(run: &Value) -> Option<String> {
    let status = run["attributes"]["status"].as_str()?;
    let workspace = run["relationships"]["workspace"]["data"]["id"].as_str();
    let alone = ["plan-only", "save-plan"].iter().any(|flag| run["attributes"][flag] == true);
    let key = workspace.filter(|_| !alone).or(run["id"].as_str())?;
    NEED_AN_AGENT.contains(&status).then(|| key.to_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_plain_plan_needs_an_agent_and_a_workspaces_other_runs_share_one() {
        let needed = |status: &str, plan_only: bool| {
            agent_slot(&json!({
                "id": "run-1",
                "attributes": {"status": status, "plan-only": plan_only},
                "relationships": {"workspace": {"data": {"id": "ws-1"}}},
            }))
        };
        assert_eq!(needed("plan_queued", true).as_deref(), Some("run-1"));
        assert_eq!(needed("applying", false).as_deref(), Some("ws-1"));
        for status in ["pending", "planned", "applied", "errored"] {
            assert_eq!(needed(status, false), None);
        }
    }
}
