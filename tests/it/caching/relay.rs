//! A run ends with the relay as it does without. The provider is Vault's, which like the AWS
//! provider joins both of the plugin frameworks, or Helm's. Each is padded to count as large.

use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::agent::other_plane::OtherPlane;
use crate::sandbox::host::HOSTS;
use crate::support::*;

const SCHEMA_CALL: &str = "GetProviderSchema";
const VALIDATION: &str = "PrepareProviderConfig";

const REQUIREMENT: &str = r#"
terraform {
  required_providers {
    vault = { source = "registry.example/acme/vault" }
  }
}
"#;

struct Node {
    plane: OtherPlane,
    vault: Vault,
    engine: &'static str,
}

fn policy(name: &str, more: &str) -> String {
    format!(
        "resource \"vault_policy\" \"{name}\" {{\nname = \"{name}\"\npolicy = \"#\"\n{more}\n}}\n"
    )
}

impl Node {
    fn new(engine: &'static str) -> Self {
        let node = Self { plane: OtherPlane::with(REQUIREMENT), vault: Vault::start(), engine };
        node.offer("vault");
        let folder = &node.plane.folder;
        let mirror = format!("filesystem_mirror {{ path = {:?} }}", folder.path("mirror"));
        folder.write("cli.tfrc", format!("provider_installation {{\n{mirror}\n}}\n"));
        folder.configure("provider.tf", &node.provider(r#"token = "root""#));
        node
    }

    fn offer(&self, provider: &str) {
        let place = format!("mirror/registry.example/acme/{provider}");
        let script = format!(
            "mkdir -p {place} && cp -r \"$0\"/* {place} && cd {place}/*/* && truncate -s 100M padding"
        );
        let real = tools().join("plugins/registry.terraform.io/hashicorp").join(provider);
        self.plane.folder.command("sh").args(["-c", &script]).arg(real).finish().succeeds();
    }

    /// A node on which one plan has already cached the provider.
    fn warm(engine: &'static str) -> Self {
        let node = Self::new(engine);
        node.on_node(&mut node.plane.folder.plan()).finish().succeeds();
        node
    }

    fn provider(&self, more: &str) -> String {
        let address = self.vault.plain_address();
        format!("provider \"vault\" {{\naddress = {address:?}\n{more}\n}}\n")
    }

    fn on_node<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        let folder = &self.plane.folder;
        command.env("TF_CLI_CONFIG_FILE", folder.path("cli.tfrc"));
        command.env("TFC_AGENT_CACHE_DIR", folder.path("home/cache"));
        command.env("OUTRIDER_ENGINE", self.engine)
    }

    fn trace(&self) -> Value {
        let _ = std::fs::remove_file(self.plane.folder.path("gates/trace"));
        json!({"TF_LOG_PROVIDER": "trace", "TF_LOG_PATH": self.plane.folder.path("gates/trace")})
    }

    /// How many calls named `name` have reached a provider since tracing began.
    fn calls(&self, name: &str) -> usize {
        let trace = self.plane.folder.read("gates/trace");
        let call = format!("tf_rpc={name}");
        trace
            .lines()
            .filter(|line| line.contains("Received request") && line.contains(&call))
            .count()
    }

    /// Runs one job, and returns what the engine printed after `init`.
    fn job(&self, phase: &str, relayed: bool, exports: &[&str]) -> String {
        self.plane.upload("tar -C app -czf upload.tgz .");
        let (mut job, log) = (self.plane.job(phase), format!("{phase}-log"));
        job["data"]["environment"] = self.trace();
        job["data"]["environment"]["OUTRIDER_NO_RELAY"] = if relayed { "" } else { "1" }.into();
        for export in exports {
            let url = format!("{}/files/{export}", self.plane.address);
            job["data"][format!("{export}_url")] = url.into();
        }
        self.plane.books().files.remove(&log);
        self.on_node(&mut self.plane.agent(&job)).finish().succeeds();
        let log = self.plane.text(&log);
        let log = log.rsplit("successfully initialized").next().unwrap();
        // Resources are read side by side, in any order and at any speed.
        let varies = |line: &&str| ["Time: ", ": Re"].iter().any(|words| line.contains(words));
        log.lines().filter(|line| !varies(line)).collect::<Vec<_>>().join("\n")
    }

    #[track_caller]
    fn finishes(&self, phase: &str) {
        let log = self.job(phase, true, &[]);
        assert_eq!(self.plane.result()["status"], "finished", "{log}");
    }

    fn policies(&self) -> Value {
        self.vault.read("sys/policies/acl?list=true")["keys"].take()
    }

    /// The names and sizes of the notes that the apply would get.
    fn notes(&self) -> Vec<(String, u64)> {
        let snapshot = self.plane.books().files["snapshot"].clone();
        let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(&snapshot[..]));
        let files = archive.entries().unwrap().map(Result::unwrap).filter_map(|entry| {
            let path = entry.path().unwrap();
            let name = path.file_name()?.to_str()?.split('-').next()?.to_owned();
            let is_note =
                path.starts_with("plan/relay-v1") && entry.header().entry_type().is_file();
            is_note.then(|| (name, entry.size()))
        });
        let mut notes: Vec<_> = files.collect();
        notes.sort();
        notes
    }
}

