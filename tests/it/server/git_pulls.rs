//! Pull requests on a real Gitea: which workspaces plan, what they are given, and who may start them.

use std::collections::BTreeMap;
use std::io::Read;
use std::os::unix::fs::symlink;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Router;
use flate2::read::GzDecoder;
use reqwest::Method;
use serde_json::json;

use super::harness::*;
use crate::support::{WebSite, eventually, http};

fn module(source: &str) -> String {
    format!("module \"used\" {{\n  source = \"{source}\"\n}}\n")
}

/// Plays the agent of a plan, and returns the files that it is given.
fn files_of_plan(site: &Site, run: &str) -> BTreeMap<String, String> {
    let agent = site.pool_agent().claim(run, "plan");
    let archive = http().get(text(&agent.job["configuration_version_url"])).send().unwrap();
    let mut files = BTreeMap::new();
    for entry in tar::Archive::new(GzDecoder::new(archive)).entries().unwrap() {
        let (mut entry, mut content) = (entry.unwrap(), String::new());
        entry.read_to_string(&mut content).unwrap();
        files.insert(entry.path().unwrap().display().to_string(), content);
    }
    assert!(!format!("{files:?}{}", agent.job).contains(&OWNER.token));
    agent.finish();
    files
}

#[test]
fn a_pull_request_plans_the_workspaces_that_use_what_it_changes() {
    let site = Site::without_agents(&[]);
    let app = module("../../modules/service")
        + "# module \"old\" { source = \"../../modules/unused\" }\n"
        + "locals { motd = file(\"${path.module}/../../shared/motd.txt\") }\n";
    let repo = Repo::new(&[
        ("envs/app/main.tf", &app),
        ("envs/app-two/main.tf", "# Its name only begins like the other's."),
        (
            "envs/db/main.tf.json",
            "\u{feff}{\"module\": {\"l\": {\"source\": \"../../modules/label\"}}}\r\n",
        ),
        ("envs/db/moved.tf", "# A rename touches both sides."),
        ("modules/service/main.tofu", &module("../label")),
        ("modules/label/main.tf", &module("../service/../label")),
        ("modules/unused/main.tf", "#"),
        ("shared/motd.txt", "hello"),
        ("shared/providers.tf", "#"),
    ]);
    symlink("../../shared/providers.tf", repo.clone.path("envs/db/providers.tf")).unwrap();
    repo.git(&["add", "envs"]);
    repo.commit(&[]);
    repo.git(&["push", "-q", "origin", "main"]);
    let relay = WebhookRelay::to(&[&site.address, &site.address]);
    site.connect_gitea(&[&relay.flag()]);
    let name = format!("gitea:{}", repo.name);
    let app = site.follow(&name, "app", &["--working-directory=envs/app"]);
    let db = site.follow(
        &name,
        "db",
        &["--working-directory=envs/db", "--trigger-patterns=/sql/**/*.sql"],
    );

    let moved = [("envs/db/moved.tf", ""), ("envs/app/moved.tf", "# A rename touches both sides.")];
    let unused = [
        ("README.md", "#"),
        ("modules/unused/x.tf", "#"),
        ("envs/app-two/x.tf", "#"),
        ("sql/a.txt", "#"),
    ];
    let cases: [(&[_], &[_]); 7] = [
        (&unused, &[]),
        (&[("modules/label/more.tf", "#")], &["app", "db"]),
        (&[("modules/service/templates/a.tftpl", "#")], &["app"]),
        (&[("shared/motd.txt", "goodbye")], &["app"]),
        (&[("shared/providers.tf", "##")], &["db"]),
        (&[("sql/2026/.first.sql", "#")], &["db"]),
        (&moved, &["app", "db"]),
    ];
    let opened = Vec::from_iter(cases.iter().enumerate().map(|(index, (files, _))| {
        let branch = format!("case-{index}");
        (repo.push(&branch, files), repo.open(&OWNER, &branch))
    }));
    let late = relay.caught(&["case-6"], &site.address);
    assert!(Reply::to(late).status < 300);
    for ((_, affected), (head, number)) in cases.iter().zip(&opened) {
        let whole =
            if affected.is_empty() { "success No workspace is affected" } else { "pending" };
        let mut expected = vec![format!("outrider {whole}")];
        expected.extend(affected.iter().map(|name| format!("outrider/{name} pending Plan queued")));
        repo.await_statuses(head, &Vec::from_iter(expected.iter().map(String::as_str)));
        for (name, id) in [("app", &app), ("db", &db)] {
            assert_eq!(site.runs_of_commit(id, head).len(), usize::from(affected.contains(&name)));
        }
        if let Some(name) = affected.last() {
            repo.await_comment(*number, name);
        }
    }
    assert_eq!(repo.comments(opened[0].1), [""; 0]);
    assert_eq!(site.api.lock_reason(&app), None);
}

