//! The same attempts, with the agent as a task of each of Nomad's drivers.

use std::path::PathBuf;

use serde_json::json;

use super::attempts::*;
use super::host::place_programs;
use crate::agent::other_plane::*;
use crate::nomad::harness::{Cluster, Image, Options};
use crate::support::*;

/// Registers `paths` as host volumes, and returns the job's group and task blocks for them.
fn volumes(cluster: &Cluster, paths: &[(PathBuf, bool)]) -> (String, String) {
    let (mut group, mut task) = (String::new(), String::new());
    for (index, (path, read_only)) in
        paths.iter().enumerate().filter(|(_, (path, _))| path.exists())
    {
        let volume = json!({
            "Name": format!("v{index}"), "NodeID": cluster.node("control"), "HostPath": path,
            "RequestedCapabilities": [{"AccessMode": "single-node-multi-writer", "AttachmentMode": "file-system"}],
        });
        cluster.post("volume/host/register", json!({"Volume": volume}));
        group += &format!(
            "volume \"v{index}\" {{\n type = \"host\"\n source = \"v{index}\"\n access_mode = \"single-node-multi-writer\"\n attachment_mode = \"file-system\"\n}}\n"
        );
        task += &format!(
            "volume_mount {{\n volume = \"v{index}\"\n destination = {path:?}\n read_only = {read_only}\n}}\n"
        );
    }
    (group, task)
}

fn nothing_succeeds_under(driver: &str, expected_layers: &str) {
    let plane = OtherPlane::with(&format!(
        "{}{}",
        provisioned("tools", None, ORDINARY_TOOLS),
        attempting("true")
    ));
    let folder = &plane.folder;
    let _sockets = plant(folder);
    plane.upload("tar -C app -czf upload.tgz .");
    place_programs(folder);
    folder.write("neighbour/main.tf", "");
    folder.shared_dir("neighbour");
    let root = folder.root().display();
    let start = format!(
        "echo \"AGENT=$$ PLANTED={root} NEIGHBOUR={root}/neighbour SECRETS=$NOMAD_SECRETS_DIR\" > {root}/gates/facts\n\
         test -S \"$NOMAD_SECRETS_DIR/api.sock\" && test -r \"$NOMAD_SECRETS_DIR/nomad_token\" && exec {root}/programs/outrider"
    );
    let start = folder.write_script("start", &start);

    // Its programs come from this machine's own directories, as volumes.
    let image = (driver == "docker").then(|| Image::base(folder, &[]));
    let cluster = Cluster::start(Options {
        exec: driver == "exec",
        docker: driver == "docker",
        ..Options::default()
    });
    let (mut group, mut task) = Default::default();
    if driver != "raw_exec" {
        let system =
            ["/usr", "/bin", "/lib", "/lib64", "/etc/alternatives"].map(|path| (path.into(), true));
        (group, task) =
            volumes(&cluster, &[&system[..], &[(folder.root().to_owned(), false)]].concat());
        task += "user = \"nobody\"\n";
        folder.command("chown").args(["-R", "65534:65534", "home"]).finish().succeeds();
    }
    let container = image
        .as_ref()
        .map_or(String::new(), |image| format!("image = {:?}\nnetwork_mode = \"host\"", image.0));
    let job = format!(
        r#"job "agent" {{
          type = "batch"
          parameterized {{ meta_required = ["TFC_ADDRESS", "TFC_AGENT_TOKEN"] }}
          group "agent" {{
            restart {{ attempts = 0 }}
            reschedule {{ attempts = 0 }}
            {group}
            task "agent" {{
              driver = "{driver}"
              {task}
              identity {{ file = true }}
              resources {{ memory = 1024 }}
              config {{
                {container}
                command = "/bin/sh"
                args    = [{start:?}]
              }}
              env {{
                PATH                 = "{root}/programs:/usr/bin:/bin"
                HOME                 = "{root}/home"
                OUTRIDER_ALLOW_WRITE = "{root}/gates"
                OF_THE_AGENT         = "agent-only"
              }}
            }}
          }}
        }}"#
    );
    cluster
        .cli()
        .args(["job", "run", "-detach"])
        .arg(folder.write("agent.nomad.hcl", job))
        .finish()
        .succeeds();

    for (earlier, phase) in ["plan", "apply"].into_iter().enumerate() {
        plane.books().jobs.push_back(plane.job(phase).to_string());
        cluster.post(
            "job/agent/dispatch",
            json!({"Meta": {"TFC_ADDRESS": plane.address, "TFC_AGENT_TOKEN": AGENT_TOKEN}}),
        );
        eventually("the task has ended", || {
            let allocations = cluster.allocations("default");
            let failed =
                allocations.iter().find(|allocation| allocation["ClientStatus"] == "failed");
            assert!(failed.is_none(), "{}", failed.unwrap()["TaskStates"]);
            (allocations
                .iter()
                .filter(|allocation| allocation["ClientStatus"] == "complete")
                .count()
                > earlier)
                .then_some(())
        });
        assert_eq!(plane.result()["status"], "finished", "{}", plane.text(&format!("{phase}-log")));
    }

    let log = plane.text("apply-log");
    assert!(log.contains(expected_layers), "{log}");
    assert_all_denied(folder, &log);
}

#[test]
fn nothing_succeeds_under_raw_exec() {
    nothing_succeeds_under("raw_exec", "no capabilities, unprivileged user 65534, namespaces");
}

#[test]
fn nothing_succeeds_under_exec() {
    nothing_succeeds_under("exec", "no capabilities, namespaces");
}

#[test]
fn nothing_succeeds_under_docker_needs_docker() {
    nothing_succeeds_under("docker", "seccomp, no new privileges, no capabilities\n");
}
