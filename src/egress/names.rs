//! Stands in for every name server. An allowed name gets a placeholder address, by which the agent
//! knows the name again when a program connects to it. No query is passed on.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use parking_lot::Mutex;
use tokio::net::UnixDatagram;

use super::gate::Gate;
use super::rules::Destination;
use crate::protocol::{ContactResult, Host, NetworkMode};

/// Nothing listens here. The range is reserved, so no real host has such an address.
pub const PROXY_ADDRESS: SocketAddr =
    SocketAddr::new(IpAddr::V4(Ipv4Addr::new(240, 0, 0, 1)), 3128);
const FIRST_PLACEHOLDER: u32 = Ipv4Addr::new(240, 0, 1, 1).to_bits();
const MAX_NAMES: usize = 4096;

const MAX_QUERY_BYTES: usize = 512;
const HEADER_BYTES: usize = 12;
/// The type and class of a question about an IPv4 address.
const ASKS_FOR_ADDRESS: [u8; 4] = [0, 1, 0, 1];
const FOUND: u8 = 0;
const NO_SUCH_NAME: u8 = 3;

pub struct Names {
    /// In the order of their placeholders.
    given: Mutex<Vec<String>>,
    /// The node's hosts file, where programs find real addresses without asking.
    hosts_file: String,
}

impl Names {
    pub fn new() -> Self {
        let hosts_file = std::fs::read_to_string("/etc/hosts").unwrap_or_default();
        Self { given: Mutex::default(), hosts_file }
    }

    /// What a program means that connects to `to`.
    pub fn destination(&self, to: SocketAddr, gate: &Gate) -> Destination {
        let host = self.name_behind(to.ip()).or_else(|| {
            let is_allowed = |name: &String| {
                gate.rules.against_name(NetworkMode::Observe, name, Some(to.port())).is_none()
            };
            self.names_in_hosts_file(to.ip()).find(is_allowed)
        });
        Destination { host: host.map_or(Host::Address(to.ip()), Host::Name), port: to.port() }
    }

    fn name_behind(&self, address: IpAddr) -> Option<String> {
        let IpAddr::V4(address) = address else { return None };
        self.given.lock().get(address.to_bits().checked_sub(FIRST_PLACEHOLDER)? as usize).cloned()
    }

    fn names_in_hosts_file(&self, address: IpAddr) -> impl Iterator<Item = String> {
        let names = self.hosts_file.lines().filter_map(move |line| {
            let mut words = line.split('#').next()?.split_whitespace();
            (words.next()?.parse() == Ok(address)).then_some(words)
        });
        names.flatten().filter_map(as_name)
    }

    pub async fn serve(&self, socket: UnixDatagram, gate: &Gate) {
        let mut query = [0; MAX_QUERY_BYTES];
        while let Ok(length) = socket.recv(&mut query).await
            && let Some(answer) = self.answer(&query[..length], gate).await
            && socket.send(&answer).await.is_ok()
        {}
    }

    /// Returns `None` for what is no query.
    async fn answer(&self, query: &[u8], gate: &Gate) -> Option<Vec<u8>> {
        let (name, question) = question_in(query)?;
        let (code, address) = match as_name(&name) {
            Some(name) if question.ends_with(&ASKS_FOR_ADDRESS) => {
                let address = self.placeholder(name, gate).await;
                (address.map_or(NO_SUCH_NAME, |_| FOUND), address)
            }
            Some(_) => (FOUND, None),
            None => (NO_SUCH_NAME, None),
        };
        // The query's id, the flags of a recursive server's answer, and the sizes of the four sections.
        let header =
            [query[0], query[1], 0x81, 0x80 | code, 0, 1, 0, address.is_some().into(), 0, 0, 0, 0];
        let mut answer = [&header, question].concat();
        if let Some(address) = address {
            // A pointer to the question's name, its type and class, a lifetime of 0 s, and the length.
            answer.extend([0xc0, HEADER_BYTES as u8, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4]);
            answer.extend(address.octets());
        }
        Some(answer)
    }

    async fn placeholder(&self, name: String, gate: &Gate) -> Option<Ipv4Addr> {
        if let Some(reason) = gate.rules.against_name(NetworkMode::Enforce, &name, None) {
            if !gate.ledger.extends_a_refused_name(&name) {
                gate.ledger.note(ContactResult::Refused, name, Some(reason));
            }
            return None;
        }
        // A resolver tries its next search domain only if it is told that a name does not exist.
        gate.resolve(&name).await.ok()?;
        let mut given = self.given.lock();
        let at = given.iter().position(|known| *known == name).unwrap_or(given.len());
        if at == MAX_NAMES {
            let reason = format!("a run may look up {MAX_NAMES} names");
            gate.ledger.note(ContactResult::Refused, name, Some(reason));
            return None;
        }
        if at == given.len() {
            given.push(name);
        }
        Some(Ipv4Addr::from_bits(FIRST_PLACEHOLDER + at as u32))
    }
}

fn as_name(text: &str) -> Option<String> {
    match Host::parse(text)? {
        Host::Name(name) => Some(name),
        Host::Address(_) => None,
    }
}

/// The name that a query asks about, and the bytes of its whole question.
fn question_in(query: &[u8]) -> Option<(String, &[u8])> {
    let (mut labels, mut at) = (Vec::new(), HEADER_BYTES);
    while let length @ 1.. = usize::from(*query.get(at)?) {
        labels.push(str::from_utf8(query.get(at + 1..=at + length)?).ok()?);
        at += 1 + length;
    }
    Some((labels.join("."), query.get(HEADER_BYTES..=at + ASKS_FOR_ADDRESS.len())?))
}
