//! `outrider agent --repeat`: a parent that starts a fresh agent for each job. A container's
//! restart policy would do that too, but waits longer after each quick exit.

use std::os::unix::process::CommandExt;
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitOptions, kill_process};
use tokio::process::Command;
use tokio::time::{Instant, sleep_until};

use super::error::CommandError::{self, BadUsage};
use super::signals::stop_on_signals;
use crate::problem::{Explain, Problem, Result};
use crate::runner::{Stop, StopReason};

/// The least time from one start to the next, which doubles with each failure in a row.
const SHORTEST_TURN: Duration = Duration::from_millis(250);
const LONGEST_TURN: Duration = Duration::from_secs(30);
const BAD_SETTINGS: i32 = 2;

/// Returns after a signal, once the agent at work has ended.
pub async fn start_agents() -> Result<(), CommandError> {
    let stop = stop_on_signals(|_| StopReason::Canceled)?;
    let mut turn = SHORTEST_TURN;
    while stop.reason().is_none() {
        let started = Instant::now();
        turn = match run_agent(&stop).await? {
            Some(0) => SHORTEST_TURN,
            Some(BAD_SETTINGS) => {
                return Err(BadUsage(Problem::new("no agent can start with these settings")));
            }
            _ => LONGEST_TURN.min(turn * 2),
        };
        // A container's first process inherits whatever an agent that was killed has left behind.
        while let Ok(Some(_)) = rustix::process::wait(WaitOptions::NOHANG) {}
        tokio::select! {
            () = sleep_until(started + turn) => {}
            () = stop.requested() => {}
        }
    }
    Ok(())
}

/// Returns the agent's exit status, if it was not killed.
async fn run_agent(stop: &Stop) -> Result<Option<i32>> {
    let is_this_flag =
        |word: &str| word.split('=').next().is_some_and(|it| ["--repeat", "-repeat"].contains(&it));
    let arguments =
        std::env::args_os().skip(1).filter(|word| !word.to_str().is_some_and(is_this_flag));
    let mut command = std::process::Command::new("/proc/self/exe");
    command.arg0("outrider").args(arguments).env("OUTRIDER_REPEAT", "false");
    let mut agent = Command::from(command).spawn().explain("cannot start an agent")?;
    tokio::select! {
        status = agent.wait() => return Ok(status?.code()),
        () = stop.requested() => {}
    }
    if let Some(pid) = agent.id().and_then(|id| Pid::from_raw(id as i32)) {
        let _ = kill_process(pid, Signal::TERM);
    }
    Ok(agent.wait().await?.code())
}
