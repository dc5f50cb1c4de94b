//! Modules over Git, SSH and HTTPS, through private CAs and proxies.

use std::net::TcpListener;
use std::path::PathBuf;

use crate::support::*;

const MODULE: &str = "output \"name\" { value = \"from git\" }";

fn calling(source: &str) -> String {
    format!(
        "module \"m\" {{ source = \"{source}\" }}\noutput \"name\" {{ value = module.m.name }}\n"
    )
}

/// A bare repository, which git's plain HTTP transport can also serve.
fn repository_in(folder: &Folder) -> PathBuf {
    folder.write("work/main.tf", MODULE);
    let script = "cd work && git init -q && git add . && git -c user.name=t -c user.email=t@example.com commit -qm m \
        && git clone -q --bare . ../served/module.git && git -C ../served/module.git update-server-info";
    folder.command("sh").args(["-c", script]).finish().succeeds();
    folder.path("served/module.git")
}

/// An SSH server that admits the key `client`, and the line that names it in `known_hosts`.
pub fn ssh_server(folder: &Folder) -> (Running, u16, String) {
    for key in ["host", "client", "stranger"] {
        folder
            .command("ssh-keygen")
            .args(["-q", "-t", "ed25519", "-N", "", "-f", key])
            .finish()
            .succeeds();
    }
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let (host, authorized) = (folder.path("host"), folder.path("client.pub"));
    let config = format!(
        "ListenAddress 127.0.0.1:{port}\nHostKey {host:?}\nAuthorizedKeysFile {authorized:?}\nStrictModes no\nPidFile none\n"
    );
    // The server insists on its directory under /run, which it gets in a mount namespace of its own.
    let start = "mount -t tmpfs run /run && mkdir /run/sshd && exec /usr/sbin/sshd -D -e -f \"$1\"";
    let mut server = folder
        .command("unshare")
        .args(["--mount", "sh", "-c", start, "sh"])
        .arg(folder.write("sshd_config", config))
        .start();
    server.wait_for("Server listening");
    (server, port, format!("[127.0.0.1]:{port} {}", folder.read("host.pub")))
}

#[test]
fn a_module_over_ssh_needs_the_key_and_the_hosts_key() {
    let folder = Folder::with("");
    let repository = repository_in(&folder);
    let (_server, port, known_host) = ssh_server(&folder);
    let source = format!("git::ssh://root@127.0.0.1:{port}{}", repository.display());
    folder.configure("main.tf", &(calling(&source) + "data \"external\" \"key\" { program = [\"sh\", \"-c\", \"! grep -rq PRIVATE ../inputs && echo {}\"] }"));
    folder.write("known_hosts", known_host);
    folder.write("pasted key", folder.read("client").trim().replace('\n', "\r\n"));
    let hosts = ["--ssh-known-hosts-file", "known_hosts"];

    folder
        .plan()
        .args(["--ssh-key-file", "client"])
        .finish()
        .exits(1)
        .says("verification failed")
        .says("OUTRIDER_SSH_KNOWN_HOSTS_FILE");
    folder
        .plan()
        .args(hosts)
        .finish()
        .exits(1)
        .says("Permission denied")
        .says("OUTRIDER_SSH_KEY_FILE");
    folder.apply().args(hosts).args(["--ssh-key-file", "pasted key"]).finish().succeeds();

    assert_eq!(folder.output("name"), "from git");
}

#[test]
fn a_private_ca_and_a_proxy_cover_git_the_engine_and_provisioners() {
    let folder = Folder::with("");
    repository_in(&folder);
    folder
        .command("tar")
        .args(["-C", "work", "-czf", "served/module.tgz", "main.tf"])
        .finish()
        .succeeds();
    let site = WebSite::with_tls(files_in(&folder.path("served")));
    let proxy = Proxy::to(site.port);
    folder.write("ca.pem", format!("\u{feff}{}", site.ca.replace('\n', "\r\n")));
    let base = format!("https://{PROXIED_HOST}");
    folder.configure(
        "main.tf",
        &format!(
            "{}module \"archive\" {{ source = \"{base}/module.tgz\" }}\n{}",
            calling(&format!("git::{base}/module.git")),
            provisioned("a", None, &format!("curl -sSf -o /dev/null {base}/module.tgz"))
        ),
    );

    folder.plan().env("HTTPS_PROXY", &proxy.url).finish().exits(1).says("certificate");
    folder
        .apply()
        .env("NOMAD_META_HTTPS_PROXY", &proxy.url)
        .args(["--ca-file", "ca.pem"])
        .finish()
        .succeeds();
    assert_eq!(folder.output("name"), "from git");

    let through_proxy = proxy.requests();
    folder.configure(
        "main.tf",
        &calling(&format!("git::https://127.0.0.1:{}/module.git", site.port)),
    );
    folder
        .plan()
        .envs([("HTTPS_PROXY", &*proxy.url), ("NO_PROXY", "127.0.0.1")])
        .args(["--ca-file", "ca.pem"])
        .finish()
        .succeeds();
    assert_eq!(proxy.requests(), through_proxy);
}

#[test]
fn a_failed_clone_does_not_print_its_token() {
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let folder =
        Folder::with(&calling(&format!("git::https://ci:glpat-hunter2@{closed}/module.git")));
    folder.plan().finish().exits(1).says("Failed to download module").never_says("hunter2");
}

#[test]
fn a_variable_can_choose_a_modules_source() {
    let folder = Folder::with(&format!(
        "variable \"dir\" {{}}\nresource \"random_pet\" \"a\" {{}}\n{}",
        calling("./${var.dir}")
    ));
    folder.configure("chosen/main.tf", MODULE);
    folder.apply().args(["--engine", "tofu", "--var", "dir=chosen"]).finish().succeeds();
    assert_eq!(folder.output("name"), "from git");
}
