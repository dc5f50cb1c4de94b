//! The kinds of host that an agent meets: as root or not, with namespaces or without.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use crate::support::*;

#[derive(Clone, Copy, Debug)]
pub struct Host {
    pub root: bool,
    pub namespaces: bool,
}

pub const HOSTS: [Host; 4] = [
    Host { root: true, namespaces: true },
    Host { root: false, namespaces: true },
    Host { root: true, namespaces: false },
    Host { root: false, namespaces: false },
];

impl Host {
    /// Starts `command`, an `outrider` command of `folder`, as it would start on this host.
    pub fn start(self, folder: &Folder, command: &Command) -> Running {
        self.start_without(&[], folder, command)
    }

    /// The same, on a kernel that lacks `calls`.
    pub fn start_without(
        self,
        calls: &[libc::c_long],
        folder: &Folder,
        command: &Command,
    ) -> Running {
        assert!(
            rustix::process::geteuid().is_root(),
            "the sandbox's tests change user: run scripts/test"
        );
        place_programs(folder);
        let mut hosted = folder.command(folder.path("programs/outrider"));
        hosted
            .args(command.get_args())
            .envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        hosted.env("PATH", format!("{}:/usr/bin:/bin", folder.path("programs").display()));
        if !self.root {
            folder.command("chown").args(["-R", "65534:65534", "home", "app"]).finish().succeeds();
            hosted.uid(NOBODY).gid(NOBODY);
        }
        let unshare = (!self.namespaces).then_some(libc::SYS_unshare);
        start_without(&[calls, unshare.as_slice()].concat(), &mut hosted)
    }
}

/// Puts `outrider` and `terraform` in `programs/`, since the checkout may lie where only root can get
/// to. So may the provider mirror, which is dropped.
pub fn place_programs(folder: &Folder) {
    for (name, source) in [("outrider", binary()), ("terraform", tool("terraform"))] {
        place(&source, &folder.shared_dir("programs").join(name));
    }
    folder.write("home/.terraformrc", "");
}

fn place(source: &Path, target: &Path) {
    let source = source.canonicalize().unwrap();
    if !target.exists() && fs::hard_link(&source, target).is_err() {
        // Another process copies the programs, so that this one never has them open for writing.
        clean_command("cp").args([&source, target]).finish().succeeds();
    }
}

/// Starts `command` on what seems a kernel without `calls`, as a container's seccomp profile does.
pub fn start_without(calls: &[libc::c_long], command: &mut Command) -> Running {
    if calls.is_empty() {
        return command.start();
    }
    let rules = calls.iter().map(|&call| (call, Vec::new())).collect();
    let refuse = SeccompAction::Errno(libc::ENOSYS as u32);
    let filter = SeccompFilter::new(
        rules,
        SeccompAction::Allow,
        refuse,
        std::env::consts::ARCH.try_into().unwrap(),
    );
    let filter: BpfProgram = filter.unwrap().try_into().unwrap();
    // A filter binds the thread that sets it, and that thread's children.
    std::thread::scope(|scope| {
        scope
            .spawn(|| seccompiler::apply_filter(&filter).map(|()| command.start()))
            .join()
            .unwrap()
            .unwrap()
    })
}
