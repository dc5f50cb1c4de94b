//! Connecting to Gitea, following its repositories, and linking its accounts.

use hmac::{Hmac, KeyInit, Mac};
use reqwest::Method;
use serde_json::{Value, json};
use sha2::Sha256;

use super::harness::*;
use crate::support::{Launch, eventually, http, tools};

const PYTFE: &str = r#"
import os, sys
from pytfe import TFEClient, TFEConfig
from pytfe.models import *

tfe = TFEClient(TFEConfig(address=os.environ["TFE_ADDRESS"], token=os.environ["TFE_TOKEN"]))
url, token, repository = sys.argv[1:]
# Gitea answers as GitHub does to all that connecting asks.
client = tfe.oauth_clients.create("default", OAuthClientCreateOptions(
    service_provider="github_enterprise", http_url=url, api_url=f"{url}/api/v1", oauth_token=token,
    organization_scoped=True))
assert [it.id for it in tfe.oauth_clients.list("default")] == [client.id]
assert tfe.oauth_clients.read(client.id).organization_scoped
[own] = tfe.oauth_tokens.list("default")
assert tfe.oauth_tokens.read(own.id).service_provider_user == "root1"
made = tfe.workspaces.create("default", WorkspaceCreateOptions(
    name="by-api", trigger_patterns=["/modules/**/*.tf"],
    vcs_repo=VCSRepoOptions(identifier=repository, oauth_token_id=own.id, branch="main")))
assert (made.vcs_repo.identifier, made.vcs_repo.branch) == (repository, "main")
assert made.trigger_patterns == ["/modules/**/*.tf"]
assert tfe.workspaces.remove_vcs_connection_by_id(made.id).vcs_repo is None
tfe.oauth_clients.delete(client.id)
"#;

fn hooks(repo: &Repo) -> Vec<Value> {
    repo.call(Method::GET, "hooks", Value::Null).is(200).json().as_array().unwrap().clone()
}

