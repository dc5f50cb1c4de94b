//! What those who may only read see of a workspace's sensitive variables, and what is refused at once.

use std::process::Command;

use serde_json::{Value, json};

use super::harness::*;
use crate::support::{Launch, tool};

const SETS: &str = "organizations/default/varsets";

fn secret(key: &str, value: &str) -> Value {
    json!({"key": key, "value": value, "sensitive": true})
}

/// A cloud's key file, and the texts in it that must not show.
fn key_file() -> (String, Vec<String>) {
    let pem = rcgen::KeyPair::generate().unwrap().serialize_pem();
    let id = format!("{:032x}", rand::random::<u128>());
    let lines = pem.lines().filter(|line| !line.starts_with('-')).map(str::to_owned);
    let file = json!({"type": "service_account", "private_key_id": id, "private_key": pem});
    (format!("{file:#}"), lines.chain([id]).collect())
}

#[test]
fn neither_a_key_file_nor_the_one_before_it_shows() {
    let site = Site::start(&[]);
    let held =
        "variable \"p\" {}\nresource \"terraform_data\" \"service_account\" { input = var.p }\n";
    let shown = format!("{held}output \"o\" {{ value = var.p }}\n");
    for (engine, (name, main_tf)) in ENGINES.into_iter().flat_map(|engine| {
        [("marked", held), ("masked", shown.as_str())].map(|case| (engine, case))
    }) {
        let workspace = format!("{engine}-{name}");
        let vars = format!("workspaces/{}/vars", site.api.workspace(&workspace));
        let ((old, old_parts), (new, new_parts)) = (key_file(), key_file());
        let variable = format!("{vars}/{}", site.api.create(&vars, secret("p", &old)).is(201).id());
        let project = site.project(engine, &workspace, main_tf);

        let first = project.run(&["apply", "-auto-approve"]).succeeds();
        site.api.update(&variable, json!({"value": new})).is(200);
        let rotated = project.run(&["plan"]).succeeds();
        site.api.delete(&variable).is(204);
        project.write("main.tf", "");
        let removed = project.run(&["plan"]).succeeds();

        // After an apply, the CLI itself reads the outputs from the state.
        let first = first.output().split("Apply complete!").next().unwrap().to_owned();
        assert_eq!(first.contains("(sensitive value)"), name == "marked", "{first}");
        for log in [first, rotated.output(), removed.output()] {
            assert!(log.contains("# terraform_data.service_account"), "{log}");
            assert!(!old_parts.iter().chain(&new_parts).any(|part| log.contains(part)), "{log}");
        }
    }
}

