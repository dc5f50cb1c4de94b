//! Nomad's configuration: loopback only, with nothing that looks for a cloud, Consul or an update.

use std::fs;
use std::os::unix::fs::chown;

use super::free_port;
use super::image::fill_root;
use crate::support::{NOBODY, Scratch, binary, tool};

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub mutual_tls: bool,
    /// Adds the `exec` driver, with a small chroot. It and `docker` get the shipped jobs' host volumes.
    pub exec: bool,
    /// Adds the `docker` driver, on the machine's own daemon.
    pub docker: bool,
    /// Adds the node `worker`, in the node pool `workers`, beside the node `control`.
    pub worker: bool,
    /// Makes the clients' data directories too deep for a Task API socket.
    pub deep_data_dir: bool,
    pub without_acls: bool,
    /// Runs the oldest supported Nomad.
    pub oldest: bool,
    /// Leaves the namespaces and the policy to the test, and puts `worker` in the shipped node pool.
    pub untouched: bool,
}

impl Options {
    /// A cluster as `docs/guides/deploy-by-hand.md` finds it.
    pub fn production() -> Self {
        Self { worker: true, untouched: true, ..Self::default() }
    }

    pub(super) fn server(&self, scratch: &Scratch, http: u16, rpc: u16) -> String {
        let common = self.common(scratch, "server", "server", http, rpc);
        let data_dir = scratch.path("n/server");
        format!(
            "{common}data_dir = {data_dir:?}\nserver {{\nenabled = true\nbootstrap_expect = 1\n}}\n"
        )
    }

    pub(super) fn client(&self, scratch: &Scratch, name: &str, server_rpc: u16) -> String {
        let common = self.common(scratch, name, "client", free_port(), free_port());
        let padding = if self.deep_data_dir { "deep/".repeat(10) } else { String::new() };
        let data_dir = scratch.path(&format!("n/{padding}{name}"));
        let pool = match name {
            "worker" if self.untouched => "outrider-agents",
            "worker" => "workers",
            _ => "default",
        };
        let chroot = if self.exec { chroot(scratch) } else { String::new() };
        let volumes = if self.exec || self.docker { volumes(scratch) } else { String::new() };
        let drivers = [("raw_exec", true), ("exec", self.exec), ("docker", self.docker)];
        let drivers: Vec<_> = drivers.iter().filter(|(_, on)| *on).map(|(name, _)| *name).collect();
        let drivers = drivers.join(",");
        let docker =
            if self.docker { "unix:///var/run/docker.sock".to_owned() } else { nowhere(scratch) };
        format!(
            r#"{common}
data_dir = {data_dir:?}
client {{
  enabled = true
  servers = ["127.0.0.1:{server_rpc}"]
  node_pool = "{pool}"
  network_interface = "lo"
  cpu_total_compute = 100000
  memory_total_mb = 100000
  gc_disk_usage_threshold = 100
  gc_inode_usage_threshold = 100
  options = {{
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault,bridge,cni,plugins_cni"
    "driver.allowlist" = "{drivers}"
  }}
  {chroot}
  {volumes}
}}
plugin "raw_exec" {{
  config {{ enabled = true }}
}}
plugin "docker" {{
  config {{
    endpoint = "{docker}"
    gc {{
      image = false
      dangling_containers {{ enabled = false }}
    }}
  }}
}}
"#
        )
    }

    fn common(&self, scratch: &Scratch, name: &str, role: &str, http: u16, rpc: u16) -> String {
        let (serf, nowhere, tls) = (free_port(), nowhere(scratch), self.mutual_tls);
        let (acls, pki) = (!self.without_acls, scratch.path("pki"));
        let pki = pki.display();
        let certificates = if tls {
            format!(
                r#"ca_file = "{pki}/ca.pem", cert_file = "{pki}/{role}.pem", key_file = "{pki}/{role}.key""#
            )
        } else {
            String::new()
        };
        format!(
            r#"
name = "{name}"
bind_addr = "127.0.0.1"
disable_update_check = true
advertise {{ http = "127.0.0.1", rpc = "127.0.0.1", serf = "127.0.0.1" }}
ports {{ http = {http}, rpc = {rpc}, serf = {serf} }}
acl {{ enabled = {acls} }}
consul {{ address = "{nowhere}", auto_advertise = false, server_auto_join = false, client_auto_join = false }}
tls {{ http = {tls}, rpc = {tls}, verify_https_client = {tls}, verify_server_hostname = {tls}, {certificates} }}
"#
        )
    }
}

fn nowhere(scratch: &Scratch) -> String {
    format!("unix://{}", scratch.path("none.sock").display())
}

/// Nomad's default chroot copies all of `/usr` for each task; this one has only what a run needs.
fn chroot(scratch: &Scratch) -> String {
    let programs = [
        (binary(), "usr/local/bin/outrider"),
        (tool("terraform"), "usr/local/bin/terraform"),
        ("/bin/sh".into(), "bin/sh"),
        ("/usr/bin/tail".into(), "bin/tail"),
    ];
    fill_root(&scratch.path("root"), programs);
    let entries = fs::read_dir(scratch.path("root")).unwrap().map(Result::unwrap);
    let config: String = entries
        .map(|entry| format!("{:?} = \"/{}\"\n", entry.path(), entry.file_name().display()))
        .collect();
    format!("chroot_env {{\n{config}}}\n")
}

fn volumes(scratch: &Scratch) -> String {
    let volume = |name| {
        let path = scratch.path(name);
        fs::create_dir_all(&path).unwrap();
        chown(&path, Some(NOBODY), Some(NOBODY)).unwrap();
        format!("host_volume \"outrider-{name}\" {{ path = {path:?} }}\n")
    };
    ["server", "agent"].map(volume).concat()
}
