//! Merges and pushes on a real Gitea: what is applied, in which order, and how often.

use std::sync::Arc;

use axum::response::Redirect;
use axum::routing::get;
use serde_json::json;

use super::harness::*;
use crate::support::{External, Launch, Scratch, WebSite, eventually, files_in};

fn resource(name: &str, input: &str) -> String {
    format!("resource \"terraform_data\" \"{name}\" {{\n  input = {input}\n}}\n")
}

fn await_problem(site: &Site, problem: &str) {
    let shows = || site.outrider_as(&site.api, "git repositories --json").stdout.contains(problem);
    eventually(problem, || shows().then_some(()));
}

#[test]
fn a_merge_is_applied_with_its_approvals_only_if_its_changes_were_reviewed() {
    let mut site = Site::start(&[]);
    let api = &site.api.clone();
    let variables = "variable \"size\" {}\nvariable \"password\" { sensitive = true }\n";
    let repo = Repo::new(&[("variables.tf", variables)]);
    site.connect_gitea(&[]);
    let app = site.follow(&format!("gitea:{}", repo.name), "app", &["--auto-apply"]);
    let variable = |key, value, sensitive| {
        let attributes =
            json!({"key": key, "value": value, "category": "terraform", "sensitive": sensitive});
        format!(
            "workspaces/{app}/vars/{}",
            api.create(&format!("workspaces/{app}/vars"), attributes).is(201).id()
        )
    };
    let (size, password) =
        (variable("size", "small", false), variable("password", "first-secret", true));
    let team = api.team("ops");
    api.create(&format!("workspaces/{app}/approval-rules"), json!({"teams": ["ops"]})).is(201);
    let [(author, as_author), (reviewer, as_reviewer)] = ["author", "reviewer"].map(|name| {
        let (account, user) = (GitAccount::new(name), api.user(name, json!({"*": "apply"})));
        api.join(&team, name);
        repo.admit(&account, "write");
        site.outrider_as(api, &format!("git link gitea --user {name} --account {}", account.name))
            .succeeds();
        (account, user)
    });
    let reviewed = |branch: &str, code: &str| {
        let head = repo.push(branch, &[(&format!("{branch}.tf"), code)]);
        let number = repo.open(&author, branch);
        repo.await_statuses(&head, &["outrider success", "outrider/app success Planned"]);
        repo.approve(&reviewer, number);
        (head, number)
    };

    let (head, number) = reviewed("first", &resource("a", "1"));
    repo.await_comment(number, "terraform_data.a will be created");
    let merged = repo.merge(number, "squash");
    let run = site.await_run_of(&app, &merged);
    let applied = api.await_status(&run, "applied");
    assert_eq!(applied.attribute("git")["review"]["status"], "same");
    for commit in [&head, &merged] {
        repo.await_statuses(
            commit,
            &["outrider success", "outrider/app success Applied, 1 to add"],
        );
    }
    repo.await_comment(number, "Applied");

    // The approval is of the commit, whose plan then changes with its base.
    let tint = variable("tint", "plain", false);
    let (_, number) = reviewed("moved", &(resource("m", "var.tint") + "variable \"tint\" {}\n"));
    api.update(&tint, json!({"value": "never-reviewed"})).is(200);
    repo.push("main", &[("note.tf", "# The base moves.\n")]);
    repo.await_comment(number, "never-reviewed");
    let run = site.await_run_of(&app, &repo.merge(number, "squash"));
    api.await_status(&run, "confirmed").says("needs 1 approval from the team ops");
    api.log(&run, "apply").says("do not count, since it has also shown another plan");
    as_reviewer.act(&run, "approve").is(202);
    api.await_status(&run, "applied");

    let code = resource("b", "var.size")
        + &resource("c", "var.password")
        + &resource("d", "4")
        + "resource \"terraform_data\" \"more\" { count = var.size == \"large\" ? 1 : 0 }\n"
        + "output \"size\" { value = var.size }\n";
    let (head, number) = reviewed("second", &code);
    api.update(&size, json!({"value": "large"})).is(200);
    api.update(&password, json!({"value": "second-secret"})).is(200);
    let run = site.await_run_of(&app, &repo.merge(number, "merge"));
    repo.await_statuses(
        &head,
        &["outrider pending", "outrider/app pending Differs from the reviewed plan"],
    );
    let differences = [
        "output.size: reviewed \"small\", now \"large\"",
        "terraform_data.b.input: reviewed \"small\", now \"large\"",
        "terraform_data.c: a value that is sensitive, or not shown, differs",
        "terraform_data.more[0]: reviewed no change, now create",
    ];
    let waiting = api.await_status(&run, "planned");
    assert_eq!(waiting.attribute("git")["review"]["differences"], json!(differences));
    let comment = repo.await_comment(number, differences[0]);
    as_author.act(&run, "apply").is(202);
    api.run(&run).says("needs 1 approval from the team ops");
    as_author.act(&run, "approve").is(403);
    as_reviewer.act(&run, "approve").is(202);
    api.await_status(&run, "applied");
    let page =
        Visitor::signed_in(&site.address, &api.token).get(&format!("app/default/app/runs/{run}"));
    for shown in [comment, page.says(differences[2]).text, waiting.text] {
        assert!(!shown.contains("-secret"), "{shown}");
    }

    let test = format!("test -e {}", site.gate("mended").display());
    let (head, number) = reviewed("third", &crate::support::provisioned("e", None, &test));
    assert_eq!(repo.merge(number, "fast-forward-only"), head);
    let is_applicable = |run: &String| api.run(run).attribute("plan-only") == false;
    let failed =
        eventually("it runs", || site.runs_of_commit(&app, &head).into_iter().find(is_applicable));
    api.await_status(&failed, "errored");
    repo.await_statuses(&head, &["outrider failure", "outrider/app failure Errored"]);
    repo.await_comment(number, "local-exec provisioner error");
    site.open_gate("mended");
    let workspace = json!({"workspace": {"data": {"id": app}}});
    let retry = api.post("runs", json!({"data": {"relationships": workspace}})).is(201).id();
    api.await_status(&retry, "confirmed");
    as_author.act(&retry, "approve").is(403);
    as_reviewer.act(&retry, "approve").is(202);
    repo.await_statuses(&head, &["outrider success", "outrider/app success Applied"]);

    let policy = "package no_f\ndeny contains \"f is not wanted\" if input.plan.resource_changes[_].name == \"f\"\n";
    site.scratch.write("rules/no_f.rego", policy);
    let list =
        "policy \"no-f\" {\n  query = \"data.no_f.deny\"\n  enforcement_level = \"mandatory\"\n}\n";
    site.scratch.write("rules/policies.hcl", list);
    site.outrider_as(api, "policy push rules rules --global").succeeds();
    let head = repo.push("fourth", &[("fourth.tf", &resource("f", "6"))]);
    assert!(
        repo.await_comment(repo.open(&author, "fourth"), "f is not wanted").contains("1 failed")
    );
    repo.await_statuses(&head, &["outrider failure", "outrider/app failure A policy has failed"]);

    for engine in ENGINES {
        let project = site.project(engine, "app", "");
        project.run(&["apply", "-auto-approve"]).exits(1).says("VCS connection");
    }
    assert!(!(site.server().output() + &site.stored_bytes()).contains(&OWNER.token));
}

