//! What an agent and its run get in a container of the shipped job.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::harness::*;
use crate::support::{Launch, Scratch, eventually, provisioned, repository, tools};

const VOLUME: &str = "/var/lib/outrider/agent";

#[test]
fn run_code_has_the_containers_tmp_and_cannot_switch_rescue_off_needs_docker() {
    let image = Image::shipped(&Scratch::new());
    let cluster = Cluster::start(Options { docker: true, ..Options::default() });
    let scratch = &*cluster.scratch;
    let mirror = scratch.shared_dir("agent/plugins/registry.terraform.io/hashicorp");
    scratch
        .command("cp")
        .arg("-rL")
        .arg(tools().join("plugins/registry.terraform.io/hashicorp/local"))
        .arg(mirror)
        .finish()
        .succeeds();
    scratch.command("cp").args(["/usr/bin/chmod", "agent/plugins"]).finish().succeeds();
    scratch.write(
        "agent/cli.tfrc",
        format!(
            "provider_installation {{\n filesystem_mirror {{ path = \"{VOLUME}/plugins\" }}\n}}\n"
        ),
    );
    scratch.write_script(
        "agent/data/hooks/terraform-pre-plan",
        "echo of-the-$((1))-plan > /tmp/built",
    );
    let settings = json!({"TF_CLI_CONFIG_FILE": format!("{VOLUME}/cli.tfrc"), "TFC_AGENT_DATA_DIR": format!("{VOLUME}/data")});
    cluster.run_shipped(
        "agent",
        json!({"driver": "docker", "image": image.0, "network_mode": "host", "settings": settings}),
    );
    let site = Site::deploy(&cluster, json!({}));

    // As after an upgrade, the volume still belongs to the user that run code has.
    let script = format!(
        "cat /tmp/built /tmp/file; echo shared > /dev/shm/file && echo shm-$((1))-works; chmod={VOLUME}/plugins/chmod; \
         $chmod 777 $TF_CLI_CONFIG_FILE; echo >> $TF_CLI_CONFIG_FILE || echo inputs-$((1))-kept; \
         $chmod 000 {VOLUME}/rescue || echo rescue-$((1))-kept; $chmod 000 {VOLUME}"
    );
    let file = "resource \"local_file\" \"f\" {\n filename = \"/tmp/file\"\n content = \"in-${1}-tmp\"\n}\n";
    let look = provisioned("look", None, &script).replacen("[]", "[local_file.f]", 1);
    let apply = site
        .workspace("terraform", "app", &format!("{file}{look}"))
        .run("apply -auto-approve")
        .succeeds();
    apply
        .says("of-the-1-plan")
        .says("in-1-tmp")
        .says("shm-1-works")
        .says("inputs-1-kept")
        .says("rescue-1-kept");
    assert_eq!(scratch.path("agent").metadata().unwrap().mode() & 0o777, 0);

    fs::remove_dir_all(scratch.path("agent/data/hooks")).unwrap();
    let next =
        site.workspace("terraform", "next", ONE_RESOURCE).run("apply -auto-approve").succeeds();
    next.says(&format!("Rescue directory: {VOLUME}/rescue"));
}

/// The registry is a stand-in that has no image, so nothing is pulled.
#[test]
fn the_registry_is_given_the_credentials_of_the_variable_needs_docker() {
    let registry = TcpListener::bind("127.0.0.1:0").unwrap();
    registry.set_nonblocking(true).unwrap();
    let cluster = Cluster::start(Options { docker: true, ..Options::default() });
    let items = json!({"registry_username": "puller", "registry_password": "a \"pass\" word#"});
    cluster.post(&format!("var/nomad/jobs?namespace={AGENTS}"), json!({"Items": items}));
    let image = format!("{}/outrider:none", registry.local_addr().unwrap());
    cluster
        .run_shipped("agent", json!({"driver": "docker", "image": image, "registry_auth": true}));
    let meta = json!({"Meta": {"TFC_ADDRESS": "none", "TFC_AGENT_TOKEN": "none"}});
    cluster.post(&format!("job/outrider-agent/dispatch?namespace={AGENTS}"), meta);

    let given = eventually("Docker sends credentials", || {
        let (mut stream, _) = registry.accept().ok()?;
        let mut reader = BufReader::new(&stream);
        // Docker tries TLS first.
        let is_plain = reader.fill_buf().ok()?.first().is_some_and(u8::is_ascii_alphabetic);
        let head: Vec<_> = if is_plain {
            reader.lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect()
        } else {
            Vec::new()
        };
        let _ = stream.write_all(b"HTTP/1.1 401 Unauthorized\r\nwww-authenticate: Basic realm=\"test\"\r\ncontent-length: 0\r\nconnection: close\r\n\r\n");
        head.iter().find_map(|line| Some(line.strip_prefix("Authorization: Basic ")?.to_owned()))
    });
    assert_eq!(BASE64_STANDARD.decode(given).unwrap(), b"puller:a \"pass\" word#");
    let child =
        cluster.get(&format!("job/{}?namespace={AGENTS}", text(&cluster.children()[0]["ID"])));
    assert!(!child.to_string().contains("word#"));
}

#[test]
fn an_enterprise_job_that_lacks_the_ca_says_so_before_nomad_has_restarted_it_needs_docker() {
    let image = Image::shipped(&Scratch::new());
    let cluster = Cluster::start(Options { docker: true, ..Options::default() });
    let scratch = &*cluster.scratch;
    let job = repository().join("tests/it/nomad/enterprise-agent.nomad.hcl");
    cluster
        .cli()
        .args(["job", "run", "-var", &format!("image={}", image.0)])
        .arg(job)
        .finish()
        .succeeds();
    write_certificates(scratch, "tls");
    let (hostname, token) =
        (format!("localhost:{}", free_port()), text(&cluster.dispatcher_token()["SecretID"]));
    let mut server = scratch.outrider();
    server.args([
        "server",
        "--driver",
        "nomad",
        "--nomad-agent-job",
        "tfe-agent",
        "--listen",
        "127.0.0.1:0",
    ]);
    server.args([
        "--hostname",
        &hostname,
        "--tls-cert-file",
        "tls/server.pem",
        "--tls-key-file",
        "tls/server.key",
    ]);
    let _server =
        cluster.connect(&mut server, &token).env("OUTRIDER_ADMIN_TOKEN", ADMIN_TOKEN).start();

    let app =
        Site::with_tls(scratch, &hostname, ADMIN_TOKEN).workspace("terraform", "app", ONE_RESOURCE);
    let said = app.start("plan").wait_for("OUTRIDER_CA_FILE");
    assert!(said.contains("UnknownIssuer") && said.contains("Nomad will start it again"), "{said}");
}