#[test]
fn a_part_that_spells_a_name_hides_no_address_from_a_cli() {
    let site = Site::start(&[]);
    let main_tf = r#"
        variable "db" {}
        resource "terraform_data" "postgres" { input = var.db }
        output "postgres" { value = var.db.password }"#;
    for engine in ENGINES {
        let mut db = secret("db", r#"{ user = "postgres", password = "hunter2-p" }"#);
        db["hcl"] = true.into();
        site.api.create(&format!("workspaces/{}/vars", site.api.workspace(engine)), db).is(201);

        let plan = site.project(engine, engine, main_tf).run(&["plan"]).succeeds();

        plan.says("# terraform_data.postgres will be created")
            .says("resource \"terraform_data\" \"postgres\" {")
            .says("postgres = \"***")
            .never_says("= \"postgres\"")
            .never_says("hunter2");
    }
}

#[test]
fn a_job_is_told_every_value_that_its_workspace_had_and_no_other() {
    let site = Site::without_agents(&[]);
    let (api, app) = (&site.api, site.api.workspace("app"));
    api.locking(&app, "lock").is(200);
    api.write_state(&app, &state_file("lineage", 1, &["a"]), false);
    api.locking(&app, "unlock").is(200);
    let vars = format!("workspaces/{app}/vars");
    let add =
        |vars: &str, attributes| format!("{vars}/{}", api.create(vars, attributes).is(201).id());
    let set = |name: &str, global: bool, attached: bool| {
        let created = api.create(SETS, json!({"name": name, "global": global})).is(201);
        let set = format!("varsets/{}", created.id());
        if attached {
            api.post(&format!("{set}/relationships/workspaces"), workspace_links(&[&app])).is(204);
        }
        let variable =
            add(&format!("{set}/relationships/vars"), secret(name, &format!("was-{name}")));
        (set, variable)
    };
    let rotated = add(&vars, secret("rotated", "was-0"));
    for turn in 1..=11 {
        api.update(&rotated, json!({"value": format!("was-{turn}")})).is(200);
    }
    let revealed = add(&vars, secret("revealed", "public"));
    api.update(&revealed, json!({"value": "public", "sensitive": false})).is(200);
    for (key, value) in [("TF_VAR_e", "was-env"), ("TOKEN", "no-input")] {
        let attributes = json!({"key": key, "value": value, "sensitive": true, "category": "env"});
        api.delete(&add(&vars, attributes)).is(204);
    }
    add(&vars, secret("overruled", "was-overruled"));
    api.update(&set("edited", false, true).1, json!({"value": "now"})).is(200);
    api.delete(&set("deleted", false, true).0).is(204);
    api.update(&set("global", true, false).0, json!({"global": false})).is(200);
    api.delete(&set("foreign", false, false).1).is(204);
    let links = format!("{}/relationships/workspaces", set("detached", false, true).0);
    Reply::to(api.request(reqwest::Method::DELETE, &links).json(&workspace_links(&[&app]))).is(204);

    let run = api.queue(&app, json!({"variables": [{"key": "overruled", "value": "1"}]}));

    let planner = site.pool_agent().claim(&run, "plan");
    let told = planner.job["outrider"]["former_values"].as_array().unwrap().iter();
    let mut told: Vec<_> = told.map(|former| text(&former["value"])).collect();
    let named = ["env", "overruled", "edited", "deleted", "global", "detached"].map(String::from);
    let expected = (1..=10).map(|turn| turn.to_string()).chain(named);
    let mut expected: Vec<_> = expected.map(|name| format!("was-{name}")).collect();
    told.sort();
    expected.sort();
    assert_eq!(told, expected);
    assert!(!site.stored_bytes().contains("was-"));

    planner.finish();
    api.act(&run, "discard").is(202);
    assert!(site.sql("SELECT owner_id FROM former_secrets").contains(&app));
    api.delete(&format!("workspaces/{app}")).is(204);
    assert!(!site.sql("SELECT owner_id FROM former_secrets").contains(&app));
}

#[test]
fn a_value_is_stored_as_hcl_only_if_the_engines_take_it() {
    let site = Site::without_agents(&[]);
    let vars = format!("workspaces/{}/vars", site.api.workspace("app"));
    let variable =
        format!("{vars}/{}", site.api.create(&vars, secret("a", "hunter2")).is(201).id());
    site.api.update(&variable, json!({"hcl": true})).is(422).says("without quotes");
    site.scratch.write("module/main.tf", "variable \"a\" {}\n");
    for (value, is_valid) in [
        ("5 % 0", true),
        ("\n[1,\r\n 2,] # note\r\n", true),
        ("{ for k, n in { x = 1 } : k => n > 0\n ? \"a\"\n : \"b\" }", true),
        ("<<END\nEND IF;\nEND", true),
        ("{\"a\": {b = null\n c: -1e3}}", true),
        ("\"%{ for x in [1] }${x}%{ endfor } $${y}\"", true),
        ("", false),
        ("hunter2", false),
        ("\"hunter2", false),
        ("'hunter2'", false),
        ("[\"hunter2\" \"b\"]", false),
        ("{ a = \"hunter2\" b = 1 }", false),
        ("upper(\"hunter2\")", false),
        ("\"${var.hunter2}\"", false),
        ("\"C:\\hunter2\"", false),
        ("1 +", false),
        ("<<END\nhunter2", false),
    ] {
        site.scratch.write("module/terraform.tfvars", format!("a = {}\n", value.trim()));
        for engine in ENGINES {
            let mut plan = site.scratch.command(tool(engine));
            plan.args(["-chdir=module", "plan", "-input=false"])
                .finish()
                .exits(i32::from(!is_valid));
        }
        let reply = site.api.update(&variable, json!({"value": value, "hcl": true}));
        if is_valid {
            reply.is(200);
        } else {
            assert!(!reply.is(422).says("is not valid HCL").text.contains("hunter2"));
        }
    }
    let second = json!({"key": "b", "value": "1\nc = 2", "hcl": true, "category": "backend"});
    site.api.create(&vars, second).is(422).says("line 2");
}

#[test]
fn an_ssh_key_with_a_passphrase_is_refused() {
    let site = Site::without_agents(&[]);
    for format in ["RFC4716", "PEM", "PKCS8"] {
        for (passphrase, status) in [("", 201), ("open sesame", 422)] {
            let name = format!("{format}-{status}");
            let mut generate = Command::new("ssh-keygen");
            generate.args(["-q", "-t", "ecdsa", "-m", format, "-N", passphrase, "-f"]);
            generate.arg(site.scratch.path(&name)).finish().succeeds();
            let value = site.scratch.read(&name).replace('\n', "\r\n");
            let key = json!({"name": name, "value": value});
            let reply = site.api.create("organizations/default/ssh-keys", key).is(status);
            assert_eq!(reply.text.contains("ssh-keygen -p"), status == 422);
        }
    }
}

#[test]
fn an_output_that_holds_a_sensitive_variable_is_kept_from_those_who_may_only_read() {
    let site = Site::without_agents(&[]);
    let (api, app) = (&site.api, site.api.workspace("app"));
    let (vars, (file, _)) = (format!("workspaces/{app}/vars"), key_file());
    api.create(&vars, secret("file", &file)).is(201);
    let mut object = secret("db", r#"{ user = "postgres", password = "swordfish" }"#);
    object["hcl"] = true.into();
    api.create(&vars, object).is(201);
    let rotated = format!("{vars}/{}", api.create(&vars, secret("p", "old-password")).id());
    api.update(&rotated, json!({"value": "new-password"})).is(200);
    let key = serde_json::from_str::<Value>(&file).unwrap()["private_key"].take();
    let outputs = [
        ("file", json!(file)),
        ("key", json!({"pem": key})),
        ("old", json!(["old-password"])),
        ("url", json!("db://postgres:swordfish@host")),
        ("user", json!("postgres")),
    ];
    let outputs = outputs.map(|(name, value)| (name, json!({"type": "dynamic", "value": value})));
    let state =
        json!({"version": 4, "lineage": "l", "serial": 1, "outputs": Value::from_iter(outputs)});
    api.write_state(&app, &state.to_string(), false);

    let path = format!("workspaces/{app}/current-state-version-outputs");
    let shown = |api: &Api, path: &str, list: &str| -> Vec<String> {
        let all = api.get(path).is(200).json()[list].take();
        let all = all.as_array().unwrap().iter().map(|output| &output["attributes"]);
        all.filter(|it| !it["value"].is_null()).map(|it| text(&it["name"])).collect()
    };
    let reader = api.user("reader", json!({"app": "read"}));
    assert_eq!(shown(&reader, &path, "data"), ["user"]);
    assert_eq!(shown(&reader, &format!("workspaces/{app}?include=outputs"), "included"), ["user"]);
    assert_eq!(shown(&api.user("planner", json!({"app": "plan"})), &path, "data").len(), 5);
}
