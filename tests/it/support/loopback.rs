//! A network that has only loopback, for programs that know addresses on the internet.

use std::fs::File;
use std::os::fd::AsFd;
use std::thread;

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::{HANG, Launch, clean_command};

/// Runs `test` on a thread of which every socket, thread and process is in a new network namespace.
pub fn on_loopback_alone(test: impl FnOnce() + Send) {
    let script = format!("ip link set lo up && echo ready && exec {HANG}");
    let mut holder = clean_command("unshare").args(["--net", "sh", "-c", &script]).start();
    holder.wait_for("ready");
    let network = File::open(format!("/proc/{}/ns/net", holder.pid())).unwrap();
    let inside = || {
        move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
        test();
    };
    let name = thread::current().name().unwrap().to_owned();
    thread::scope(|scope| {
        drop(thread::Builder::new().name(name).spawn_scoped(scope, inside).unwrap())
    });
}
