//! `nomad-pack/`, rendered by a stand-in for `nomad-pack`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::harness::*;
use crate::support::{
    External, Finished, Launch, Scratch, binary, provisioned, repository, shell_until, tool,
};

const JOBS: [&str; 3] = ["agent", "proxy", "server"];

static RENDERER: LazyLock<PathBuf> = LazyLock::new(|| {
    let (scratch, built) = (Scratch::new(), Path::new(env!("CARGO_TARGET_TMPDIR")));
    let (source, program) =
        (repository().join("tests/it/nomad/pack/render.go"), built.join("render"));
    let mut go = scratch.command(tool("go"));
    go.envs([("GOTOOLCHAIN", "local"), ("GOPROXY", "off"), ("CGO_ENABLED", "0")]);
    go.env("GOCACHE", built.join("go")).args(["build", "-o"]).args([&program, &source]);
    go.finish().succeeds();
    program
});

fn read(file: &str) -> String {
    fs::read_to_string(repository().join("nomad-pack").join(file)).unwrap()
}

fn variables(text: &str) -> BTreeMap<String, Value> {
    let blocks = hcl::parse(text).unwrap().into_blocks();
    let declared = |block: hcl::Block| {
        (block.labels[0].as_str().to_owned(), hcl::from_body(block.body).unwrap())
    };
    blocks.filter(|block| block.identifier() == "variable").map(declared).collect()
}

/// Writes the jobs and `outputs` into `rendered/`.
fn render(scratch: &Scratch, given: &Value) -> Finished {
    let values: BTreeMap<_, _> = (variables(&read("variables.hcl")).into_iter())
        .map(|(name, variable)| (given.get(&name).unwrap_or(&variable["default"]).clone(), name))
        .map(|(value, name)| (name, value))
        .collect();
    let pack = &hcl::from_str::<Value>(&read("metadata.hcl")).unwrap()["pack"];
    let metadata = json!({"pack.name": pack["name"], "pack.version": pack["version"]});
    scratch.write("values.json", json!({"Variables": values, "Metadata": metadata}).to_string());
    let mut render = scratch.command(&*RENDERER);
    render.arg(repository().join("nomad-pack")).arg("values.json");
    render.arg(scratch.shared_dir("rendered")).finish()
}

/// The job as Nomad reads it.
fn parsed(scratch: &Scratch, file: &Path, variables: &Value) -> Value {
    let mut nomad = scratch.command(tool("nomad"));
    nomad.args(["job", "run", "-output", "-var-file"]);
    nomad.arg(scratch.write("variables.json", variables.to_string())).arg(file);
    serde_json::from_str(&nomad.finish().succeeds().stdout).unwrap()
}

/// The pack's values, by the names that `job` has for them. Those of a single server stay unset.
fn values_for(job: &str, given: &Value) -> Value {
    let names = variables(&shipped(&format!("{job}.nomad.hcl"))).into_keys();
    let value = |name: String| {
        let value = given.get(format!("{job}_{name}")).or(given.get(&name))?;
        Some((name, value.clone()))
    };
    Value::Object(names.filter_map(value).collect())
}

#[test]
fn the_pack_and_the_plain_jobs_are_the_same_to_nomad() {
    let scratch = Scratch::new();
    render(&scratch, &json!({})).exits(1).says("set the variable hostname");

    let mut changed = json!({});
    for (index, (name, variable)) in variables(&read("variables.hcl")).into_iter().enumerate() {
        let documented = format!("| {} |\n", text(&variable["description"]));
        let readme = read("README.md");
        let row = readme.split_inclusive('\n').find(|row| row.starts_with(&format!("| `{name}` ")));
        assert!(row.is_some_and(|row| row.ends_with(&documented)), "README.md on {name}");
        changed[&name] = match variable["default"] {
            Value::Number(_) => json!(100 + index),
            Value::Bool(_) => json!(name != "nomad_1_7"),
            Value::Object(_) => json!({"OUTRIDER_MAX_AGENTS": "7", "OF": format!("\"{name}\"\n")}),
            _ => json!(format!("other-{index}")),
        };
    }
    (changed["hostname"], changed["agent_kill_timeout"]) = (json!("other:8443"), json!("9m"));
    let mut cases = vec![json!({"hostname": "plain"})];
    for driver in ["exec", "docker"] {
        changed["driver"] = json!(driver);
        cases.push(changed.clone());
    }
    for given in cases {
        render(&scratch, &given).succeeds();
        for job in JOBS {
            let plain = repository().join(format!("jobs/{job}.nomad.hcl"));
            assert_eq!(
                parsed(&scratch, &scratch.path(&format!("rendered/{job}.nomad")), &json!({})),
                parsed(&scratch, &plain, &values_for(job, &given)),
                "{job} with {given}"
            );
        }
    }
}

