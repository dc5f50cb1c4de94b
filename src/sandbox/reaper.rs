//! Collects the supervisor's descendants. Orphans, daemons included, become its children.

use std::io;

use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitOptions};

use super::Exit;

/// Reaps every child that has ended, and returns the exit of `main` if it is among them.
pub fn reap(main: Option<Pid>) -> Option<Exit> {
    let mut exit = None;
    while let Ok(Some((pid, status))) = process::wait(WaitOptions::NOHANG) {
        if Some(pid) == main {
            exit = status
                .exit_status()
                .map(Exit::Code)
                .or(status.terminating_signal().map(Exit::Signal));
        }
    }
    exit
}

/// Kills every descendant, and returns once none is left.
pub fn kill_all() -> io::Result<()> {
    loop {
        if matches!(process::wait(WaitOptions::NOHANG), Err(Errno::CHILD)) {
            return Ok(());
        }
        if process::getpid().is_init() {
            // Process group 1 stands for every other process in the supervisor's own PID namespace.
            let _ = process::kill_process_group(Pid::INIT, Signal::KILL);
        } else {
            // A child's id cannot be reused before it is reaped here, so no other process is hit.
            for child in children()? {
                let _ = process::kill_process_group(child, Signal::KILL);
                let _ = process::kill_process(child, Signal::KILL);
            }
        }
        let _ = process::wait(WaitOptions::empty());
        reap(None);
    }
}

fn children() -> io::Result<Vec<Pid>> {
    let me = process::getpid().to_string();
    let child_of_mine = |entry: std::fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        // The parent is the second field after the name, which may itself hold any byte.
        let after_name = stat.rsplit(|&byte| byte == b')').next()?;
        (str::from_utf8(after_name).ok()?.split_whitespace().nth(1)? == me).then_some(pid)
    };
    Ok(std::fs::read_dir("/proc")?.flatten().filter_map(child_of_mine).collect())
}
