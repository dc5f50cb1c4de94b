//! Variables, variable sets and SSH keys: what is shown, what is stored, and what each job gets.

use reqwest::Method;
use serde_json::{Value, json};

use super::harness::*;

const SETS: &str = "organizations/default/varsets";

fn env(key: &str, value: &str) -> Value {
    json!({"key": key, "value": value, "category": "env"})
}

fn apply_only(key: &str, value: &str) -> Value {
    json!({"key": key, "value": value, "category": "env", "apply-only": true})
}

fn terraform_variables(agent: &Agent) -> Value {
    let list = agent.job["outrider"]["typed_variables"].as_array().unwrap().iter();
    list.map(|variable| (text(&variable["key"]), variable["value"].clone())).collect()
}

#[test]
fn each_job_gets_the_winning_values_as_they_were_when_its_run_was_queued() {
    let site = Site::without_agents(&[]);
    let (api, app) = (&site.api, site.api.workspace("app"));
    let own = format!("workspaces/{app}/vars");
    let set = |name: &str, global: bool, priority: bool| {
        let attributes = json!({"name": name, "global": global, "priority": priority});
        let set = format!("varsets/{}", api.create(SETS, attributes).is(201).id());
        if !global && name != "unattached" {
            api.post(&format!("{set}/relationships/workspaces"), workspace_links(&[&app])).is(204);
        }
        (name.to_owned(), format!("{set}/relationships/vars"))
    };
    // The owners are listed weakest first. Each sets its own key and those of all stronger owners.
    let owners = [
        set("unattached", false, true),
        set("global", true, false),
        set("later", false, false),
        set("earlier", false, false),
        ("workspace".to_owned(), own.clone()),
        ("run".to_owned(), String::new()),
        set("priority", false, true),
        set("global_priority", true, true),
    ];
    for (rank, (name, path)) in owners.iter().enumerate().filter(|(_, it)| !it.1.is_empty()) {
        for (key, _) in &owners[rank..] {
            api.create(path, json!({"key": key, "value": name})).is(201);
        }
    }
    api.create(&owners[1].1, env("ROLE", "reading")).is(201);
    let writing = api.create(&own, apply_only("ROLE", "writing")).is(201).id();
    api.create(&own, apply_only("KEY", "for the apply")).is(201);
    let from_run =
        ["run", "priority", "global_priority"].map(|key| json!({"key": key, "value": "run"}));

    let run = api.queue(&app, json!({"auto-apply": true, "variables": from_run}));
    api.update(&format!("{own}/{writing}"), json!({"value": "changed"})).is(200);

    let planner = site.pool_agent().claim(&run, "plan");
    let expected: Value =
        owners[1..].iter().map(|(name, _)| (name.clone(), name.clone())).collect();
    assert_eq!(terraform_variables(&planner), expected);
    assert_eq!(planner.job["environment"], json!({"ROLE": "reading"}));
    assert!(!planner.job.to_string().contains("for the apply"));
    planner.finish();
    let applier = site.pool_agent().claim(&run, "apply");
    assert_eq!(terraform_variables(&applier), expected);
    assert_eq!(applier.job["environment"], json!({"ROLE": "writing", "KEY": "for the apply"}));

    let all = format!("workspaces/{app}/all-vars?filter[category]=env");
    assert_eq!(api.get(&all).each("value"), ["for the apply", "reading", "changed"]);
    let planner = api.user("planner", json!({"app": "plan"}));
    assert_eq!(planner.get(&all).each("value"), [Value::Null, "reading".into(), Value::Null]);

    let [earlier, later] = [3, 2].map(|at| owners[at].1.replace("/relationships/vars", ""));
    let detach = api.request(Method::DELETE, &format!("{earlier}/relationships/workspaces"));
    Reply::to(detach.json(&workspace_links(&[&app]))).is(204);
    api.delete(&later).is(204);
    let left = api.get(&format!("workspaces/{app}/varsets")).each("name");
    assert_eq!(left, ["global", "global_priority", "priority"]);
}

#[test]
fn a_sensitive_value_or_an_ssh_key_reaches_a_job_and_nothing_else() {
    let site = Site::without_agents(&[]);
    let (api, app) = (&site.api, site.api.workspace("app"));
    let (vars, keys) = (format!("workspaces/{app}/vars"), "organizations/default/ssh-keys");
    let secret =
        json!({"key": "K", "value": "hunter2-é\r\n", "category": "env", "sensitive": true});
    let created = api.create(&vars, secret).is(201);
    let variable = format!("{vars}/{}", created.id());
    let elsewhere = format!("workspaces/{}/vars/{}", api.workspace("other"), created.id());
    api.update(&variable, json!({"sensitive": false})).is(422).says("send a new `value`");
    let renamed = api.update(&variable, json!({"key": "PASSWORD"})).is(200);
    let pem = "-----BEGIN OPENSSH PRIVATE KEY-----\nhunter2\n-----END OPENSSH PRIVATE KEY-----\n";
    api.create(keys, json!({"name": "git", "value": "ssh-ed25519 AAAA"})).is(422).says("private");
    let key = api.create(keys, json!({"name": "git", "value": pem})).is(201);
    let assignment = format!("workspaces/{app}/relationships/ssh-key");
    api.update(&assignment, json!({"id": "sshkey-none"})).is(404);
    api.update(&assignment, json!({"id": key.id()})).is(200);
    let key_path = format!("ssh-keys/{}", key.id());
    api.delete(&key_path).is(409).says("the workspace app uses this key");

    let run = api.queue(&app, json!({"auto-apply": true}));
    let planner = site.pool_agent().claim(&run, "plan");
    assert_eq!(planner.job["environment"]["PASSWORD"], "hunter2-é\r\n");
    assert_eq!(planner.job["outrider"]["sensitive_environment"], json!(["PASSWORD"]));
    assert_eq!(planner.job["outrider"]["ssh_key"], pem);
    planner.finish();
    assert!(site.pool_agent().claim(&run, "apply").job["outrider"]["ssh_key"].is_null());

    let all = format!("workspaces/{app}/all-vars");
    let reads = [&vars, &variable, &all, keys, &key_path, "organization/audit-trail"];
    let shown = reads.map(|path| api.get(path).is(200).text);
    for text in shown.into_iter().chain([created.text, renamed.text, key.text, site.stored_bytes()])
    {
        assert!(!text.contains("hunter2"));
    }
    api.update(&assignment, json!({"id": null})).is(200);
    api.delete(&key_path).is(204);

    api.get(&elsewhere).is(404);
    api.delete(&elsewhere).is(404);
    for (attributes, cause) in [
        (env("PASSWORD", ""), "already been taken"),
        (env("A=B", ""), "no `=`"),
        (env("A", "\0"), "NUL"),
        (env("A", &"x".repeat(128 << 10)), "127 KiB"),
        (json!({"key": "1a"}), "begins with a letter"),
        (json!({"key": "a", "apply-only": true}), "cannot be `apply-only`"),
        (json!({"key": "a", "category": "env", "hcl": true}), "plain text"),
    ] {
        api.create(&vars, attributes).is(422).says(cause);
    }
    api.delete(&variable).is(204);
    assert!(api.get(&vars).each("key").is_empty());
}
