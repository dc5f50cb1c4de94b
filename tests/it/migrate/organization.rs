//! An organization's move, from the dry run to the cut-over.

use serde_json::{Value, json};

use super::{Move, id, ok, run, workspace};
use crate::server::harness::*;
use crate::support::{Launch, WebSite};

const APP: &str = r#"
variable "password" { sensitive = true }
variable "zones" {}
variable "region" {}
resource "terraform_data" "a" { input = [var.password, var.zones, var.region] }
"#;
const SECRETS: &str = "\u{feff}workspace \"app\" {\r\n  terraform {\r\n    password = <<EOT\r\nhunter2\r\nhunter3\r\nEOT\r\n    \
    zones = [\"a\", \"b\"]\r\n    pasword = \"typo\"\r\n  }\r\n}\r\n\r\nvarset \"cloud\" {\r\n  env { CLOUD_KEY = \"k3y-k3y\" }\r\n}\r\n";

fn force_state(site: &Site, workspace: &str, state: &str) {
    let mut attributes = stamp(state);
    attributes["force"] = true.into();
    let version = site.api.announce(workspace, attributes).is(201);
    site.api.upload(&version.attribute("hosted-state-upload-url"), state).is(200);
}

/// Each version's file and time, newest first.
fn history(site: &Site, name: &str) -> Vec<(String, Value)> {
    let id = id(site, name);
    let times = site.api.get(&format!("workspaces/{id}/state-versions")).each("created-at");
    site.api.states(&id, "finalized").into_iter().zip(times).collect()
}

fn variables(site: &Site, name: &str) -> Value {
    let all = site.api.get(&format!("workspaces/{}/all-vars", id(site, name))).is(200);
    all.each("key").iter().map(text).zip(all.each("value")).collect()
}

fn furnish(Move { old, front, new }: &Move, receiver: &Receiver) -> Project {
    for line in [
        "project create network",
        "pool create prod",
        "workspace create net --project network --pool prod --auto-apply",
        "workspace create app",
        "workspace update net --share-state-with app --share-only-outputs",
        "variable set -w app region eu-west-1",
        "variable set -w app --sensitive password hunter2\nhunter3\n",
        r#"variable set -w app --sensitive --hcl zones ["a","b"]"#,
        "variable set -w net size 1",
        "variable set -w net colour red",
        "variable set -w net gone soon",
        "variable set -w net --env --apply-only DEPLOYER ops",
        "variable set -w net --env TFC_AWS_PROVIDER_AUTH true",
        "variable set -w net --env TFC_AWS_RUN_ROLE_ARN arn:aws:iam::1:role/net",
        "varset create cloud",
        "variable set --varset cloud --env --sensitive CLOUD_KEY k3y-k3y",
        "varset attach cloud app",
        "varset attach cloud --project network",
        "user create dana",
        "user create lee",
        "team create platform --manage-modules",
        "team add platform dana lee",
        "team grant platform --project network=apply --workspace app=admin",
    ] {
        ok(old, line);
    }
    ok(new, "user create dana");
    let (app, net) = (id(old, "app"), id(old, "net"));
    let project = old.project("terraform", "app", APP);
    project.run(&["apply", "-auto-approve"]).succeeds();
    // The serial falls and repeats, the lineage changes, and one file comes twice.
    for (lineage, serial, name) in
        [("l", 5, "a"), ("l", 2, "b"), ("m", 2, "c"), ("l", 5, "a"), ("m", 1, "d")]
    {
        force_state(old, &net, &state_file(lineage, serial, &[name]));
    }
    let trigger = json!({"data": {"relationships": {"sourceable": {"data": {"id": net}}}}});
    old.api.post(&format!("workspaces/{app}/run-triggers"), trigger).is(201);
    old.api
        .update(
            &format!("workspaces/{net}"),
            json!({"tag-names": ["core"], "working-directory": "net"}),
        )
        .is(200);
    let tags =
        json!({"data": [{"type": "tag-bindings", "attributes": {"key": "tier", "value": "1"}}]});
    Reply::to(
        old.api
            .request(reqwest::Method::PATCH, &format!("workspaces/{net}/tag-bindings"))
            .json(&tags),
    )
    .is(200);
    receiver.subscribe(&old.api, &net, json!({"triggers": ["run:errored"]})).is(201);
    receiver.next("verification");

    let grant = old.api.get(&format!("team-workspaces?filter[workspace][id]={app}")).json();
    let custom = json!({"access": "custom", "runs": "apply", "state-versions": "read"});
    let repository = json!({"identifier": "acme/net", "oauth-token-id": "ot-1"});
    let extras = json!({"auto-destroy-at": "2040-01-01T00:00:00Z", "vcs-repo": repository, "terraform-version": "nightly"});
    front
        .script()
        .attributes
        .extend([(text(&grant["data"][0]["id"]), custom), (net.clone(), extras)]);
    let named =
        |name: &str, kind: &str| json!([{"id": "x-1", "attributes": {"name": name, "kind": kind}}]);
    front.can("organizations/acme/policy-sets", named("costs", "sentinel"));
    front.can("organizations/acme/tasks", named("scanner", "task"));
    front.can("organizations/acme/ssh-keys", named("deploy-key", ""));
    front.can("organizations/acme/oauth-clients", named("the-forge", ""));
    front.can(&format!("workspaces/{app}/tasks"), json!([]));
    front.can(
        &format!("workspaces/{net}/tasks"),
        json!([{"id": "t", "attributes": {"enforcement-level": "mandatory"}}]),
    );
    project
}

