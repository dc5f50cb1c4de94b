//! Logs wrong tokens, and slows down an address that tries many.
//!
//! It acts only on a request that has already been refused. So a valid token always gets in, even
//! from the address of whoever is guessing, which behind a proxy is everybody's.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{ConnectInfo, MatchedPath, Request, State};
use axum::http::header::RETRY_AFTER;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;

use super::client::{bearer, header};
use crate::server::base::{Failure, FailureKind, fingerprint};

const PERIOD: Duration = Duration::from_secs(60);
/// How many different wrong tokens one address may try in one period.
const MAX_WRONG_TOKENS: usize = 60;
/// How often one wrong token may be repeated. The limit is higher, because a client that repeats a
/// revoked token is not guessing, and should be told why it is refused.
const MAX_TRIES_OF_ONE: usize = 600;
/// Further addresses are counted as one, which bounds both memory and the log.
const MAX_ADDRESSES: usize = 256;
const DELAY: Duration = Duration::from_millis(250);

/// How often each address has tried each fingerprint in this period.
#[derive(Default)]
pub struct Tally {
    since: Option<Instant>,
    tried: HashMap<Option<IpAddr>, HashMap<String, usize>>,
}

#[derive(Debug, PartialEq)]
enum Verdict {
    First,
    Tolerated,
    FirstTooMany,
    TooMany,
}

impl Tally {
    fn count(&mut self, address: IpAddr, token: String, now: Instant) -> Verdict {
        if self.since.is_none_or(|since| now - since >= PERIOD) {
            *self = Self { since: Some(now), tried: HashMap::new() };
        }
        let has_room = self.tried.len() < MAX_ADDRESSES;
        let key =
            Some(network(address)).filter(|it| has_room || self.tried.contains_key(&Some(*it)));
        let tried = self.tried.entry(key).or_default();
        if let Some(earlier) = tried.get_mut(&token) {
            *earlier += 1;
            return match *earlier - 1 {
                ..MAX_TRIES_OF_ONE => Verdict::Tolerated,
                MAX_TRIES_OF_ONE => Verdict::FirstTooMany,
                _ => Verdict::TooMany,
            };
        }
        let verdict = match tried.len() {
            0 => Verdict::First,
            1..MAX_WRONG_TOKENS => Verdict::Tolerated,
            MAX_WRONG_TOKENS => Verdict::FirstTooMany,
            _ => return Verdict::TooMany,
        };
        tried.insert(token, 1);
        verdict
    }
}

/// The address that is counted. For IPv6 it is the /64, since one machine may have all of it.
fn network(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

pub async fn throttle(
    State(tally): State<Arc<Mutex<Tally>>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Response {
    let route = request.extensions().get::<MatchedPath>().cloned();
    let route = route.as_ref().map_or("other", MatchedPath::as_str);
    let is_sign_in = route == "/app/sign-in";
    let token = bearer(request.headers()).ok().map(str::to_owned);
    // Whoever reaches the server without a proxy can claim anything here, so it is only logged.
    let forwarded_for = header(request.headers(), "x-forwarded-for")
        .and_then(|list| list.rsplit(',').next()?.trim().parse::<IpAddr>().ok())
        .map(tracing::field::display);
    let mut response = next.run(request).await;
    let token = match token {
        _ if response.status() != StatusCode::UNAUTHORIZED => return response,
        // The form's token is in its body, so each try counts as another.
        _ if is_sign_in => rand::random::<u128>().to_string(),
        Some(token) => fingerprint(&token),
        None => return response,
    };
    let address = peer.ip().to_canonical();
    let verdict = tally.lock().count(address, token, Instant::now());
    let too_many = "too many wrong tokens came within a minute";
    match verdict {
        Verdict::First => {
            tracing::warn!(%address, forwarded_for, route, "refused a wrong token");
            return response;
        }
        Verdict::Tolerated => return response,
        Verdict::FirstTooMany => {
            tracing::warn!(%address, forwarded_for, route, "{too_many}; throttling the next");
        }
        Verdict::TooMany => {}
    }
    tokio::time::sleep(DELAY).await;
    if is_sign_in {
        *response.status_mut() = StatusCode::TOO_MANY_REQUESTS;
    } else {
        let detail = format!("this token is not valid, and {too_many}; a valid one still gets in");
        response = Failure::new(FailureKind::Throttled, detail).into_response();
    }
    response.headers_mut().insert(RETRY_AFTER, HeaderValue::from(PERIOD.as_secs()));
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_network_is_counted_as_one_for_a_period_and_the_tally_is_bounded() {
        let (mut tally, now) = (Tally::default(), Instant::now());
        let host = |net: usize, own: usize| Ipv6Addr::from_bits((net as u128) << 64 | own as u128);
        for index in 0..=MAX_WRONG_TOKENS {
            tally.count(host(1, index).into(), index.to_string(), now);
        }
        assert_eq!(tally.count(host(1, 999).into(), "new".into(), now), Verdict::TooMany);
        assert_eq!(tally.count(host(2, 1).into(), "new".into(), now), Verdict::First);
        for index in 0..10 * MAX_ADDRESSES {
            tally.count(host(index + 3, 1).into(), index.to_string(), now);
        }
        assert_eq!(tally.tried.len(), MAX_ADDRESSES + 1);
        assert_eq!(tally.count(host(1, 1).into(), "new".into(), now + PERIOD), Verdict::First);
    }
}
