//! Applies the rules to a destination, and dials the very addresses that it has checked.

use std::collections::HashSet;
use std::io;
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_ok;
use parking_lot::Mutex;
use rustix::net::sockopt;
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::ledger::Ledger;
use super::rules::{Destination, Rules};
use super::upstream::{Proxy, Stream, Upstream};
use crate::problem::Problem;
use crate::protocol::NetworkMode::{Enforce, Observe};
use crate::protocol::{ContactResult, Host};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// How long an address has to answer before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);
const MAX_ADDRESSES: usize = 8;
const KEEP_ALIVE: Duration = Duration::from_secs(30);
/// Each lookup takes a thread of the pool that also saves the state.
const MAX_LOOKUPS: usize = 32;
/// A node behind a proxy may have no name server that answers.
const PROXIED_LOOKUP_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_UNRESOLVED: usize = 1000;

pub struct Gate {
    pub rules: Rules,
    pub upstream: Upstream,
    pub ledger: Ledger,
    lookups: Arc<Semaphore>,
    /// Names for the operator's proxy whose lookup has timed out here.
    unresolved: Mutex<HashSet<String>>,
}

/// Why there is no connection. The ledger has it already.
pub struct Denial {
    pub result: ContactResult,
    pub reason: String,
}

impl Gate {
    pub fn new(rules: Rules, upstream: Upstream, ledger: Ledger) -> Self {
        let lookups = Arc::new(Semaphore::new(MAX_LOOKUPS));
        Self { rules, upstream, ledger, lookups, unresolved: Mutex::default() }
    }

    pub async fn connect(&self, to: &Destination) -> Result<TcpStream, Denial> {
        let addresses = self.check(to, false).await?;
        let (stream, address) =
            self.in_time(to, async { Ok(dial(&addresses, to.port).await?) }).await?;
        // The next run may get another of the name's addresses.
        self.note_reached(to, Some(address), &addresses);
        Ok(stream)
    }

    /// Connects to the operator's `proxy`, and with `is_tunnel` on through it.
    pub async fn connect_via(
        &self,
        proxy: &Proxy,
        to: &Destination,
        is_tunnel: bool,
    ) -> Result<Stream, Denial> {
        let addresses = self.check(to, true).await?;
        let connect = async {
            let stream = self.upstream.connect(proxy).await?;
            if is_tunnel { proxy.tunnel(stream, to).await } else { Ok(stream) }
        };
        let stream = self.in_time(to, connect).await?;
        self.note_reached(to, addresses.first().copied(), &addresses);
        Ok(stream)
    }

    /// The addresses at which the agent itself may reach `to`.
    pub async fn admit(&self, to: &Destination, is_https: bool) -> Result<Vec<IpAddr>, Denial> {
        let addresses = self.check(to, self.upstream.proxy_for(to, is_https).is_some()).await?;
        self.note_reached(to, addresses.first().copied(), &addresses);
        Ok(addresses)
    }

    /// Returns the allowed addresses of `to`. A name that is refused is not looked up, since the
    /// query itself could carry a secret away.
    async fn check(&self, to: &Destination, is_proxied: bool) -> Result<Vec<IpAddr>, Denial> {
        let refuse = |reason| self.deny(ContactResult::Refused, to, reason);
        let mut addresses = match &to.host {
            Host::Address(address) => vec![*address],
            Host::Name(name) => match self.rules.against_name(Enforce, name, Some(to.port)) {
                Some(reason) => return Err(refuse(reason)),
                None if is_proxied => self.try_to_resolve(name).await,
                None => self.in_time(to, async { Ok(self.resolve(name).await?) }).await?,
            },
        };
        let mut objection = None;
        addresses.retain(|address| {
            let reason = self.rules.against(Enforce, to, *address);
            let is_allowed = reason.is_none();
            objection = objection.take().or(reason);
            is_allowed
        });
        addresses.truncate(MAX_ADDRESSES);
        // A proxy chooses among the addresses itself, so all must be allowed.
        match objection.filter(|_| is_proxied || addresses.is_empty()) {
            Some(reason) => Err(refuse(reason)),
            None => Ok(addresses),
        }
    }

    /// Looks up a name that the rules allow.
    pub async fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        let turn = self.lookups.clone().acquire_owned().await.map_err(io::Error::other)?;
        let name = name.to_owned();
        let look_up = move || {
            let _turn = turn;
            Ok((name, 0).to_socket_addrs()?.map(|found| found.ip().to_canonical()).collect())
        };
        tokio::task::spawn_blocking(look_up).await?
    }

    /// Gives no address for a name that only the operator's proxy can resolve.
    async fn try_to_resolve(&self, name: &str) -> Vec<IpAddr> {
        if self.unresolved.lock().contains(name) {
            return Vec::new();
        }
        let Ok(found) = timeout(PROXIED_LOOKUP_TIMEOUT, self.resolve(name)).await else {
            let mut unresolved = self.unresolved.lock();
            if unresolved.len() < MAX_UNRESOLVED {
                unresolved.insert(name.to_owned());
            }
            return Vec::new();
        };
        found.unwrap_or_default()
    }

    async fn in_time<T>(
        &self,
        to: &Destination,
        work: impl Future<Output = Result<T, Problem>>,
    ) -> Result<T, Denial> {
        let late = |_| Err(Problem::new(format!("no answer in {} s", CONNECT_TIMEOUT.as_secs())));
        let done = timeout(CONNECT_TIMEOUT, work).await.unwrap_or_else(late);
        done.map_err(|problem| self.deny(ContactResult::Failed, to, problem.message().to_owned()))
    }

    fn deny(&self, result: ContactResult, to: &Destination, reason: String) -> Denial {
        self.ledger.note(result, to.to_string(), Some(reason.clone()));
        Denial { result, reason }
    }

    fn note_reached(&self, to: &Destination, at: Option<IpAddr>, addresses: &[IpAddr]) {
        let objection = match (at, &to.host) {
            (Some(address), _) => self.rules.against(Observe, to, address),
            (None, Host::Name(name)) => self.rules.against_name(Observe, name, Some(to.port)),
            (None, Host::Address(_)) => None,
        };
        self.ledger.note(ContactResult::Reached, to.to_string(), objection);
        self.ledger.note_needed(self.rules.needed_for(to, addresses));
    }
}

/// Connects to whichever address answers first.
async fn dial(addresses: &[IpAddr], port: u16) -> io::Result<(TcpStream, IpAddr)> {
    if addresses.is_empty() {
        return Err(io::Error::other("it has no address"));
    }
    let tries = addresses.iter().zip(0..).map(|(&address, earlier)| {
        Box::pin(async move {
            if earlier > 0 {
                sleep(HEAD_START * earlier).await;
            }
            io::Result::Ok((TcpStream::connect((address, port)).await?, address))
        })
    });
    let ((stream, address), _) = select_ok(tries).await?;
    stream.set_nodelay(true)?;
    // A program's own keep-alives end at the agent.
    sockopt::set_socket_keepalive(&stream, true)?;
    sockopt::set_tcp_keepidle(&stream, KEEP_ALIVE)?;
    Ok((stream, address))
}
