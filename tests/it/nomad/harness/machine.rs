//! Ports, processes and mounts on the machine that runs the tests.

use std::collections::BTreeSet;
use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rustix::mount::{UnmountFlags, unmount};
use rustix::process::{Pid, Signal, kill_process};

/// A free loopback port below the kernel's ephemeral range, so that it stays free over a restart.
pub fn free_port() -> u16 {
    // Another test's port looks free until its Nomad binds it, so no port is given twice.
    static GIVEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    std::iter::repeat_with(|| rand::random_range(10_000..32_000))
        .filter(|port| GIVEN.lock().unwrap().insert(*port))
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

pub fn signal(pid: i32, signal: Signal) -> bool {
    kill_process(Pid::from_raw(pid).unwrap(), signal).is_ok()
}

/// One of a process's files in `/proc`; empty once it has ended.
pub fn about(pid: i32, file: &str) -> String {
    let bytes = fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
    String::from_utf8_lossy(&bytes).replace('\0', " ")
}

/// The processes whose environment holds any of `marks`, each of which only a test's own may hold.
pub fn processes_marked(marks: &[String]) -> Vec<i32> {
    let entries = fs::read_dir("/proc").unwrap().flatten();
    let marked = |pid: &i32| {
        let environment = about(*pid, "environ");
        marks.iter().any(|mark| environment.contains(mark))
    };
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).filter(marked).collect()
}

pub fn mounts_under(dir: &Path) -> Vec<PathBuf> {
    let table = fs::read_to_string("/proc/self/mounts").unwrap();
    let points = table.lines().filter_map(|line| line.split(' ').nth(1)).map(PathBuf::from);
    points.filter(|point| point.starts_with(dir)).collect()
}

/// Unmounts everything under `dir`, and returns whether that succeeded.
pub fn unmount_under(dir: &Path) -> bool {
    for point in mounts_under(dir).iter().rev() {
        let _ = unmount(point, UnmountFlags::DETACH);
    }
    mounts_under(dir).is_empty()
}