#[test]
fn a_plain_server_is_polled_and_an_older_commit_is_never_applied_after_a_newer() {
    let mut site = Site::without_agents(&[]);
    let api = &site.api.clone();
    let repo = Repo::new(&[("net/main.tf", "#"), ("app/main.tf", "#")]);
    let (url, token) = (GITEA.address(), site.scratch.write("token", &OWNER.token));
    let mut connect =
        site.client(&api.token, &["git", "connect", "plain", "--kind=plain", "--url", &url]);
    connect
        .args(["--username=root1", "--poll-interval=1s", "--token-file"])
        .arg(token)
        .finish()
        .succeeds();
    let [app, net] = ["app", "net"].map(|name| {
        site.follow(
            &format!("plain:{}.git", repo.name),
            name,
            &["--auto-apply", "--working-directory", name],
        )
    });
    site.outrider_as(api, "dependency add app --on net").succeeds();
    let apply = |site: &Site, run: &str| {
        site.pool_agent().claim(run, "plan").finish();
        site.pool_agent().claim(run, "apply").finish();
    };
    let force_push =
        |commit: &str| repo.git(&["push", "-q", "-f", "origin", &format!("{commit}:main")]);

    let first = repo.push("main", &[("net/main.tf", "# 1"), ("app/main.tf", "# 1")]);
    let (below, above) = (site.await_run_of(&app, &first), site.await_run_of(&net, &first));
    repo.check_out("main");
    let between = repo.commit(&[("app/main.tf", "# Between two pushes.")]);
    let second = repo.commit(&[("app/main.tf", "# 2")]);
    repo.git(&["push", "-q", "origin", "main"]);
    let newer = site.await_run_of(&app, &second);
    assert_eq!(api.status(&below), "pending");
    apply(&site, &above);
    apply(&site, &below);
    // A plan of the older commit is saved before the newer is applied, and confirmed after.
    let configuration =
        api.run(&below).json()["data"]["relationships"]["configuration-version"].take();
    let relationships =
        json!({"workspace": {"data": {"id": app}}, "configuration-version": configuration});
    let older =
        json!({"data": {"attributes": {"save-plan": true}, "relationships": relationships}});
    let planning = site.pool_agent().claim(&newer, "plan");
    let saved = api.post("runs", older.clone()).is(201).id();
    site.pool_agent().claim(&saved, "plan").finish();
    planning.finish();
    site.pool_agent().claim(&newer, "apply").finish();
    api.act(&saved, "apply").is(202);
    api.await_status(&saved, "errored").says("which has been applied");
    api.post("runs", older).is(422).says(&format!("{first:.12} is older than {second:.12}"));

    // The branch is set back, which also drops a commit whose run has yet to plan.
    let dropped = site.await_run_of(&app, &repo.push("main", &[("app/main.tf", "# 3")]));
    api.await_status(&dropped, "plan_queued");
    force_push(&first);
    api.await_status(&dropped, "canceled").says("force push");
    let await_refusals = |count: usize| {
        let trail = || api.audit_trail("filter[workspace]=app");
        let refusals = || trail().iter().filter(|it| *it == "(server) commit.refuse").count();
        eventually("it is refused", || (refusals() == count).then_some(()));
    };
    await_refusals(1);
    force_push(&between);
    await_refusals(2);
    assert_eq!(site.runs_of_commit(&app, &first), [saved, below]);
    let next = repo.push("main", &[("README.md", "Any new commit brings the workspace back.")]);
    apply(&site, &site.await_run_of(&app, &next));

    // History is rewritten while the server is down, so its mirror has never had the old commit.
    site.kill();
    repo.git(&["reset", "-q", "--hard", &first]);
    let rewritten = repo.commit(&[("app/main.tf", "# 4")]);
    force_push(&rewritten);
    site.resume();
    let run = site.await_run_of(&app, &rewritten);
    let reason = "A person has to confirm it, since the branch's history was rewritten.";
    assert_eq!(api.run(&run).attribute("git")["review"]["summary"], reason);
    assert_eq!(api.run(&run).attribute("auto-apply"), false);

    site.kill();
    site.server_command().arg("--after-restore").finish().succeeds();
    let since_backup = repo.push("main", &[("app/main.tf", "# 5")]);
    site.resume();
    api.run(&site.await_run_of(&app, &since_backup)).says("the server was restored from a backup");

    site.outrider_as(api, "workspace update net --branch absent").succeeds();
    await_problem(&site, "net follows the branch `absent`, which does not exist");
    site.set("PATH", site.scratch.shared_dir("bin").to_str().unwrap());
    site.restart();
    await_problem(&site, "the server has no `git` on its PATH; install Git 2.38");
    site.scratch.write_script("bin/git", "echo git version 2.34.1");
    await_problem(&site, "git version 2.34.1, which is too old");
}

