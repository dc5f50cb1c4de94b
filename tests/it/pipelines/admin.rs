//! The administration commands.

use serde_json::{Value, json};

use super::Outrider;
use crate::server::harness::{Agent, Site, state_file, text};
use crate::support::{Launch, Scratch, WebSite};

fn column(items: &Value, name: &str) -> Vec<String> {
    items.as_array().unwrap().iter().map(|item| text(&item[name])).collect()
}

#[test]
fn a_token_follows_no_chain_of_redirects_to_another_server() {
    use axum::response::Redirect;
    let seen = std::sync::Arc::new(parking_lot::Mutex::new(Vec::new()));
    let noted = seen.clone();
    let other = WebSite::plain(axum::Router::new().fallback(
        async move |headers: axum::http::HeaderMap| {
            noted.lock().push(headers.contains_key("authorization"));
            Redirect::temporary("/again")
        },
    ));
    let away = format!("http://127.0.0.1:{}/", other.port);
    let server =
        WebSite::plain(axum::Router::new().fallback(async move || Redirect::temporary(&away)));
    let scratch = Scratch::new();
    let mut command = scratch.outrider();
    command.args(["user", "list"]).env("TFE_TOKEN", "the-token");
    command.env("TFE_ADDRESS", format!("http://127.0.0.1:{}", server.port));
    command.finish().exits(1).says("would give the token");
    let seen = seen.lock();
    assert!(!seen.is_empty() && !seen.contains(&true), "{seen:?}");
}

#[test]
fn workspaces_and_their_state() {
    let site = Site::without_agents(&[]);
    site.ok("workspace create app --engine tofu --engine-version 1.9.0 --working-directory envs/prod --timeout 30m --auto-apply --tags prod,网络")
        .says("Created the workspace app.");
    site.ok("workspace create reader");
    site.run("workspace create app").exits(1).says("has already been taken");
    site.run("workspace create odd --timeout soon").exits(1).says("timeout");
    site.run("workspace show a/../app").exits(1).says("outrider workspace list");
    let table = site.ok("workspace list --tags 网络").stdout;
    let rows: Vec<Vec<_>> = table.lines().map(|row| row.split_whitespace().collect()).collect();
    assert_eq!(rows[0][..3], ["NAME", "ENGINE", "VERSION"]);
    assert_eq!(rows[1..], [["app", "tofu", "1.9.0", "envs/prod", "yes", "prod,", "网络", "-"]]);

    let key = rcgen::KeyPair::generate().unwrap().serialize_pem();
    site.pipe(&key, "ssh-key create modules").succeeds();
    site.ok("ssh-key list --json").says("modules").never_says("PRIVATE KEY");
    site.ok("workspace update app --auto-apply=false --timeout= --ssh-key modules --share-state-with reader --drift 12h");
    let shown = site.json("workspace show app");
    let expected = json!({
        "engine": "tofu", "auto-apply": false, "timeout": null, "ssh-key": "modules",
        "shares-state-with": ["reader"], "assessments-enabled": true, "assessment-interval": "12h",
    });
    expected.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(&shown[key], value));
    site.ok("workspace update app --ssh-key=");
    site.ok("ssh-key delete modules");

    site.ok("workspace lock app --reason \u{1b}[2Jmoving\nforged");
    site.ok("workspace list").says(r"moving\nforged").never_says("\u{1b}");
    let states = [state_file("l", 1, &["first"]), state_file("l", 2, &["first", "second"])];
    states
        .iter()
        .for_each(|state| _ = site.api.write_state(&text(&shown["id"]), state, false).is(200));
    site.ok("workspace unlock app");
    assert_eq!(site.ok("state pull -w app").stdout, states[1]);
    assert_eq!(site.ok("state pull -w app 1").stdout, states[0]);
    site.run("state rollback -w app 7").exits(1).says("no version has the serial 7");
    site.ok("state rollback -w app 1").says("now serial 3, a copy of serial 1");
    site.ok("state pull -w app").says("first").never_says("second");
    assert_eq!(site.json("state history -w app").as_array().unwrap().len(), 3);
    site.ok("state history -w app --json").never_says("/signed/");
    let version = text(&site.json("state history -w app")[0]["id"]);
    site.ok(&format!("state pull -w app {version}")).says("first");
    site.run(&format!("state pull -w reader {version}")).exits(1).says("another workspace's");
    assert_eq!(site.json("workspace show app")["locked"], false);

    site.run("workspace update app --own-backend").exits(1).says("has state here");
    site.run("workspace delete app").exits(1).says("--force");
    site.ok("workspace delete app --force");
    // The list is longer than one page of the API.
    (0..100).for_each(|number| _ = site.api.workspace(&format!("w{number}")));
    assert_eq!(site.json("workspace list").as_array().unwrap().len(), 101);
}