#[test]
fn the_merge_result_is_planned_again_when_the_head_or_the_base_moves_in_a_way_that_matters() {
    let site = Site::without_agents(&[]);
    let api = &site.api;
    let repo = Repo::new(&[
        ("app/main.tf", "# $Format:%H$"),
        ("app/size.tf", "# 1"),
        ("pictures/large.png", "a picture"),
        (".terraformignore", "pictures/\r\n"),
        (".gitattributes", "* export-subst merge=union\nsize.tf export-ignore\n"),
    ]);
    site.connect_gitea(&[]);
    let app = site.follow(&format!("gitea:{}", repo.name), "app", &["--working-directory=app"]);
    // The branch's own runs stay out of the agents' way.
    api.locking(&app, "lock").is(200);

    let first = repo.push("grow", &[("app/size.tf", "# 2")]);
    let number = repo.open(&OWNER, "grow");
    let older = site.await_run_of(&app, &first);
    let head = repo.push("grow", &[("app/size.tf", "# 3")]);
    api.await_status(&older, "canceled").says("The pull request has a newer commit");
    let run = site.await_run_of(&app, &head);
    let files = files_of_plan(&site, &run);
    let names = [".gitattributes", ".terraformignore", "app/main.tf", "app/size.tf"];
    assert_eq!(Vec::from_iter(files.keys()), names);
    assert_eq!([&files["app/main.tf"], &files["app/size.tf"]], ["# $Format:%H$", "# 3"]);
    repo.await_statuses(&head, &["outrider success", "outrider/app success Planned"]);
    let shown = api.run(&run);
    assert_eq!(shown.attribute("git")["pull-request"]["number"], number);
    assert_eq!(
        [shown.attribute("plan-only"), shown.attribute("created-by-name")],
        [json!(true), json!("@root1")]
    );
    let configuration =
        text(&shown.json()["data"]["relationships"]["configuration-version"]["data"]["id"]);
    let ingress = api.get(&format!("configuration-versions/{configuration}/ingress-attributes"));
    assert_eq!(
        [ingress.attribute("commit-sha"), ingress.attribute("is-pull-request")],
        [json!(head), json!(true)]
    );

    api.get(&format!("runs/{run}?include=configuration_version.ingress_attributes"))
        .says("commit-sha");

    let elsewhere = repo.push("main", &[("README.md", "#")]);
    repo.await_statuses(&elsewhere, &["outrider success No workspace is affected"]);
    repo.push("main", &[("app/other.tf", "# from main")]);
    let again = eventually("it is planned again", || {
        site.runs_of_commit(&app, &head).into_iter().next().filter(|newest| *newest != run)
    });
    let files = files_of_plan(&site, &again);
    assert_eq!([&files["app/other.tf"], &files["app/size.tf"]], ["# from main", "# 3"]);
    assert_eq!(site.runs_of_commit(&app, &head), [again, run]);

    repo.push("main", &[("app/size.tf", "# 4")]);
    repo.await_comment(number, "conflicts with main in `app/size.tf`");
    repo.await_statuses(
        &head,
        &["outrider failure Not planned: it conflicts", "outrider/app failure"],
    );

    let resolved = repo.push("grow", &[("app/size.tf", "# 4"), ("app/new.tf", "#")]);
    let run = site.await_run_of(&app, &resolved);
    let set_state =
        |state| repo.call(Method::PATCH, &format!("pulls/{number}"), json!({"state": state}));
    set_state("closed").is(201);
    api.await_status(&run, "canceled").says("no longer open");
    set_state("open").is(201);
    eventually("it is planned again", || {
        (site.runs_of_commit(&app, &resolved).len() == 2).then_some(())
    });
}

#[test]
fn a_fork_runs_nothing_until_someone_who_may_plan_allows_that_very_commit() {
    let site = Site::without_agents(&[]);
    let api = &site.api;
    let repo = Repo::new(&[("app/main.tf", "#"), ("db/main.tf", "#")]);
    site.connect_gitea(&[]);
    let name = format!("gitea:{}", repo.name);
    let app = site.follow(&name, "app", &["--working-directory=app"]);
    let db = site.follow(&name, "db", &["--working-directory=db", "--branches-need-consent"]);
    let reader = api.user("reader", json!({"*": "read"}));
    let planner = api.user("planner", json!({"app": "plan"}));

    let stranger = GitAccount::new("stranger");
    let fork = repo.fork(&stranger);
    let first = fork.push("idea", &[("app/a.tf", "#"), ("db/a.tf", "#")]);
    let number = repo.open(&stranger, &format!("{}:idea", stranger.name));
    repo.await_comment(number, &format!("outrider git allow `{first}`"));
    let waits = |name| format!("outrider/{name} pending Waits for consent");
    repo.await_statuses(&first, &["outrider pending", &waits("app"), &waits("db")]);
    assert_eq!([api.runs(&app), api.runs(&db)], [[""; 0]; 2]);

    let allow = |api: &Api, commit: &str| site.outrider_as(api, &format!("git allow {commit}"));
    allow(&reader, &first).exits(1).says("needs the right `plan`");
    allow(&planner, &first[..12]).exits(1).says("whole hash");
    allow(&planner, &first).succeeds().says(" in app.");
    let run = site.await_run_of(&app, &first);
    assert!(api.audit_trail("filter[workspace]=app").contains(&"planner commit.allow".to_owned()));

    let second = fork.push("idea", &[("app/a.tf", "# Something else.")]);
    api.await_status(&run, "canceled");
    repo.await_statuses(&second, &["outrider pending", &waits("app"), &waits("db")]);
    allow(api, &first).exits(1).says("newer commit");
    assert_eq!((api.runs(&app), api.runs(&db).len()), (vec![run], 0));
    assert_eq!(planner.get(&format!("git-commits/{second}/plans")).each("workspace-name"), ["app"]);

    let page = format!("app/git/commits/{second}");
    let visitor = Visitor::signed_in(&site.address, &reader.token);
    visitor.get(&page).is(200).says("Only someone with the right to plan");
    visitor.post(&page, &[]).is(403);
    let visitor = Visitor::signed_in(&site.address, &api.token);
    visitor.get(&page).says("Plan this commit").says(&stranger.name);
    visitor.post(&page, &[]).is(303);
    let run = site.await_run_of(&db, &second);
    api.act(&run, "cancel").is(202);
    visitor
        .get(&format!("app/default/db/runs/{run}"))
        .says(&second)
        .says(&format!("pulls/{number}"));

    let head = repo.push("own", &[("app/b.tf", "#"), ("db/b.tf", "#")]);
    repo.open(&OWNER, "own");
    repo.await_statuses(
        &head,
        &["outrider pending", "outrider/app pending Plan queued", &waits("db")],
    );
}

