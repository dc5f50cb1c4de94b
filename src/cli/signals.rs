//! Turns the signals that would end the process into a request to stop the job.

use futures_util::future::select_all;
use tokio::signal::unix::{SignalKind, signal};

use crate::problem::{Explain, Result};
use crate::runner::{Stop, StopReason};

/// `reason` is told how many signals came before this one.
pub fn stop_on_signals(reason: impl Fn(u32) -> StopReason + Send + 'static) -> Result<Stop> {
    let kinds = [
        SignalKind::interrupt(),
        SignalKind::terminate(),
        SignalKind::hangup(),
        SignalKind::quit(),
    ];
    let mut signals = kinds
        .map(signal)
        .into_iter()
        .collect::<Result<Vec<_>, _>>()
        .explain("cannot handle signals")?;
    let stop = Stop::default();
    let requests = stop.clone();
    tokio::spawn(async move {
        for earlier in 0.. {
            select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
            requests.request(reason(earlier));
        }
    });
    Ok(stop)
}
