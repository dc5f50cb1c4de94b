//! The parts of the operating system that every run may read.

use std::path::{Path, PathBuf};

use super::{Access, Grant};

/// Directories of programs and libraries. `/opt` and most of `/var` are left out, because Nomad
/// keeps its data there, with every task's secrets.
const PROGRAMS: &[&str] = &[
    "/bin",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/sbin",
    "/sys/devices/system/cpu",
    "/sys/kernel/mm/transparent_hugepage",
    "/usr",
    "/var/lib/ca-certificates",
];

/// The readable entries of `/etc`. They are named one by one, since `/etc` also holds other
/// services' tokens. A trailing `*` matches any ending.
const SETTINGS: &str = "alternatives ca-certificates ca-certificates.conf crypto-policies \
    debian_version fonts gai.conf gitattributes gitconfig gnutls group host.conf hostname hosts \
    inputrc java* ld-musl* ld.so.* locale.* localtime lsb-release magic mime.types networks \
    nsswitch.conf os-release passwd perl pki/ca-trust pki/tls/cert.pem pki/tls/certs \
    pki/tls/openssl.cnf profile protocols python* redhat-release resolv.conf services shells \
    ssh/ssh_known_hosts ssl/ca-bundle.pem ssl/cert.pem ssl/certs ssl/openssl.cnf terminfo timezone";

/// The usable devices. A step has a session of its own, so `/dev/tty` is never the agent's
/// terminal.
const DEVICES: &[&str] =
    &["/dev/full", "/dev/null", "/dev/random", "/dev/tty", "/dev/urandom", "/dev/zero"];

/// Grants for those of the system's programs, settings and devices that exist on this node.
pub fn system_grants() -> Vec<Grant> {
    let readable = PROGRAMS.iter().map(PathBuf::from).chain(settings());
    let devices = DEVICES.iter().map(|path| Grant::new(path, Access::Device));
    readable
        .map(|path| Grant::new(path, Access::Read))
        .chain(devices)
        .filter(|grant| grant.source.exists())
        .collect()
}

fn settings() -> Vec<PathBuf> {
    let etc = Path::new("/etc");
    let present: Vec<_> = etc.read_dir().into_iter().flatten().flatten().collect();
    let matching = |prefix: &str| {
        let named = |entry: &&std::fs::DirEntry| {
            entry.file_name().to_str().is_some_and(|name| name.starts_with(prefix))
        };
        present.iter().filter(named).map(std::fs::DirEntry::path).collect()
    };
    SETTINGS
        .split_whitespace()
        .flat_map(|name| name.strip_suffix('*').map_or_else(|| vec![etc.join(name)], matching))
        .collect()
}