fn plans_alike(engine: &'static str) {
    let node = Node::warm(engine);
    let folder = &node.plane.folder;
    let orphan = "resource \"vault_mount\" \"orphan\" {\npath = \"orphan\"\ntype = \"kv\"\n}\n";
    folder.configure("resources.tf", &(policy("old", "") + orphan));
    ["plan", "apply"].iter().for_each(|phase| node.finishes(phase));

    // Types that stand only in the state, only in a module, and only in JSON.
    let more = [
        &node.provider("alias = \"other\"\ntoken = \"root\"\nmax_retries = 1"),
        &policy("new", "provider = vault.other"),
        "moved {\nfrom = vault_policy.old\nto = vault_policy.renamed\n}\n",
        &policy("renamed", ""),
        "module \"child\" { source = \"./my child\" }\n",
    ];
    folder.configure("resources.tf", &more.concat());
    let seed = r#"data "vault_generic_secret" "seed" { path = "secret/seed" }"#;
    folder.configure("my child/main.tf", &format!("{REQUIREMENT}{seed}"));
    let login = json!({"resource": {"vault_auth_backend": {"a": {"type": "userpass"}}}});
    folder.configure("login.tf.json", &login.to_string());

    let [plain, relayed] = [false, true].map(|relayed| {
        let log = node.job("plan", relayed, &["json_plan", "json_provider_schemas"]);
        assert!(log.contains("3 to add, 0 to change, 2 to destroy"), "{log}");
        let mut plan = node.plane.json("json_plan");
        let seed = "/prior_state/values/root_module/child_modules/0/resources/0/values";
        plan.pointer_mut(seed).unwrap()["lease_start_time"].take();
        plan["timestamp"].take();
        let calls = [SCHEMA_CALL, VALIDATION].map(|name| node.calls(name));
        ((log, plan, node.plane.json("json_provider_schemas")), calls)
    });
    assert_eq!(plain.0, relayed.0);
    // The schemas' own export asks once more, and each of the two configurations is validated.
    assert_eq!(relayed.1, [2, 2]);
    assert!(plain.1[0] > 2 && plain.1[1] > 2, "{:?}", plain.1);
    // The apply gets the narrowed schema, and word of the two validations.
    let [(note, bytes), (_, 0), (_, 0)] = &node.notes()[..] else { panic!("{:?}", node.notes()) };
    assert!(note == "schema" && *bytes < node.plane.text("json_provider_schemas").len() as u64 / 5);

    node.finishes("apply");
    assert_eq!([SCHEMA_CALL, VALIDATION].map(|name| node.calls(name)), [0, 0]);
    assert_eq!(node.calls("ApplyResourceChange"), 5);
    assert_eq!(node.policies(), json!(["default", "new", "renamed", "root"]));
    assert!(node.job("plan", false, &[]).contains("No changes."));
}

#[test]
fn terraform_plans_alike_with_and_without_it() {
    plans_alike("terraform");
}

#[test]
fn tofu_plans_alike_with_and_without_it() {
    plans_alike("tofu");
}

#[test]
fn a_provider_of_protocol_6_plans_alike_with_and_without_it() {
    for engine in ["terraform", "tofu"] {
        let node = Node::new(engine);
        let folder = &node.plane.folder;
        node.offer("helm");
        folder.configure("main.tf", &REQUIREMENT.replace("vault", "helm"));
        // Rendering a chart needs no cluster.
        let cluster = format!("kubernetes = {{ host = {:?} }}", node.plane.address);
        folder.configure("provider.tf", &format!("provider \"helm\" {{\n{cluster}\n}}\n"));
        folder.configure("chart/Chart.yaml", "apiVersion: v2\nname: a\nversion: 1.0.0\n");
        folder.configure("chart/templates/a.yaml", "name: {{ .Release.Name }}\n");
        let rendering = "data \"helm_template\" \"a\" {\nname = \"web\"\nchart = \"./chart\"\n}\n\
                         output \"manifest\" { value = data.helm_template.a.manifest }\n";
        folder.configure("chart.tf", rendering);
        node.on_node(&mut folder.plan()).finish().succeeds();

        let [plain, relayed] = [false, true].map(|relayed| {
            let log = node.job("plan", relayed, &["json_plan"]);
            assert!(log.contains("name: web"), "{log}");
            let mut plan = node.plane.json("json_plan");
            plan["timestamp"].take();
            ((log, plan), [SCHEMA_CALL, "ValidateProviderConfig"].map(|name| node.calls(name)))
        });
        assert_eq!(plain.0, relayed.0);
        assert_eq!(relayed.1, [1, 1]);
        assert!(plain.1[0] > 1, "{:?}", plain.1);
        node.finishes("apply");
    }
}

