//! Modules that are published from the tags of a repository at Gitea.

use serde_json::{Value, json};

use super::harness::*;
use super::registry::{ALL, NET, files_of};
use crate::support::eventually;

#[track_caller]
fn await_versions(api: &Api, module: &str, expected: &[&str]) -> Reply {
    eventually(&format!("the versions are {expected:?}"), || {
        let reply = api.get(&format!("{module}/versions?page[size]=100")).is(200);
        let line =
            |(version, status): (Value, Value)| format!("{} {}", text(&version), text(&status));
        let found =
            Vec::from_iter(reply.each("version").into_iter().zip(reply.each("status")).map(line));
        (found == expected).then_some(reply)
    })
}

#[test]
fn each_tag_becomes_a_version_once() {
    let site = Site::without_agents(&[]);
    let api = &site.api;
    let repo = Repo::new(&[("main.tf", "# 1"), ("parts/db/main.tf", "# db")]);
    let tag = |arguments: &[&str]| {
        repo.git(&[&["tag", "-f"], arguments].concat());
        repo.git(&["push", "-q", "-f", "--tags", "origin"]);
    };
    tag(&["-a", "-m", "The first", "v1.0.0"]);
    tag(&["nightly"]);
    site.connect_gitea(&["--webhook-address", &site.address]);

    let team = api.team("authors");
    site.outrider_as(api, "team update authors --manage-modules").succeeds();
    let connect = format!("module connect net/aws gitea:{}", repo.name);
    site.outrider_as(&api.team_token(&team), &connect).exits(1).says("operator");
    site.outrider_as(api, &connect).succeeds();
    await_versions(api, NET, &["1.0.0 ok"]);

    repo.commit(&[("main.tf", ""), ("parts/db/main.tf", ""), ("README.md", "nothing")]);
    tag(&["v1.0.0"]);
    tag(&["db-1.0.0"]);
    tag(&["1.1.0"]);
    await_versions(api, NET, &["1.1.0 reg_ingress_failed", "1.0.0 ok"]).says("no .tf file");
    assert_eq!(files_of(&site, "1.0.0"), ["main.tf: # 1", "parts/db/main.tf: # db"]);
    api.delete(&format!("{NET}/1.0.0")).is(204);
    let commit = repo.commit(&[("main.tf", "# 2"), ("parts/db/main.tf", "# db 2")]);
    tag(&["db-2.0.0"]);
    tag(&["1.1.0"]);
    assert_eq!(await_versions(api, NET, &["1.1.0 ok"]).each("commit-sha"), [commit]);

    let mut source = api.get(NET).attribute("vcs-repo");
    source["branch"] = json!("main");
    let of_branch = json!({"name": "db", "provider": "aws", "vcs-repo": source});
    api.create(&format!("{ALL}/vcs"), of_branch).is(422).says("branch");
    (source["branch"], source["source-directory"]) = (json!(""), json!("/parts/db/"));
    source["tag-prefix"] = json!("db-");
    api.create("registry-modules", json!({"vcs-repo": source}))
        .is(422)
        .says("terraform-PROVIDER-NAME");
    let db = json!({"name": "db", "provider": "aws", "vcs-repo": source});
    assert_eq!(
        api.create(&format!("{ALL}/vcs"), db).is(201).attribute("publishing-mechanism"),
        "git_tag"
    );
    let db = format!("{ALL}/private/default/db/aws");
    await_versions(api, &db, &["2.0.0 ok", "1.0.0 reg_ingress_failed"]).says("has no directory");

    site.outrider_as(api, "git disconnect gitea").exits(1).says("a module");
    api.delete(&db).is(204);
    site.outrider_as(api, "module disconnect net/aws").succeeds();
    site.outrider_as(api, "git disconnect gitea").succeeds();
    await_versions(api, NET, &["1.1.0 ok"]);
}