#[test]
fn each_commit_runs_once_in_each_workspace_whatever_happens_to_webhooks_and_replicas() {
    let external = Arc::new(External::new());
    let [mut first, mut second] = [(); 2].map(|()| {
        let mut site = Site::stopped(Scratch::new(), Some(external.clone()));
        site.set("TFE_OPERATIONAL_MODE", "active-active");
        site.set("TFE_RUN_PIPELINE_DRIVER", "none");
        site.set("OUTRIDER_ADMIN_TOKEN", ADMIN_TOKEN);
        site.resume();
        site
    });
    let repo = Repo::new(&[("main.tf", "#")]);
    let relay = WebhookRelay::to(&[&first.address, &second.address, &first.address]);
    first.connect_gitea(&[&relay.flag()]);
    let follow =
        |index| first.follow(&format!("gitea:{}", repo.name), &format!("w{index:02}"), &[]);
    let all = Vec::from_iter((0..12).map(follow));
    let count = |site: &Site| site.sql("SELECT COUNT(*) FROM runs").parse::<usize>().unwrap();

    let head = repo.push("one", &[("one.tf", "#")]);
    let one = repo.open(&OWNER, "one");
    repo.await_comment(one, "w11");
    assert_eq!(count(&first), all.len());

    // The pull request's plans end, so that its merge has none to cancel.
    for workspace in &all {
        first.api.act(&first.await_run_of(workspace, &head), "cancel").is(202);
    }
    // Both replicas die while the merge's last run waits for the lock of its workspace's row.
    let stalled = all.iter().max().unwrap();
    let mut holder = external.database.client("psql").start();
    holder
        .type_line(&format!("BEGIN; SELECT id FROM workspaces WHERE id = '{stalled}' FOR UPDATE;"));
    holder.wait_for(stalled);
    let merged = repo.merge(one, "merge");
    eventually("all runs but one are queued", || {
        (count(&first) == 2 * all.len() - 1).then_some(())
    });
    first.kill();
    second.kill();
    drop(holder);

    // Meanwhile there are two more merges and a push, whose webhooks are lost.
    relay.deliver_to(&[]);
    let mut commits = vec![merged];
    let numbers = ["two", "three"].map(|branch| {
        repo.push(branch, &[(&format!("{branch}.tf"), "#")]);
        let number = repo.open(&OWNER, branch);
        commits.push(repo.merge(number, "squash"));
        number
    });
    repo.push("main", &[("four.tf", "#")]);
    commits.push(repo.push("main", &[("five.tf", "#")]));
    first.resume();
    second.resume();
    for workspace in &all {
        second.await_run_of(workspace, &commits[3]);
        let runs = second.api.get(&format!("workspaces/{workspace}/runs")).each("commit");
        assert!(runs.iter().rev().eq([&head].into_iter().chain(&commits)), "{runs:?}");
    }
    for number in [one, numbers[0], numbers[1]] {
        repo.await_comment(number, "merged as");
    }
    let unreviewed = second.api.run(&second.await_run_of(stalled, &commits[1]));
    unreviewed.says("was merged without a finished plan of its last commit");

    // With no webhook at all, polling finds a push.
    second.outrider_as(&second.api, "git update gitea --poll-interval 1s").succeeds();
    second.await_run_of(stalled, &repo.push("main", &[("six.tf", "#")]));
    eventually("each has its run", || (count(&second) == 6 * all.len()).then_some(()));
}

