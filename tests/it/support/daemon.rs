//! A service that all tests share, and that ends with the test program however that ends.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Stdio};

use super::{Authority, SLOW_POLL, clean_command, poll, tools};

/// A loopback address of its own, so that nobody else takes its ports.
pub fn own_loopback_address() -> String {
    let [a, b, c] = rand::random::<[u8; 3]>().map(|byte| byte.clamp(1, 254));
    format!("127.{a}.{b}.{c}")
}

pub struct Daemon {
    pub host: String,
    /// Holds `log`, and `tls.pem` with `tls.key`, which `ca.pem` has signed for the host.
    pub dir: PathBuf,
    /// A shell, which waits for the end of a pipe that only this program holds.
    _keeper: Child,
}

impl Daemon {
    /// `script` runs in the folder, with `$HOST` set, and must `exec` the service.
    pub fn start(script: &str, stop_signal: &str) -> Self {
        let dir = tempfile::Builder::new().prefix("ot-daemon").tempdir().unwrap().keep();
        let (host, authority) = (own_loopback_address(), Authority::new());
        let [certificate, key] = authority.issue(&host);
        // The service runs as the owner of the tools, who can certainly read them.
        let owner = fs::metadata(tools()).unwrap();
        chown(&dir, Some(owner.uid()), None).unwrap();
        for (name, pem) in [("ca.pem", authority.pem()), ("tls.pem", certificate), ("tls.key", key)]
        {
            fs::write(dir.join(name), pem).unwrap();
            fs::set_permissions(dir.join(name), fs::Permissions::from_mode(0o600)).unwrap();
            chown(dir.join(name), Some(owner.uid()), None).unwrap();
        }
        let keep = r#"(sh -ec "$1" & echo $! >pid; wait; touch ended) </dev/null >log 2>&1 &
            read -r _; [ -e ended ] || kill -s "$2" "$(cat pid)"; wait; rm -rf "$3""#;
        let keeper = clean_command("sh")
            .args(["-c", keep, "keeper", script, stop_signal])
            .arg(&dir)
            .env("HOST", &host)
            .env("HOME", &dir)
            .current_dir(&dir)
            .uid(owner.uid())
            // A process group of its own keeps Ctrl-C from the shell, which has to clean up.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        Self { host, dir, _keeper: keeper.unwrap() }
    }

    pub fn wait_until(&self, is_ready: impl Fn() -> bool) {
        let log = || fs::read_to_string(self.dir.join("log")).unwrap_or_default();
        let ready = poll(SLOW_POLL, || {
            assert!(!self.dir.join("ended").exists(), "the service has ended:\n{}", log());
            is_ready().then_some(())
        });
        assert!(ready.is_some(), "it is not ready:\n{}", log());
    }

    pub fn ca_pem(&self) -> String {
        fs::read_to_string(self.dir.join("ca.pem")).unwrap()
    }
}
