//! Finds the PostgreSQL server that takes writes, among those that a URL names.
//!
//! Reads go there too. A standby lacks the newest rows, and a row that is missing is a 404.

use std::io::ErrorKind;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use sqlx::{AnyConnection, Connection, Executor, Row, raw_sql};
use url::Url;

use super::timeouts::{CONNECT_TIMEOUT, within};
use crate::problem::{Explain, Problem, Result};
use crate::protocol::Secret;

/// This stands in for a `connect_timeout` that libpq takes as unlimited.
const LONGEST_CONNECT_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);
/// These parameters may list a value for each server.
const PER_SERVER_KEYS: [&str; 3] = ["host", "hostaddr", "port"];

pub(super) struct Servers {
    /// The URLs for the driver, each with one host. There is at least one.
    urls: Vec<Secret>,
    pub timeout: Duration,
    /// The index of the URL that last led to the primary.
    latest: AtomicUsize,
}

impl Servers {
    pub fn named_by(url: &Secret) -> Result<Self> {
        let url = Url::parse(url.expose()).explain("the database's URL is malformed")?;
        let mut common: Vec<_> = url.query_pairs().into_owned().collect();
        let mut take = |key: &str| Some(common.extract_if(.., |(name, _)| name == key).last()?.1);
        let timeout = take("connect_timeout").as_deref().map_or(Ok(CONNECT_TIMEOUT), timeout)?;
        let modes = match take("sslmode") {
            // `allow` means plain text first and then TLS, but the driver never makes the second
            // try.
            Some(mode) if mode == "allow" => vec![Some("disable".into()), Some("require".into())],
            mode => vec![mode],
        };
        let mut urls = Vec::new();
        for own in server_parameters(PER_SERVER_KEYS.map(&mut take))? {
            for mode in &modes {
                let mut url = url.clone();
                (url.query_pairs_mut().clear().extend_pairs(&common).extend_pairs(&own))
                    .extend_pairs(mode.iter().map(|mode| ("sslmode", mode)));
                urls.push(url.as_str().into());
            }
        }
        Ok(Self { urls, timeout, latest: AtomicUsize::new(0) })
    }

    /// The URL of the server that was the primary at the last `connect`.
    pub fn primary(&self) -> &Secret {
        &self.urls[self.latest.load(Ordering::Relaxed)]
    }

    /// Connects to the primary. It tries each server once, beginning with the last known primary.
    pub async fn connect(&self) -> sqlx::Result<AnyConnection> {
        let first = self.latest.load(Ordering::Relaxed);
        let mut failure = None;
        for index in (first..self.urls.len()).chain(0..first) {
            let url = &self.urls[index];
            let connecting = async {
                let mut connection = AnyConnection::connect(url.expose()).await?;
                require_primary(&mut connection).await.map(|()| connection)
            };
            match within(self.timeout, connecting).await {
                Ok(connection) => {
                    self.latest.store(index, Ordering::Relaxed);
                    return Ok(connection);
                }
                // Report a lasting error, such as a wrong password, rather than that a server is
                // down.
                Err(error) if failure.as_ref().is_none_or(is_transient) => failure = Some(error),
                Err(_) => {}
            }
        }
        Err(failure.unwrap_or(sqlx::Error::PoolClosed))
    }
}

/// Parses `connect_timeout`. As in libpq, it is in seconds and at least 2.
fn timeout(text: &str) -> Result<Duration> {
    match text.trim().parse::<i64>() {
        Ok(..=0) => Ok(LONGEST_CONNECT_TIMEOUT),
        Ok(seconds) => {
            Ok(Duration::from_secs(seconds.unsigned_abs().max(2)).min(LONGEST_CONNECT_TIMEOUT))
        }
        Err(_) => Err(Problem::new("the database parameter `connect_timeout` is not a number")
            .hint("give whole seconds, as in connect_timeout=10")),
    }
}

/// Splits the lists into each server's own parameters. A single port applies to all hosts.
fn server_parameters(lists: [Option<String>; 3]) -> Result<Vec<Vec<(&'static str, String)>>> {
    let lists = lists.each_ref().map(|list| Vec::from_iter(list.iter().flat_map(|l| l.split(','))));
    let count = lists[0].len().max(lists[1].len()).max(1);
    let mut servers = vec![Vec::new(); count];
    for (key, values) in PER_SERVER_KEYS.into_iter().zip(lists) {
        if ![0, count].contains(&values.len()) && (key, values.len()) != ("port", 1) {
            let given = values.len();
            return Err(Problem::new(format!(
                "the database parameter `{key}` has {given} values for {count} servers"
            ))
            .hint("give one for each server, with commas between them"));
        }
        for (own, value) in servers.iter_mut().zip(values.iter().cycle()) {
            own.extend((!value.is_empty()).then(|| (key, value.trim().to_owned())));
        }
    }
    Ok(servers)
}

/// Fails on a standby, and on a former primary that has been made read-only.
pub(super) async fn require_primary(connection: &mut AnyConnection) -> sqlx::Result<()> {
    let row = connection.fetch_one(raw_sql("SHOW transaction_read_only")).await?;
    if row.try_get::<&str, _>(0)? == "off" {
        return Ok(());
    }
    Err(std::io::Error::new(ErrorKind::ReadOnlyFilesystem, "it is a standby, or read-only").into())
}

/// Whether [`require_primary`] gave this error.
pub(super) fn is_standby(error: &sqlx::Error) -> bool {
    matches!(error, sqlx::Error::Io(error) if error.kind() == ErrorKind::ReadOnlyFilesystem)
}

/// Whether a failure to connect may end by itself, as in a restart or a failover.
pub(super) fn is_transient(error: &sqlx::Error) -> bool {
    const TOO_MANY_CONNECTIONS: &str = "53300";
    let code = error.as_database_error().and_then(|error| error.code());
    has_lost_primary(error) || code.as_deref() == Some(TOO_MANY_CONNECTIONS)
}

/// Whether the server is gone, is stopping or starting, or no longer takes writes.
pub(super) fn has_lost_primary(error: &sqlx::Error) -> bool {
    match error {
        // A refused certificate is reported as `InvalidData`.
        sqlx::Error::Io(error) => error.kind() != ErrorKind::InvalidData,
        sqlx::Error::Database(error) => {
            matches!(error.code().as_deref(), Some("25006" | "57P01" | "57P02" | "57P03"))
        }
        _ => false,
    }
}

/// Whether a statement has lost the primary without using up its time, so that it may try again.
pub(super) fn was_disconnected(error: &sqlx::Error) -> bool {
    let is_late = matches!(error, sqlx::Error::Io(error) if error.kind() == ErrorKind::TimedOut);
    has_lost_primary(error) && !is_late
}
