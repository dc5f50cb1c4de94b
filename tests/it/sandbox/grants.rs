//! What must work inside the sandbox, and what an operator can add.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;

use super::attempts::ORDINARY_TOOLS;
use super::host::*;
use crate::support::*;

#[test]
fn ordinary_provisioners_work_on_every_host() {
    let script = format!("{ORDINARY_TOOLS}\ncurl -sSf \"$SITE/main.tf\"; pwd -P > GATES/where");
    for host in HOSTS {
        let folder = Folder::with(&provisioned("a", None, &script));
        let site = WebSite::plain(files_in(&folder.path("app")));
        folder.write("job.json", format!(r#"{{"type": "plan", "data": {{"run_id": "r", "organization_name": "o", "workspace_name": "w{}"}}}}"#, site.port));
        let mut apply = folder.apply();
        apply.args(["--job", "job.json", "--env", &format!("SITE=http://127.0.0.1:{}", site.port)]);

        host.start(&folder, &apply).wait().succeeds();
        let first_place = folder.read("gates/where");
        host.start(&folder, apply.args(["--replace", "terraform_data.a"])).wait().succeeds();

        assert_eq!(folder.read("gates/where"), first_place, "{host:?}");
        assert!(!std::path::Path::new(first_place.trim()).exists(), "{host:?}");
    }
}

#[test]
fn each_grant_opens_just_what_it_names() {
    let script = r#"set -e
        cat ~/.aws/credentials; cloud-cli; echo written > "$ROOT/out/file"
        python3 -c 'import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])' "$ROOT/docker.sock"
        if touch ~/.aws/credentials || cat "$ROOT/home/.ssh/id"; then exit 1; fi"#;
    let folder = Folder::with(&provisioned("a", None, script));
    folder.write("home/.ssh/id", "");
    folder.write_script("vendor/bin/cloud-cli", "echo the cloud answers");
    let _daemon = UnixListener::bind(folder.path("docker.sock")).unwrap();
    // These files are closed to all but their owner, as they are on a real machine.
    for closed in [
        folder.write("home/.aws/credentials", "a granted key"),
        folder.shared_dir("out"),
        folder.path("docker.sock"),
        folder.path("home"),
    ] {
        fs::set_permissions(closed, fs::Permissions::from_mode(0o700)).unwrap();
    }

    let mut apply = folder.apply();
    apply.args([
        "--allow-read=~/.aws",
        "--allow-read",
        "vendor",
        "--allow-write",
        "out",
        "--allow-socket",
        "docker.sock",
        "--env",
        "ROOT",
    ]);
    apply.env("ROOT", folder.root()).env(
        "PATH",
        format!("{}:{}", folder.path("vendor/bin").display(), tools().join("bin").display()),
    );

    apply.finish().succeeds().says("a granted key").says("the cloud answers");
    assert_eq!(folder.read("out/file"), "written\n");
}

#[test]
fn a_writable_grant_yields_no_set_user_id_program() {
    let script = "cp /bin/sh GATES/sh; chmod u+s GATES/sh; python3 -c 'import os; os.open(\"GATES/made\", os.O_CREAT, 0o4755)'; true";
    let folder = Folder::with(&provisioned("a", None, script));
    folder.apply().finish().succeeds();
    assert_eq!(folder.path("gates/sh").metadata().unwrap().permissions().mode() & 0o6000, 0);
    assert!(!folder.path("gates/made").exists());
}

#[test]
fn a_wide_grant_does_not_open_nomads_secrets() {
    let folder = Folder::with(&provisioned(
        "a",
        None,
        "cat $ROOT/task/local/file && ! cat $ROOT/task/secrets/nomad_token",
    ));
    folder.write("task/local/file", "");
    folder.write("task/secrets/nomad_token", "");
    let mut apply = folder.apply();
    apply
        .args(["--allow-read", "task", "--env", "ROOT"])
        .env("ROOT", folder.root())
        .env("NOMAD_SECRETS_DIR", folder.path("task/secrets"));

    HOSTS[0].start(&folder, &apply).wait().succeeds();
    HOSTS[2].start(&folder, &apply).wait().exits(1).says("grant a narrower path");
}

#[test]
fn the_runs_tmp_is_its_own() {
    let folder = Folder::with("");
    let name = format!("{}.note", folder.root().display());
    folder.configure("main.tf", &provisioned("a", None, &format!("touch {name}")));
    folder.apply().finish().succeeds();
    assert!(!std::path::Path::new(&name).exists());
}

#[test]
fn root_without_namespaces_runs_an_engine_and_a_hook_from_its_closed_home() {
    let folder = Folder::with(&provisioned("a", None, "id -u"));
    folder.hook("pre-plan", "echo the hook ran");
    let engine = folder.shared_dir("home/bin").join("terraform");
    folder.command("cp").arg(tool("terraform")).arg(&engine).finish().succeeds();
    fs::set_permissions(folder.path("home"), fs::Permissions::from_mode(0o700)).unwrap();
    let mut apply = folder.apply();
    apply.arg("--engine").arg(engine).args(["--run-as", "4321:4321"]);
    HOSTS[2]
        .start(&folder, &apply)
        .wait()
        .succeeds()
        .says("the hook ran")
        .says("(local-exec): 4321");
}