#[test]
fn an_organization_moves_through_faults_and_kills_and_is_never_applied_twice() {
    let (it, receiver) = (Move::new(Site::start), Receiver::start());
    let project = furnish(&it, &receiver);
    let Move { old, front, new } = &it;

    let events = new.api.audit_trail("");
    let preview = it.run("copy --dry-run").succeeds();
    preview.says("create workspace net").says("copy 5 states of net").says("password = null");
    it.run("copy").exits(1).says("there is no terminal");
    assert_eq!(new.api.audit_trail(""), events);

    front.kill_at(it.command("copy --yes"), "/object", 3);
    assert!(history(new, "net").len() < 5);
    let mut report = it.run("copy --yes").succeeds();
    for expected in [
        "CLOUD_KEY = null",
        "the workspace's `auto-destroy-at`\n      net\n",
        "`terraform-version`, which this server refuses",
        "rewrite them in Rego\n      costs\n",
        "mandatory run tasks\n      net\n",
        "deploy-key",
        "the-forge",
        "net (acme/net)",
        "every token",
        "outrider team update --manage-modules",
        "rounded down to `plan`",
        "copy again once they have\n      lee\n",
        "organization:default:project:network:workspace:net:run_phase:*, TFC_AWS_RUN_ROLE_ARN=arn:aws:iam::1:role/net",
        &format!("trust the issuer {}", new.address),
        "outrider organization rename acme",
    ] {
        report = report.says(expected);
    }
    let (app, net) = (id(new, "app"), id(new, "net"));
    for name in ["app", "net"] {
        assert_eq!(history(new, name), history(old, name));
        assert_eq!(variables(new, name), variables(old, name));
        for setting in
            ["auto-apply", "working-directory", "tag-names", "execution-mode", "share-only-outputs"]
        {
            let [here, there] =
                [new, old].map(|site| workspace(site, name)["attributes"][setting].take());
            assert_eq!(here, there, "{setting}");
        }
    }
    assert_eq!(new.api.current_state(&net), Some(state_file("m", 1, &["d"])));
    let list = |route: &str, name| new.api.get(route).is(200).each(name);
    assert_eq!(list(&format!("workspaces/{net}/tag-bindings"), "key"), ["tier"]);
    assert!(list(&format!("workspaces/{net}/vars"), "apply-only").contains(&json!(true)));
    assert_eq!(
        list(&format!("workspaces/{net}/relationships/remote-state-consumers"), "name"),
        ["app"]
    );
    let triggers = format!("workspaces/{app}/run-triggers?filter[run-trigger][type]=inbound");
    assert_eq!(list(&triggers, "sourceable-name"), ["net"]);
    let dana = new.api.token_for("dana", json!({})).1;
    let may = |id: &str, right: &str| {
        dana.get(&format!("workspaces/{id}")).attribute("permissions")[right] == true
    };
    assert!(
        may(&net, "can-queue-apply") && may(&app, "can-queue-run") && !may(&app, "can-queue-apply")
    );

    // The copies cannot apply, and cannot plan without their values.
    let held = "can only plan until its cut-over";
    new.api.announce(&net, stamp(&state_file("m", 9, &[]))).is(409).says(held);
    new.api.locking(&net, "force-unlock").is(409).says(held);
    let plain_run = json!({"data": {"relationships": {"workspace": {"data": {"id": app}}}}});
    new.api.post("runs", plain_run.clone()).is(409).says(held);
    it.run("prove -w app")
        .exits(1)
        .says("CLOUD_KEY (environment) in the set cloud")
        .says("password");
    new.scratch.write("secrets.hcl", SECRETS);
    let filled = it.run("copy --yes --secrets secrets.hcl").succeeds();
    filled
        .says("3 changes were made")
        .says("variable pasword of workspace app")
        .never_says("hunter2")
        .never_says("= null");
    it.run("prove").exits(1).says("app: no changes").says("net: not proven");

    // A change at the source follows, unless the same thing was changed here.
    for line in [
        "variable set -w net size 2",
        "variable set -w net colour blue",
        "variable delete -w net gone",
        "variable set -w app region us-east-1",
    ] {
        ok(old, line);
    }
    for line in [
        "variable set -w net colour green",
        "variable delete -w net --env TFC_AWS_PROVIDER_AUTH",
        "team remove platform dana",
    ] {
        ok(new, line);
    }
    let again = it.run("copy --yes").succeeds().says("2 changes were made");
    again
        .says("variable colour of workspace net")
        .says("deleted here")
        .says("variable gone of workspace net");
    let now = variables(new, "net");
    assert_eq!(
        json!([now["size"], now["colour"], now["gone"], now["TFC_AWS_PROVIDER_AUTH"]]),
        json!(["2", "green", "soon", null])
    );
    it.run("prove -w app").exits(1).says("0 to add, 1 to change");
    project.run(&["apply", "-auto-approve"]).succeeds();
    assert!(front.script().writes.is_empty() && receiver.is_empty());

    // Someone's lock keeps one workspace back, and a kill leaves the other unable to apply anywhere.
    old.api.locking(&id(old, "net"), "lock").is(200);
    front.kill_at(it.command("cut-over --yes -w app"), "/actions/lock", 0);
    let pointer = format!("Moved to Outrider: {}/app/default/app", new.address);
    assert!(old.api.lock_reason(&id(old, "app")).unwrap().starts_with(&pointer));
    new.api.post("runs", plain_run).is(409);
    it.run("cut-over --yes")
        .exits(1)
        .says("cut app over, with the checksum")
        .says("locked at the source (a test)");
    assert!(new.api.lock_reason(&app).is_none() && new.api.lock_reason(&net).is_some());
    assert_eq!(history(new, "app"), history(old, "app"));
    it.run("prove -w app").succeeds();
    old.api.locking(&id(old, "net"), "unlock").is(200);
    let forge = WebSite::plain(axum::Router::new());
    ok(new, &format!("git connect forge --kind plain --url http://127.0.0.1:{}", forge.port));
    it.run("cut-over --yes --git-connection forge").succeeds().says("cut net over");
    assert_eq!(workspace(new, "net")["attributes"]["vcs-repo"]["identifier"], "acme/net");
    assert_eq!(list(&format!("workspaces/{net}/notification-configurations"), "enabled"), [true]);

    // From now on no state of the source's replaces one that was written here.
    let ours = state_file("m", 2, &["ours"]);
    new.api.write_state(&net, &ours, false).is(200);
    old.api.write_state(&id(old, "net"), &state_file("m", 7, &["theirs"]), false).is(200);
    it.run("copy --yes")
        .exits(1)
        .says("0 changes were made")
        .says("a state from after the cut-over");
    let late = format!(
        "workspaces/{net}/copied-states?original=sv-1&created-at=2040-01-01T00:00:00Z&order=1&md5={}",
        text(&stamp(&ours)["md5"])
    );
    Reply::to(new.api.request(reqwest::Method::POST, &late).body(ours.clone())).is(409);
    assert_eq!(new.api.current_state(&net), Some(ours));

    let script = front.script();
    assert!(
        script.writes.iter().all(|write| write.ends_with("/actions/lock")),
        "{:?}",
        script.writes
    );
    assert_eq!(script.offences, [""; 0]);
    assert!(script.faults.iter().all(|count| *count > 0));
}

