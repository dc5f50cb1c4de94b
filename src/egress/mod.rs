//! A run's only way to the network, under the modes `observe` and `enforce`.
//!
//! The sandbox brings each attempt here. Programs that obey the proxy variables come to `proxy`. Any
//! other gets a placeholder address for a name from `names`, and its connection is forwarded. Either
//! way `gate` applies the rules and dials, and `ledger` notes the result.

mod gate;
mod ledger;
mod names;
mod proxy;
mod rules;
mod upstream;

use std::net::SocketAddr;
use std::sync::Arc;

use reqwest::ClientBuilder;
use rustix::process::{Resource, getrlimit};
use tokio::io::copy_bidirectional;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use self::gate::Gate;
use self::ledger::Ledger;
use self::names::{Names, PROXY_ADDRESS};
pub(crate) use self::rules::Destination;
use self::rules::Rules;
use self::upstream::Upstream;
use crate::logs::{Log, Secrets};
use crate::net::Network;
use crate::problem::{Problem, Result};
use crate::protocol::{ContactResult, NetworkLevel, NetworkReport};
use crate::sandbox::{Attempt, Attempts, Connecting};

const MAX_CONNECTIONS: u64 = 4096;
/// Descriptors that a run's connections never take, so that the agent can always save the state.
const SPARED_DESCRIPTORS: u64 = 256;

/// Serves one job's sandbox, until it is dropped.
pub(crate) struct Egress {
    gate: Arc<Gate>,
    _server: AbortOnDropHandle<()>,
}

/// Keeps some hosts open without a rule, until it is dropped.
pub(crate) struct Opening(Arc<Gate>);

impl Drop for Opening {
    fn drop(&mut self) {
        self.0.rules.open_for_now(Vec::new());
    }
}

impl Egress {
    /// `trusted` are hosts of the operator's choice, which need no rule at any address.
    pub fn start(
        attempts: Attempts,
        levels: &[NetworkLevel],
        trusted: Vec<Destination>,
        network: &Network,
        log: &Log,
    ) -> Result<Self> {
        let rules = Rules::new(levels, trusted);
        let gate = Arc::new(Gate::new(rules, Upstream::new(network)?, Ledger::new(log.clone())));
        let server = tokio::spawn(serve(attempts, gate.clone()));
        Ok(Self { gate, _server: AbortOnDropHandle::new(server) })
    }

    /// The run's proxy settings. Loopback is left out, since a listener there may be the run's own.
    pub fn proxy_variables() -> [(&'static str, String); 3] {
        let url = format!("http://{PROXY_ADDRESS}");
        let direct = "localhost,127.0.0.1,::1".to_owned();
        [("HTTPS_PROXY", url.clone()), ("HTTP_PROXY", url), ("NO_PROXY", direct)]
    }

    /// Trusts `hosts` too, for a step that runs none of the configuration's code.
    pub fn open(&self, hosts: Vec<Destination>) -> Opening {
        self.gate.rules.open_for_now(hosts);
        Opening(self.gate.clone())
    }

    /// Holds a client of the agent's own to the rules, for calls to a `url` that the job has chosen.
    pub async fn restrict(&self, client: ClientBuilder, url: &str) -> Result<ClientBuilder> {
        let to = Destination::of_url(url).ok_or_else(|| Problem::new("it names no host"))?;
        let addresses = self
            .gate
            .admit(&to, url.starts_with("https:"))
            .await
            .map_err(|denial| Problem::new(format!("{to}: {}", denial.reason)))?;
        let addresses =
            Vec::from_iter(addresses.into_iter().map(|it| SocketAddr::new(it, to.port)));
        // The client looks a name up as the URL spells it.
        let name = url::Url::parse(url)?.host_str().unwrap_or_default().to_owned();
        Ok(client.resolve_to_addrs(&name, &addresses).redirect(reqwest::redirect::Policy::none()))
    }

    /// What the run has contacted so far, masked.
    pub fn report(&self, secrets: &Secrets) -> NetworkReport {
        self.gate.ledger.report(self.gate.rules.levels(), secrets)
    }
}

async fn serve(attempts: Attempts, gate: Arc<Gate>) {
    let (names, mut open) = (Arc::new(Names::new()), JoinSet::new());
    // Each connection takes two descriptors.
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let limit = MAX_CONNECTIONS.min(descriptors.saturating_sub(SPARED_DESCRIPTORS) / 2);
    while let Some(attempt) = attempts.next().await {
        while open.try_join_next().is_some() {}
        let (gate, names) = (gate.clone(), names.clone());
        let refuse = |what: String, reason| gate.ledger.note(ContactResult::Refused, what, reason);
        match attempt {
            Attempt::Udp(to) => {
                let reason = "only TCP is carried".to_owned();
                refuse(format!("{} (UDP)", names.destination(to, &gate)), Some(reason));
            }
            _ if open.len() as u64 >= limit => {
                let reason = format!("a run may have {limit} open at once on this node");
                refuse("another connection".to_owned(), Some(reason));
            }
            Attempt::Dns(socket) => _ = open.spawn(async move { names.serve(socket, &gate).await }),
            Attempt::Tcp(PROXY_ADDRESS, caller) => _ = open.spawn(proxy::serve(caller, gate)),
            Attempt::Tcp(to, caller) => {
                open.spawn(forward(caller, names.destination(to, &gate), gate));
            }
        }
    }
}

/// Connects a program that ignores proxies. It bypasses the operator's proxy, as it would without rules.
async fn forward(caller: Connecting, to: Destination, gate: Arc<Gate>) {
    if let Ok(mut outside) = gate.connect(&to).await
        && let Ok(mut inside) = caller.accept().await
    {
        let _ = copy_bidirectional(&mut inside, &mut outside).await;
    }
}