#[test]
fn a_fetch_trusts_the_sites_authority_follows_no_redirect_and_ends_in_time() {
    let (served, repo) = (Scratch::new(), Repo::new(&[("main.tf", "#")]));
    let bare = served.path("infra.git").display().to_string();
    repo.git(&["clone", "-q", "--bare", ".", &bare]);
    repo.git(&["-C", &bare, "update-server-info"]);
    let moved = async || Redirect::temporary("/infra.git/info/refs?service=git-upload-pack");
    let web = WebSite::with_tls(
        files_in(served.root())
            .route("/moved.git/info/refs", get(moved))
            .route("/slow.git/info/refs", get(std::future::pending::<()>)),
    );
    let ca = served.write("ca.pem", &web.ca).display().to_string();
    let site = Site::without_agents(&[
        ("TFE_TLS_CA_BUNDLE_FILE", &ca),
        ("OUTRIDER_GIT_FETCH_TIMEOUT", "3s"),
    ]);
    let connect = format!("git connect own --kind plain --url https://127.0.0.1:{}", web.port);
    site.outrider_as(&site.api, &connect).succeeds();
    site.follow("own:infra.git", "app", &[]);
    for (name, problem) in
        [("moved", "returned error: 307"), ("slow", "longer than the limit of 3s")]
    {
        site.outrider_as(&site.api, &format!("workspace create {name} --repo own:{name}.git"));
        await_problem(&site, problem);
    }
}