/// Makes the calls of `nomad-pack run` 0.4.2, and returns the jobs that it would then stop.
fn run_as_the_pack_does(cluster: &Cluster) -> Vec<String> {
    let (scratch, mut own) = (&*cluster.scratch, Vec::new());
    for job in JOBS {
        let mut request =
            parsed(scratch, &scratch.path(&format!("rendered/{job}.nomad")), &json!({}));
        request["Job"]["Meta"]["pack.deployment_name"] = json!("outrider");
        own.push(text(&request["Job"]["ID"]));
        cluster.post("jobs", request);
    }
    let filter = "Meta%5B%22pack.deployment_name%22%5D%20%3D%3D%20%22outrider%22";
    let mut found = cluster.list(&format!("jobs?namespace=*&filter={filter}"));
    assert!(found.len() >= own.len());
    found.retain(|job| job["Status"] != "dead" && !own.contains(&text(&job["ID"])));
    found.iter().map(|job| text(&job["ID"])).collect()
}

#[test]
fn the_installer_registers_the_plain_jobs() {
    let cluster = Cluster::start(Options::production());
    let scratch = &*cluster.scratch;
    write_certificates(scratch, "tls");
    let site = r#"hostname = "localhost:8443"
        image = "a:1"
        registry_username = "puller"
        tls { certificate = "tls/server.pem", key = "tls/server.key", ca = "tls/ca.pem" }
        database { host = "db" }
        bucket { name = "b" }
        server { replicas = 3, memory = 700, settings { OUTRIDER_LEASE = "2m" } }
        pool "default" { max_agents = 4, memory = 900, settings { TEXT = "a \"%{b}\" $c" } }"#;
    scratch.write("site.hcl", site);
    let mut dry_run = cluster.outrider("install site.hcl --dry-run --json");
    let dry_run = dry_run.env("OUTRIDER_REGISTRY_PASSWORD", "hunter2").finish().exits(1);
    let dry_run =
        dry_run.says("the driver docker is off").never_says("hunter2").never_says("PRIVATE KEY");
    let printed: Value = serde_json::from_str(&dry_run.stdout).unwrap();

    let given = json!({
        "hostname": "localhost:8443", "driver": "docker", "image": "a:1", "registry_auth": true,
        "server_ca": scratch.read("tls/ca.pem").replace('\r', ""), "agent_ca": scratch.read("tls/ca.pem").replace('\r', ""),
        "replicas": 3, "max_agents": 4, "server_memory": 700, "agent_memory": 900, "revision": "0.0",
        "server_settings": {"OUTRIDER_LEASE": "2m", "TFE_DATABASE_HOST": "db", "TFE_OBJECT_STORAGE_S3_BUCKET": "b"},
        "agent_settings": {"TEXT": "a \"%{b}\" $c"},
    });
    for (index, job) in ["server", "proxy", "agent"].into_iter().enumerate() {
        let plain = repository().join(format!("jobs/{job}.nomad.hcl"));
        assert_eq!(
            printed["jobs"][index],
            parsed(scratch, &plain, &values_for(job, &given))["Job"],
            "{job}"
        );
    }
    assert_eq!(printed["policy"], shipped("dispatcher.policy.hcl"));
    assert_eq!(cluster.list("namespaces").len(), 1);
}

#[test]
fn the_rendered_pack_runs_an_apply() {
    let external = External::new();
    let cluster = Cluster::start(Options::production());
    let scratch = &*cluster.scratch;
    let mut operator = Operator::new(&cluster);
    operator.prepare(&external);
    let gates = scratch.shared_dir("gates");
    let values = json!({
        "agent_settings": {"OUTRIDER_ALLOW_READ": gates},
        "hostname": operator.hostname, "ca": scratch.read("tls/ca.pem"),
        "binary": binary(), "agent_data_dir": scratch.path("agent"),
    });
    render(scratch, &values).succeeds();
    for job in JOBS.map(|job| format!("rendered/{job}.nomad")) {
        cluster.cli().args(["job", "validate", &job]).finish().succeeds().never_says("arning");
    }
    assert_eq!(run_as_the_pack_does(&cluster), [""; 0]);
    let wait =
        format!("echo at-the-$((1))-gate; {}", shell_until(&format!("[ -e {gates:?}/open ]")));
    let app = operator.sign_in().workspace("terraform", "app", &provisioned("slow", None, &wait));
    let mut apply = app.start("apply -auto-approve");
    apply.wait_for("at-the-1-gate");
    assert_eq!(run_as_the_pack_does(&cluster), [""; 0], "these would be stopped");
    fs::write(gates.join("open"), "").unwrap();
    apply.wait().succeeds().says("1 added");

    let outputs = scratch.read("rendered/outputs");
    let version = env!("CARGO_PKG_VERSION");
    assert!(outputs.starts_with(&format!("outrider {version} is at https://localhost:")));
    let check = outputs.lines().find_map(|line| line.strip_prefix("Check it:")).unwrap();
    cluster.with_management_token("sh").args(["-c", check]).finish().succeeds();

    // The password has reached the servers byte for byte.
    let mut check = scratch.outrider();
    check.args(["check", "--data-dir", "elsewhere"]).envs(external.settings());
    check.env("TFE_ENCRYPTION_PASSWORD", PASSWORD).finish().succeeds();
}
