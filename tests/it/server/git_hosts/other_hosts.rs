//! Pull requests on the stand-ins for GitHub and GitLab.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::KeyPair as _;
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde_json::json;

use super::harness::*;
use super::plan_next;
use super::stand_in::{APP_ID, Dialect, Pull, StandIn, TOKEN};
use crate::support::{Launch, eventually, repository, tools};

fn connect(site: &Site, host: &StandIn, flags: &str) {
    site.scratch.write("token", TOKEN);
    site.outrider_as(&site.api, &format!("git connect host --url {} {flags}", host.url()))
        .succeeds();
}

/// Waits until the newest status of this name has `state`.
fn await_status(host: &StandIn, commit: &str, name: &str, state: &str) {
    eventually(&format!("{name} is {state}"), || {
        let records = host.records();
        let of_name = records
            .statuses_of(commit)
            .filter(|(_, it)| it["context"] == name || it["name"] == name);
        of_name.last().filter(|(_, status)| status["state"] == state).map(drop)
    });
}

/// Waits until the one comment on the pull request has `part`, and returns it.
fn await_comment(host: &StandIn, number: u64, part: &str) -> String {
    eventually(part, || match Vec::from_iter(host.records().comments_on(number))[..] {
        [(_, text)] => text.contains(part).then(|| text.to_owned()),
        ref all => {
            assert!(all.is_empty(), "{all:?}");
            None
        }
    })
}

fn round_trip(site: &Site, host: &StandIn) {
    let api = &site.api;
    let app = site.follow("host:acme/infra", "app", &["--auto-apply"]);
    let team = api.team("ops");
    api.create(&format!("workspaces/{app}/approval-rules"), json!({"teams": ["ops"]})).is(201);
    for (name, id) in [("early", 3), ("late", 4)] {
        api.user(name, json!({"*": "apply"}));
        api.join(&team, name);
        site.outrider_as(api, &format!("git link host --user {name} --account user-{id}"))
            .succeeds();
    }
    host.push(1, false, &[("README.md", "#")]);
    host.approve(1, 3);
    let head = host.push(1, false, &[("main.tf", "resource \"terraform_data\" \"a\" {}\n")]);
    assert_eq!((host.send_event(Some("wrong")), host.send_event(None)), (403, 204));
    await_comment(host, 1, "terraform_data.a will be created");
    for name in ["outrider", "outrider/app"] {
        await_status(host, &head, name, "success");
    }
    host.approve(1, 4);
    let merged = host.merge(1);
    host.send_event(None);
    let run = site.await_run_of(&app, &merged);
    // The approval of an earlier commit does not count.
    let approvals = api.await_status(&run, "applied").attribute("approvals");
    assert_eq!(approvals[0]["approved-by"], json!(["late"]));
    await_comment(host, 1, "Applied");
    await_status(host, &merged, "outrider", "success");
    site.outrider_as(api, "git repositories --json").says(r#""problems": []"#);
    site.outrider_as(api, "workspace update app --repo=").succeeds();
    eventually("the webhook is removed", || host.records().hooks.is_empty().then_some(()));
}

fn check_against_githubs_schemas(site: &Site, host: &StandIn) {
    let records = host.records();
    let answered = Vec::from_iter(records.calls.iter().filter(|call| call.status < 300));
    let calls = site.scratch.write("calls.json", json!(answered).to_string());
    let mut python = site.scratch.command(tools().join("python/bin/python"));
    python.arg(repository().join("tests/it/server/git_hosts/github_schemas.py")).arg(calls);
    python.finish().succeeds().says("POST /repos/acme/infra/statuses/");
}

#[test]
fn a_pull_request_is_planned_and_applied_through_a_github_app() {
    let (site, host) = (Site::start(&[]), StandIn::start(Dialect::GitHub, &[("main.tf", "")]));
    let key = KeyPair::generate(KeySize::Rsa2048).unwrap();
    host.records().app_key = key.public_key().as_ref().to_vec();
    let der = BASE64_STANDARD.encode(key.as_der().unwrap().as_ref());
    site.scratch.write(
        "key",
        format!("-----BEGIN PRIVATE KEY-----\r\n{der}\r\n-----END PRIVATE KEY-----\r\n"),
    );
    connect(&site, &host, &format!("--kind github --app-id {APP_ID} --app-key-file key"));
    round_trip(&site, &host);
    let tokens =
        host.records().calls.iter().filter(|it| it.path.ends_with("/access_tokens")).count();
    assert_eq!(tokens, 1);
    check_against_githubs_schemas(&site, &host);
}

#[test]
fn a_merge_request_is_planned_and_applied_through_gitlab() {
    let (site, host) = (Site::start(&[]), StandIn::start(Dialect::GitLab, &[("main.tf", "")]));
    connect(&site, &host, "--kind gitlab --token-file token");
    round_trip(&site, &host);
}

/// Returns the comment on a pull request whose two long plans and one short one have ended.
fn within_limits(site: &Site, host: &StandIn, refusal: u16) -> String {
    let workspaces =
        ["long", "longer", "short"].map(|name| site.follow("host:acme/infra", name, &[]));
    let base = host.git("rev-parse main");
    for number in 1..=100 {
        let pull = Pull { heads: vec![(base.clone(), Timestamp::now())], ..Pull::onto("other") };
        host.records().pulls.insert(number, pull);
    }
    let count = |status| host.records().calls.iter().filter(|call| call.status == status).count();
    eventually("a request is conditional", || {
        host.send_event(None);
        (count(304) > 0).then_some(())
    });

    // The first page is full and stays as it is, so the new pull request is alone on the second.
    let head = host.push(101, true, &[("main.tf", "##")]);
    let until = Timestamp::now().as_second() + 5;
    host.records().limited_until = Some(until);
    eventually("the rate limit ends", || {
        host.send_event(None);
        (Timestamp::now().as_second() >= until).then_some(())
    });
    // A look and a message may each have been under way.
    assert!((1..=2).contains(&count(refusal)), "{} calls were refused", count(refusal));
    await_comment(host, 101, "Allow this commit");
    await_status(host, &head, "outrider/short", "pending");

    site.outrider_as(&site.api, &format!("git allow {head}")).succeeds();
    let runs = workspaces.map(|workspace| site.await_run_of(&workspace, &head));
    let long = format!("  + value = \"{}\"\n", "é".repeat(400)).repeat(100);
    for _ in &runs {
        plan_next(site, |run| if run == runs[2] { "  + short = true" } else { &long });
    }
    await_status(host, &head, "outrider", "success");
    await_comment(host, 101, "short = true")
}

#[test]
fn pages_rate_limits_and_sizes_are_obeyed() {
    let site = Site::without_agents(&[]);
    let host = StandIn::start(Dialect::GitHub, &[("main.tf", "#")]);
    connect(&site, &host, "--kind github --token-file token");
    let comment = within_limits(&site, &host, 403);
    assert!((60_000..=65_536).contains(&comment.len()), "{}", comment.len());
    assert_eq!(comment.matches("The run has the rest.").count(), 2);
    assert_eq!(comment.matches("```\n\n").count(), comment.matches("```diff").count());
    check_against_githubs_schemas(&site, &host);

    let site = Site::without_agents(&[]);
    let host = StandIn::start(Dialect::GitLab, &[("main.tf", "#")]);
    connect(&site, &host, "--kind gitlab --token-file token");
    assert!(within_limits(&site, &host, 429).len() > 65_536);
    site.outrider_as(&site.api, "git repositories --json").says(r#""problems": []"#);
}