#[test]
fn mistakes_are_reported_in_the_same_words() {
    let node = Node::warm("terraform");
    for (mistake, words) in [
        (r#"resource "vault_polcy" "a" {}"#.to_owned(), r#"Did you mean "vault_policy"?"#),
        (r#"resource "vault_policy_document" "a" {}"#.to_owned(), "use the data source"),
        (
            node.provider("alias = \"b\"\nauth_login_userpass {\nusername = \"a\"\npassword = \"b\"\npassword_file = \"c\"\n}")
                + &policy("a", "provider = vault.b"),
            "password_file",
        ),
    ] {
        node.plane.folder.configure("mistake.tf", &mistake);
        let [plain, relayed] = [false, true].map(|relayed| node.job("plan", relayed, &[]));
        assert_eq!(plain, relayed);
        assert!(relayed.contains("Error: ") && relayed.replace('\n', " ").contains(words), "{relayed}");
    }
}

#[test]
fn nothing_that_derives_from_an_ephemeral_value_reaches_the_apply() {
    let node = Node::warm("terraform");
    let token = "variable \"token\" {\ndefault = \"root\"\nephemeral = true\n}\n";
    let configuration = [token, &node.provider("token = var.token"), &policy("a", "")].concat();
    node.plane.folder.configure("provider.tf", &configuration);

    node.finishes("plan");

    assert!(matches!(&node.notes()[..], [(note, _)] if note == "schema"), "{:?}", node.notes());
    node.finishes("apply");
    assert_eq!(node.calls(VALIDATION), 1);
}

#[test]
fn a_plan_that_misses_an_omitted_type_is_made_again_with_the_whole_schema() {
    for engine in ENGINES {
        let node = Node::warm(engine);
        // The escape hides the name from the relay, as a new release's new kind of file would.
        let hidden = policy("a", "").replace("vault_policy", "vault\\u005fpolicy");
        node.plane.folder.configure("resources.tf", &hidden);

        node.finishes("plan");

        assert!(node.plane.text("plan-log").contains("note: `vault_policy` was left out"));
        node.finishes("apply");
        assert_eq!(node.policies(), json!(["a", "default", "root"]));
    }
}

#[test]
fn an_apply_goes_on_when_an_upgrade_has_replaced_the_program() {
    let (node, host) = (Node::new("terraform"), HOSTS[2]);
    let folder = &node.plane.folder;
    folder.configure("resources.tf", &policy("a", ""));
    host.start(folder, node.on_node(&mut folder.plan())).wait().succeeds();
    folder.hook("pre-apply", &pause_at("ready"));
    let mut run = host.start(folder, node.on_node(&mut folder.apply()));
    folder.await_gate("ready");
    std::fs::rename(folder.write_script("newer", "exit 1"), folder.path("programs/outrider"))
        .unwrap();
    folder.open_gate("go");
    run.wait().succeeds().says("1 added");
}

#[test]
fn an_engine_that_a_provisioner_starts_gets_the_whole_provider() {
    let node = Node::warm("terraform");
    let (folder, provider) = (&node.plane.folder, node.provider(r#"token = "root""#));
    folder.configure("inner/main.tf", &[REQUIREMENT, &provider, &policy("inner", "")].concat());
    let script = "cd inner && terraform init && setsid terraform apply -auto-approve";
    folder.configure("outer.tf", &provisioned("a", None, script));
    ["plan", "apply"].iter().for_each(|phase| node.finishes(phase));
    assert_eq!(node.policies(), json!(["default", "inner", "root"]));
}

#[test]
fn what_was_applied_is_kept_when_the_provider_dies_or_the_run_is_interrupted() {
    // The engine's other children are its providers.
    let kill =
        "for pid in $(cat /proc/$PPID/task/*/children); do [ $pid = $$ ] || kill -9 $pid; done";
    for script in [kill.to_owned(), pause_at("ready")] {
        let node = Node::warm("terraform");
        let folder = &node.plane.folder;
        let between = provisioned("between", None, &script).replace("[]", "[vault_policy.first]");
        let last = policy("last", "depends_on = [terraform_data.between]");
        folder.configure("resources.tf", &[policy("first", ""), between, last].concat());
        let mut run = node.on_node(&mut folder.apply()).start();
        if script != kill {
            folder.await_gate("ready");
            run.signal(Signal::INT);
        }
        run.wait().exits(1).says(if script == kill {
            "Plugin did not respond"
        } else {
            "nterrupt"
        });
        let kept = resources(&folder.state());
        assert!(kept.contains(&"first".into()) && !kept.contains(&"last".into()), "{kept:?}");
    }
}

#[test]
fn it_serves_on_every_kind_of_host() {
    for host in HOSTS {
        let node = Node::new("terraform");
        let folder = &node.plane.folder;
        folder.configure("resources.tf", &policy("a", ""));
        host.start(folder, node.on_node(&mut folder.plan())).wait().succeeds();
        let mut apply = folder.apply();
        for (name, value) in node.trace().as_object().unwrap() {
            apply.args(["--env", &format!("{name}={}", text(value))]);
        }
        host.start(folder, node.on_node(&mut apply)).wait().succeeds().says("1 added");
        assert_eq!([SCHEMA_CALL, VALIDATION].map(|name| node.calls(name)), [1, 1], "{host:?}");
    }
}
