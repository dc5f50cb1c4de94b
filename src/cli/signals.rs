//! Turns the signals that would end the process into a request to stop the job.

use futures_util::future::select_all;
use tokio::signal::unix::{SignalKind, signal};

use crate::problem::{Explain, Result};
use crate::runner::{Stop, StopReason};

/// `reason` gets the number of earlier signals. SIGHUP does not count, since a terminal that closes
/// sends two.
pub fn stop_on_signals(reason: impl Fn(u32) -> StopReason + Send + 'static) -> Result<Stop> {
    let hangup = SignalKind::hangup();
    let mut kinds = vec![SignalKind::interrupt(), SignalKind::terminate(), SignalKind::quit()];
    kinds.extend((!is_ignored(hangup)).then_some(hangup));
    let signals: Result<Vec<_>, _> = kinds.iter().copied().map(signal).collect();
    let mut signals = signals.explain("cannot handle signals")?;
    let stop = Stop::default();
    let requests = stop.clone();
    tokio::spawn(async move {
        let mut earlier = 0;
        loop {
            let index =
                select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await.1;
            let counts = kinds[index] != hangup;
            requests.request(reason(if counts { earlier } else { 0 }));
            earlier += u32::from(counts);
        }
    });
    Ok(stop)
}

/// Whether the process was started with this signal ignored, as by `nohup`.
fn is_ignored(kind: SignalKind) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (kind.as_raw_value() - 1) & 1 == 1)
}