#[test]
fn a_connection_hides_its_token_and_keeps_one_webhook_for_each_repository_in_use() {
    let mut site = Site::without_agents(&[]);
    let (api, url) = (&site.api.clone(), GITEA.address());
    let (repo, other) = (Repo::new(&[("main.tf", "#")]), Repo::new(&[("main.tf", "#")]));
    let mut python = site.scratch.command(tools().join("python/bin/python"));
    python.args(["-c", PYTFE, &url, &OWNER.token, &other.name]);
    python.env("TFE_ADDRESS", &site.address).env("TFE_TOKEN", &api.token).finish().succeeds();

    let run = |line: &str| site.outrider_as(api, line);
    site.scratch.write("wrong", "not-the-token");
    site.scratch.write("token", format!("\u{feff}{}\r\n\r\n", OWNER.token));
    let connect = |flags: &str| run(&format!("git connect work {flags}"));
    connect(&format!("--kind gitea --url {url}")).exits(1).says("--token-file");
    for (flags, cause) in [
        (format!("--kind gitea --url {url} --token-file wrong"), "is wrong, or has expired"),
        (format!("--kind gitlab --url {url} --token-file token"), "/api/v4/user"),
        (
            format!("--kind gitea --url {url}?a --token-file token"),
            "with no user, password or query",
        ),
        (format!("--kind gitea --url {url} --token-file token --poll-interval 0s"), "1s to 24h"),
    ] {
        connect(&flags).exits(1).says(cause).never_says("not-the-token").never_says(&OWNER.token);
    }
    connect(&format!("--kind gitea --url {url}/ --token-file token")).succeeds().says("as root1");
    connect(&format!("--kind gitea --url {url} --token-file token")).exits(1).says("been taken");
    run("git list --json").succeeds().says(&url).never_says(&OWNER.token);

    let name = &repo.name;
    for (flags, cause) in [
        (format!("--repo {name}"), "CONNECTION:OWNER/REPO"),
        ("--repo work:root1/nothing".to_owned(), "it does not exist, or the token may not see it"),
        ("--repo work:root1/../../user".to_owned(), "by its path on the host"),
        (format!("--repo work:{}", name.to_uppercase()), name.as_str()),
        (format!("--repo work:{name} --branch=--upload-pack=x"), "the name of one branch"),
        (format!("--repo work:{name} --trigger-patterns ["), "are globs"),
        (format!("--repo work:{name} --execution-mode local"), "cannot follow a repository"),
        ("--branch main".to_owned(), "name one with --repo"),
    ] {
        run(&format!("workspace create app {flags}")).exits(1).says(cause);
    }
    assert!(hooks(&repo).is_empty());

    // A workspace's admin follows only what an operator has opened.
    let admin = api.user("dana", json!({"*": "admin"}));
    let as_admin = |line: &str| site.outrider_as(&admin, line);
    as_admin(&format!("workspace create app --repo work:{name}")).exits(1).says("only an operator");
    run(&format!("git update work --open-repositories {name},acme/*")).succeeds();
    as_admin(&format!("workspace create app --repo work:{name}")).succeeds();
    let [hook] = &hooks(&repo)[..] else { panic!("{:?}", hooks(&repo)) };
    as_admin(&format!("workspace update app --repo work:{}", other.name)).exits(1).says("operator");
    as_admin("workspace update app --submodules").exits(1).says("only an operator");
    let app = format!("workspaces/{}", api.workspace("app"));
    api.update(&app, json!({"vcs-repo": {"tags-regex": "v.*"}}))
        .is(422)
        .says("vcs-repo.tags-regex");

    let page = Visitor::signed_in(&site.address, &admin.token);
    let form = page.get("app/default/app/settings").says(name).text;
    let revision = &form.split(r#"name="revision" value=""#).nth(1).unwrap()[..64];
    let connection = api.get("organizations/default/oauth-clients").json()["data"][0]["id"].clone();
    let connection = text(&connection);
    let save = |repository: &str| {
        let fields = [
            ("revision", revision),
            ("git", "1"),
            ("connection", &connection),
            ("repository", repository),
            ("patterns", "a/*.json\r\n\r\nb\r\n"),
            ("branch-consent", "on"),
        ];
        page.post("app/default/app/settings", &fields)
    };
    save(&other.name).is(403);
    save(name).is(303);
    assert_eq!(api.get(&app).attribute("trigger-patterns"), json!(["a/*.json", "b"]));
    assert_eq!(api.get(&app).attribute("branches-need-consent"), true);
    as_admin("workspace show app").says(&format!("work:{name}"));

    // Gitea's own events are signed rightly, since nothing else would make the server look so soon.
    let workspace = api.workspace("app");
    site.await_configuration(&workspace);
    site.await_run_of(&workspace, &repo.push("main", &[("main.tf", "##")]));
    let post = |signature: &str, body: Vec<u8>| {
        let request = http().post(text(&hook["config"]["url"])).body(body);
        request.header("x-hub-signature-256", signature).header("x-gitlab-token", "").send()
    };
    let unkeyed = Hmac::<Sha256>::new_from_slice(b"").unwrap().chain_update("{}").finalize();
    let unkeyed = format!("sha256={}", hex::encode(unkeyed.into_bytes()));
    for signature in ["", "sha256=", &unkeyed] {
        assert_eq!(post(signature, "{}".into()).unwrap().status(), 403, "{signature}");
    }
    // The server may hang up while the body is still being sent.
    assert!(post(&unkeyed, vec![b' '; 26 << 20]).map_or(true, |answer| answer.status() == 413));

    // A token that may not manage webhooks leaves the repository to be polled, and says so.
    let bot = GitAccount::new("bot");
    other.admit(&bot, "write");
    site.scratch.write("bot", &bot.token);
    run(&format!("git connect weak --kind gitea --url {url} --token-file bot")).succeeds();
    let create = format!("workspace create polled --repo weak:{}", other.name);
    run(&create).succeeds().says("cannot set up its webhook, and so polls it").says("403");
    run("git update weak --token-file token").succeeds();
    eventually("the new token makes the webhook", || (hooks(&other).len() == 1).then_some(()));

    run(&format!("workspace create second --repo work:{name}")).succeeds();
    run("workspace update app --repo=").succeeds();
    assert_eq!(Vec::from_iter(hooks(&repo).iter().map(|it| &it["id"])), [&hook["id"]]);
    run("git disconnect work").exits(1).says("the workspace second follows");
    run("workspace delete second").succeeds();
    eventually("the webhook is removed", || hooks(&repo).is_empty().then_some(()));
    run("git disconnect work").succeeds();
    assert!(api.audit_trail("").contains(&"admin git-connection.delete".to_owned()));
    assert!(!(site.server().output() + &site.stored_bytes()).contains(&OWNER.token));
}

#[test]
fn a_user_links_only_an_account_whose_token_they_have() {
    let site = Site::without_agents(&[]);
    let (api, account) = (&site.api, GitAccount::new("dana"));
    site.connect_gitea(&[]);
    site.scratch.write("own", &account.token);
    let [dana, eve] = ["dana", "eve"].map(|name| api.user(name, json!({})));
    let limited = api.token_for("dana", json!({"rights": {"*": "read"}})).1;
    let by_name = format!("git link gitea --account {}", account.name);
    site.outrider_as(&eve, &by_name).exits(1).says("only an operator links an account by its name");
    site.outrider_as(&eve, "git link gitea --token-file own --user dana").exits(1).says("403");
    site.outrider_as(&limited, "git link gitea --token-file own").exits(1).says("403");
    site.scratch.write("dana", &dana.token);
    let with_both = "git link gitea --token-file own --outrider-token-file dana";
    site.outrider_as(&eve, with_both).succeeds().says(&account.name).says("the user dana");

    // The link follows the account, and not its name.
    let renamed = format!("{}-renamed", account.name);
    let path = format!("admin/users/{}/rename", account.name);
    OWNER.call(Method::POST, &path, json!({"new_username": renamed})).is(204);
    let to_eve = format!("git link gitea --user eve --account {renamed}");
    site.outrider_as(api, &to_eve).exits(1).says("is linked to the user dana");
    site.outrider_as(api, "git link gitea --account nobody").exits(1).says("has no account nobody");
    site.outrider_as(&eve, "git accounts gitea").succeeds().never_says("dana");
    site.outrider_as(&eve, "git unlink gitea dana").exits(1).says("403");
    site.outrider_as(&dana, "git unlink gitea dana").succeeds();
    site.outrider_as(api, &to_eve).succeeds();
    site.outrider_as(api, "git accounts gitea").says("eve").says(&renamed);
    api.delete("admin/users/eve").is(204);
    site.outrider_as(api, "git accounts gitea").never_says("eve");
    assert!(!site.stored_bytes().contains(&account.token));
}