mod on_postgres {
    #[test]
    fn what_was_here_before_is_not_touched_and_bad_input_is_named() {
        super::what_was_here_before_is_not_touched_and_bad_input_is_named();
    }
}

#[test]
fn what_was_here_before_is_not_touched_and_bad_input_is_named() {
    let it = Move::new(Site::without_agents);
    let Move { old, front, new } = &it;
    for line in ["workspace create app", "workspace create web", "varset create all --global"] {
        ok(old, line);
    }
    let (web, mine) = (id(old, "web"), new.api.workspace("APP"));
    for serial in 1..=3 {
        force_state(old, &web, &state_file("l", serial, &[]));
    }
    it.command("copy --yes")
        .env("TFE_TOKEN", &old.api.token)
        .finish()
        .exits(1)
        .says("the same address or token");
    it.command("copy --yes")
        .env("OUTRIDER_FROM_TOKEN", "wrong")
        .finish()
        .exits(1)
        .says("came from OUTRIDER_FROM_TOKEN");
    it.run("copy --yes --from-organization other").exits(1).says("check --from-organization");
    it.run("copy --yes -w wbe").exits(1).says("no workspace at the source matches `wbe`");
    new.scratch.write("odd.hcl", "workspace \"web\" {\n  password = \"hunter2\"\n}\n");
    it.run("copy --yes --secrets odd.hcl")
        .exits(1)
        .says("`password` has no meaning there")
        .never_says("hunter2");
    it.run("copy --yes").exits(1).says("variable set all\n      APP\n").says("pass --share");

    // One earlier file is lost without a word, and the source owns up to the loss of another.
    let listed = old.api.get(&format!("workspaces/{web}/state-versions")).json();
    let [_, lost, deleted] = [0, 1, 2].map(|index| text(&listed["data"][index]["id"]));
    front.script().attributes.extend([
        (lost.clone(), json!({"hosted-state-download-url": "/api/v2/nothing"})),
        (deleted.clone(), json!({"status": "backing_data_permanently_deleted"})),
    ]);
    let failed = it.run("cut-over --yes --share").exits(1);
    failed
        .says("is here already, and is no copy")
        .says(&format!("--skip-state {lost}"))
        .says(&deleted);
    assert!(front.script().writes.is_empty() && new.api.lock_reason(&mine).is_none());
    it.run(&format!("copy --yes -w web --skip-state {lost}")).succeeds();

    // A file that is restored there later takes its place in the history, and a deleted copy is made anew.
    front.script().attributes.clear();
    it.run("copy --yes -w web").succeeds().says("copy 2 states of web");
    assert_eq!(history(new, "web"), history(old, "web"));
    ok(new, "workspace delete web");
    it.run("copy --yes -w web").succeeds().says("copy 3 states of web");
    it.run("release web --yes").succeeds();
    it.run("copy --yes -w web").exits(1).says("both can apply");
    run(new, "migrate release web --yes").exits(1).says("awaits no cut-over");
}