#[test]
fn submodules_come_from_the_connection_and_lead_neither_to_a_file_nor_to_a_private_host() {
    let site = Site::without_agents(&[("OUTRIDER_GIT_FETCH_MIB", "1")]);
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    let count = async move || counted.fetch_add(1, Ordering::SeqCst).to_string();
    let other = WebSite::plain(Router::new().fallback(count));
    // Pushes a commit of `branch` that has `commit` of the repository at `url` under `vendor`.
    let pin = |repo: &Repo, branch: &str, url: &str, commit: &str| {
        repo.check_out(branch);
        repo.git(&["update-index", "--add", "--cacheinfo", &format!("160000,{commit},vendor")]);
        let declared = format!("[submodule \"v\"]\r\n\tpath = vendor\r\n\turl = {url}\r\n");
        let head = repo.commit(&[(".gitmodules", &declared)]);
        repo.git(&["push", "-q", "origin", branch]);
        head
    };
    let (inner, library) =
        (Repo::new(&[("inner.tf", "# inner")]), Repo::new(&[("net/main.tf", "# 1")]));
    let host = url::Url::parse(&GITEA.address()).unwrap().host_str().unwrap().to_owned();
    let over_ssh = format!("git@{host}:{}.git", inner.name);
    let pinned = pin(&library, "main", &over_ssh, &inner.git(&["rev-parse", "HEAD"]));
    let repo = Repo::new(&[("app/main.tf", &module("../vendor/net"))]);
    site.connect_gitea(&[]);
    let app = site.follow(
        &format!("gitea:{}", repo.name),
        "app",
        &["--working-directory=app", "--submodules"],
    );

    let head = pin(&repo, "vendor", &format!("../../{}.git", library.name), &pinned);
    let number = repo.open(&OWNER, "vendor");
    let files = files_of_plan(&site, &site.await_run_of(&app, &head));
    assert_eq!(
        [&files["vendor/net/main.tf"], &files["vendor/vendor/inner.tf"]],
        ["# 1", "# inner"]
    );

    let local = library.commit(&[("unpushed.tf", "#")]);
    let folder = library.clone.root().display().to_string();
    for (url, reason) in [
        (format!("file://{folder}"), "its URL must be relative"),
        (format!("http://127.0.0.1:{}/a.git", other.port), "so it needs HTTPS"),
        (folder, "its URL must be relative"),
        (format!("https://127.0.0.1:{}/a.git", other.port), "has a private address"),
        (format!("../../{}.git", library.name), "does not have"),
    ] {
        let head = pin(&repo, "vendor", &url, &local);
        repo.await_statuses(&head, &["outrider failure", "outrider/app failure Not planned"]);
        repo.await_comment(number, reason);
    }
    assert_eq!(calls.load(Ordering::SeqCst), 0);

    // A commit that failed is planned again when asked.
    library.git(&["push", "-q", "origin", "main"]);
    let head = repo.git(&["rev-parse", "HEAD"]);
    site.outrider_as(&site.api, &format!("git allow {head}")).succeeds();
    assert!(
        files_of_plan(&site, &site.await_run_of(&app, &head)).contains_key("vendor/unpushed.tf")
    );

    let noise =
        hex::encode(Vec::from_iter(std::iter::repeat_with(rand::random::<u8>).take(3 << 20)));
    repo.push("large", &[("app/noise", &noise)]);
    repo.await_comment(repo.open(&OWNER, "large"), "larger than the limit of 1 MiB");
    let head = repo.push("small", &[("app/small.tf", "#")]);
    repo.open(&OWNER, "small");
    site.await_run_of(&app, &head);
}
