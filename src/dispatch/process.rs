//! A process that can be found again after a restart, and never mistaken for another.

use std::{fs, io};

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use tokio::net::unix::pipe::Receiver;

/// Of the fields after the name in `/proc/PID/stat`, the one that holds the start time.
const START_TIME_FIELD: usize = 19;

/// The process's id, its start time and the boot id, which together no other process ever has.
/// `None` once the process has ended.
pub(super) fn process_identity(pid: u32) -> Option<String> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let started = fields.get(START_TIME_FIELD)?;
    (!matches!(fields[0], "Z" | "X")).then(|| format!("{pid} {started} {}", boot.trim()))
}

/// A pidfd. It is never read: `Receiver` is only tokio's safe way to wait until it is readable.
pub(super) struct Process(Receiver);

impl Process {
    /// Finds the process that has this [`process_identity`], if it still runs.
    pub fn find(identity: &str) -> io::Result<Option<Self>> {
        let number = identity.split(' ').next().and_then(|pid| pid.parse::<u32>().ok());
        let Some((number, pid)) =
            number.and_then(|n| Some((n, Pid::from_raw(n.try_into().ok()?)?)))
        else {
            return Ok(None);
        };
        // The pidfd is opened before the check, so that the id cannot pass to another process in
        // between.
        let handle = pidfd_open(pid, PidfdFlags::empty());
        if process_identity(number).as_deref() != Some(identity) {
            return Ok(None);
        }
        Ok(Some(Self(Receiver::from_owned_fd_unchecked(handle?)?)))
    }

    pub fn signal(&self, signal: Signal) -> io::Result<()> {
        match pidfd_send_signal(&self.0, signal) {
            Ok(()) | Err(rustix::io::Errno::SRCH) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    pub async fn ended(&self) {
        // Waiting fails only while the runtime shuts down.
        let _ = self.0.readable().await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_process_is_found_by_its_identity_and_not_by_its_id_alone() {
        let mut child = std::process::Command::new("sleep").arg("600").spawn().unwrap();
        let identity = process_identity(child.id()).unwrap();
        assert!(Process::find(&format!("{} 1 other-boot", child.id())).unwrap().is_none());
        let process = Process::find(&identity).unwrap().unwrap();
        process.signal(Signal::KILL).unwrap();
        process.ended().await;
        assert!(Process::find(&identity).unwrap().is_none(), "an unreaped process has ended too");
        child.wait().unwrap();
    }
}