#[test]
fn variables_and_their_sets() {
    let site = Site::without_agents(&[]);
    site.ok("workspace create app");
    site.ok("variable set -w app region 東京␣1");
    site.ok("variable set -w app zones [1,2] --hcl");
    site.pipe(
        "\u{feff}hunter2-secret\r\n",
        "variable set -w app --env KEY --sensitive --apply-only",
    )
    .succeeds();
    site.pipe("", "variable set -w app --env KEY").exits(1).says("nothing was changed");
    site.run("variable set -w app a=b").exits(1).says("two arguments");
    site.pipe("hunter3-secret\n", "variable set -w app --env KEY").says("Updated the env variable");
    site.ok("varset create shared␣one");
    site.set_all(
        "--varset shared␣one",
        &[("region", "elsewhere"), ("owner", "\u{feff}platform\r\n")],
    );
    site.ok("varset attach shared␣one app");
    assert_eq!(site.json("varset show shared␣one")["workspaces"], json!(["app"]));

    let effective = || {
        let all = site.json("variable list -w app --all");
        let pairs = all.as_array().unwrap().iter().map(|v| (text(&v["key"]), v["value"].clone()));
        Value::from_iter(pairs)
    };
    let expected = json!({"region": "東京 1", "zones": "[1,2]", "KEY": null, "owner": "platform"});
    assert_eq!(effective(), expected);
    site.ok("varset update shared␣one --priority");
    assert_eq!(effective()["region"], "elsewhere");
    let table = site.ok("variable list -w app").never_says("hunter").stdout;
    let row = table.lines().find(|row| row.starts_with("KEY  ") && row.contains("env")).unwrap();
    assert_eq!(
        Vec::from_iter(row.split_whitespace()),
        ["KEY", "env", "-", "yes", "no", "yes", "-", "-"]
    );

    site.ok("varset detach shared␣one app");
    site.run("variable delete -w app KEY").exits(1).says("--env");
    site.ok("variable delete -w app --env KEY");
    assert_eq!(effective(), json!({"region": "東京 1", "zones": "[1,2]"}));
    site.ok("varset delete shared␣one");
    site.ok("audit --json").says("\"KEY\"").never_says("hunter");
}

#[test]
fn users_tokens_and_the_audit_trail() {
    let site = Site::without_agents(&[]);
    let token = site.user_with("deployer", "dev-*=admin");
    site.run_as(&token, "workspace create dev-a").succeeds();
    site.run_as(&token, "workspace create prod").exits(1).says("needs the right `admin`");
    site.ok("user grant deployer prod=plan test=read");
    site.ok("user revoke deployer test");
    site.run_as(&token, "user show").succeeds().says("dev-*=admin, prod=plan").never_says("test");
    site.run("user grant deployer prod=write").exits(2).says("read, plan, apply or admin");

    let narrow = site.json("token create --user deployer --right dev-a=read --expires 30d");
    site.run_as(&text(&narrow["token"]), "workspace lock dev-a").exits(1).says("`apply`");
    site.ok("token list --user deployer").says("dev-a=read").never_says(&token);
    site.run(&format!("token revoke {token}")).exits(1).never_says(&token);
    site.ok(&format!("token revoke {}", text(&narrow["id"])));
    site.run_as(&text(&narrow["token"]), "user show").exits(1).says("came from TFE_TOKEN");
    site.ok("user suspend deployer");
    site.run_as(&token, "user show").exits(1).says("suspended");
    site.ok("user unsuspend deployer");
    site.ok("user update deployer --operator");
    site.run_as(&token, "user list").succeeds().says("deployer");

    let events = site.json("audit --user deployer --since 1h");
    assert_eq!(events[0]["resource"]["workspace"], "dev-a", "{events}");
    assert_eq!(site.ok("audit --limit 2").stdout.lines().count(), 3);
    site.ok("user delete deployer");
    assert!(!column(&site.json("user list"), "username").contains(&"deployer".to_owned()));
}

#[test]
fn pools_and_their_tokens() {
    let site = Site::without_agents(&[]);
    site.ok("pool create edge --max-agents 3");
    site.ok("workspace create app --pool edge");
    assert_eq!(site.json("workspace show app")["pool"], "edge");
    site.run("workspace update app --pool none").exits(1).says("outrider pool list");
    site.ok("pool update edge --max-agents 5");
    assert_eq!(site.json("pool show edge")["max-agents"], 5);
    site.ok("pool list").says("edge");

    let token = site.json("pool token create edge --description rack␣1");
    let agent = || Agent::new(&site.address, &text(&token["token"]));
    agent().register().is(200);
    assert_eq!(column(&site.json("pool token list edge"), "description"), ["rack 1"]);
    site.ok(&format!("pool token revoke {}", text(&token["id"])));
    agent().register().is(401);
    site.run("pool delete edge").exits(1);
    site.ok("workspace update app --pool=");
    site.ok("pool delete edge");
}

#[test]
fn the_server_and_token_are_found_where_the_stock_clis_find_them() {
    let site = Site::without_agents(&[]);
    let bare = |flags: &[&str]| {
        let mut command = site.scratch.outrider();
        command.args(["user", "show"]).args(flags);
        command
    };
    bare(&[]).finish().exits(2).says("set TFE_ADDRESS");
    bare(&["--address", &site.address]).finish().exits(2).says("there is no token");
    bare(&[]).env("OUTRIDER_DATA_DIR", site.data_dir()).finish().succeeds();
    let config = site.scratch.path("user.tfrc");
    bare(&[]).env("TF_CLI_CONFIG_FILE", &config).finish().succeeds();

    let other = Site::without_agents(&[]);
    let elsewhere =
        bare(&["--address", &other.address]).env("TF_CLI_CONFIG_FILE", &config).finish();
    elsewhere.exits(2).says("there is no token");
    site.scratch.write("token file", format!("\u{feff}{}\r\n", other.api.token));
    let flags = ["--token-file", "token file", "--address", &other.address];
    bare(&flags).env("TFE_ADDRESS", &site.address).env("TFE_TOKEN", "stale").finish().succeeds();
}
