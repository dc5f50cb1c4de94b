//! A team's day in Chromium, with the stock CLIs and agents on real Nomad.

use reqwest::Method;
use serde_json::json;

use super::browser::Browser;
use crate::nomad::harness::{AGENTS, Cluster, Options, Site, text};
use crate::server::harness::{Api, document};
use crate::support::eventually;

const PASSWORD: &str = "correct-horse-battery";
const MARKUP: &str = "<img src=x><script>alert(1)</script>";

const BEFORE: &str = r#"
resource "terraform_data" "cluster" { input = { nodes = 3, size = "medium", zone = "b" } }
resource "terraform_data" "certificate" { triggers_replace = 1 }
resource "terraform_data" "old_queue" {}
"#;

/// `rollout` prints lines at a steady pace until it is stopped, for a page to follow.
const AFTER: &str = r#"
resource "terraform_data" "cluster" { input = { nodes = 5, size = "large", zone = "b" } }
resource "terraform_data" "certificate" { triggers_replace = 2 }
resource "terraform_data" "database" {
  input      = sensitive("correct-horse-battery")
  depends_on = [terraform_data.cluster, terraform_data.certificate]
}
resource "terraform_data" "rollout" {
  depends_on = [terraform_data.database]
  provisioner "local-exec" { command = "for n in $(seq 600); do echo moved shard $n; sleep 0.4; done" }
}
resource "terraform_data" "smoke_test" { depends_on = [terraform_data.rollout] }
"#;

const HOSTILE: &str = r#"
resource "terraform_data" "each" {
  for_each = toset(["<img src=x><script>alert(1)</script>"])
  provisioner "local-exec" { command = "echo '</pre>${each.key}'; exit 1" }
}
"#;

fn start_browser_at(link: &str, token: &str) -> Browser {
    let browser = Browser::start();
    browser.open(link);
    browser.see("#token", "").type_in("a-guess\n");
    browser.see("[role=alert]", "unknown or was revoked");
    browser.inspect("sign-in");
    browser.see("#token", "").type_in(&format!(" {token} \n"));
    browser
}

fn review_the_plan(browser: &Browser, cluster: &Cluster) {
    browser.see("#status", "Needs confirmation");
    browser.see("#timeline li:last-child", "Agent exited");
    let newest =
        cluster.allocations(AGENTS).into_iter().max_by_key(|it| it["CreateIndex"].as_u64());
    let allocation = newest.unwrap();
    browser.see("#timeline li", &text(&allocation["ID"]));
    browser.see("#timeline li", &text(&allocation["JobID"]));
    let steps = [
        "Created by admin",
        "Plan queued",
        "Dispatched",
        "Planning",
        "Needs confirmation",
        "Agent exited",
    ];
    assert_eq!(browser.texts("#timeline li > span"), steps);

    let changes = [
        "destroy terraform_data.old_queue",
        "replace terraform_data.certificate",
        "update terraform_data.cluster",
        "create terraform_data.database",
        "create terraform_data.rollout",
        "create terraform_data.smoke_test",
    ];
    assert_eq!(browser.texts(".change summary"), changes);
    browser.click(".change summary", "cluster");
    browser.see(".change[open] pre", "3 -> 5");
    let colour = |selector| browser.read(selector, "css/color");
    assert_ne!(colour("#plan-log .c2"), colour("#plan-log .c1"));
    assert_ne!(colour("#plan-log .c2"), colour("#plan-log pre"));
    let source = browser.source();
    assert!(source.contains("(sensitive value)") && !source.contains(PASSWORD));
    browser.inspect("run");
}

fn discard_a_run_from_the_queue(browser: &Browser, site: &Site, api: &Api, holder: &str) {
    let workspace = json!({"data": {"id": api.workspace("payments-prod")}});
    let request =
        json!({"attributes": {"message": MARKUP}, "relationships": {"workspace": workspace}});
    let waiting = api.post("runs", json!({"data": request})).is(201).id();
    browser.click(".top nav a", "Queue");
    browser
        .see(&format!("#{holder}"), "needs someone with the right to apply, and expires in 23 h");
    browser.see(&format!("#{waiting}"), &format!("The workspace is held by {holder}"));
    browser.inspect("queue");
    browser.click(&format!("#{waiting} .lead a"), "");
    browser.see("h1", MARKUP);
    browser.click("#discard", "");
    browser.see("#status", "Discarded");
    assert_eq!(site.runs()[0]["attributes"]["status"], "discarded");
}

fn confirm_watch_and_cancel(browser: &Browser) {
    browser.see("#notice textarea", "").type_in("Reviewed with the on-call\n");
    browser.click("#apply", "");
    let log = browser.see("#apply-log pre", "moved shard 1");
    // The same element gains lines, so they come without a reload.
    let lines = || log.text().matches("moved shard").count();
    let at_first = lines();
    eventually("the log grows", || (lines() > at_first + 1).then_some(()));
    browser.see("#timeline li", "Confirmed by admin");
    browser.see("#timeline q", "Reviewed with the on-call");
    browser.inspect("applying");
    browser.click("#cancel", "");
    browser.see("#status", "Canceled");
    for (resource, outcome) in
        [("certificate", "Done"), ("rollout", "Unfinished"), ("smoke_test", "Not begun")]
    {
        assert!(browser.see(".change summary", resource).text().ends_with(outcome), "{resource}");
    }
    browser.inspect("canceled");
}

fn find_a_failure_and_drift(browser: &Browser, site: &Site, api: &Api) {
    let edge = site.workspace("tofu", "edge-staging", HOSTILE);
    edge.run("apply -auto-approve").exits(1);
    let settings = document(json!({"description": MARKUP, "tag-names": ["staging", "<i>"]}));
    let path = format!("workspaces/{}", api.workspace("edge-staging"));
    api.request(Method::PATCH, &path).json(&settings).send().unwrap().error_for_status().unwrap();

    browser.click(".trail a", "payments-prod");
    browser.click("#check", "");
    browser.see("#status", "Drifted");
    browser.see(".change summary", "terraform_data.smoke_test");
    browser.click(".trail a", "payments-prod");
    browser.see("#drift", "Drifted");
    browser.inspect("workspace");

    browser.click(".brand", "");
    assert!(browser.see("tr", "edge-staging").text().contains(MARKUP));
    assert!(browser.see("tr", "payments-prod").text().contains("Drifted"));
    browser.inspect("workspaces");
    browser.see("[type=search]", "").type_in("STAG\n");
    browser.see("h1", "Workspaces 1");
    browser.click("tr a", "Errored");
    browser.see("#apply-log", &format!("</pre>{MARKUP}"));
    assert!(browser.see(".change summary", MARKUP).text().ends_with("Unfinished"));
    assert!(browser.all("img, script").is_empty());
    browser.inspect("errored");
}

fn make_and_revoke_a_token(browser: &Browser, api: &Api) {
    browser.click(".top nav a", "Tokens");
    browser.click("#create", "");
    let made = api.with_token(&browser.see("#new-token", "").text());
    made.get("account/details").is(200);
    browser.see("tbody tr:first-child", "in 29 days");
    browser.inspect("tokens");
    browser.click("tbody tr:first-child button", "Revoke");
    browser.see("tbody tr:first-child", "you are signed in with it");
    made.get("account/details").is(401);
}

#[test]
fn a_team_reviews_confirms_watches_and_cancels_runs_in_chromium() {
    let cluster = Cluster::start(Options::default());
    cluster.run_shipped("agent", json!({}));
    let site = Site::deploy(&cluster, json!({}));
    let api = Api::new(&site.address, &site.token);
    let payments = site.workspace("terraform", "payments-prod", BEFORE);
    payments.run("apply -auto-approve").succeeds();
    payments.configure(AFTER);
    let mut cli = payments.start("apply");
    let output = cli.wait_for("Enter a value");
    let link = output.split("This run's page: ").nth(1).unwrap().lines().next().unwrap();
    let own_link = link.replace(&site.address, "https://outrider.internal");
    assert!(output.contains(&own_link), "the CLI's own link has another path:\n{output}");
    cluster.wait_until_no_agent_is_left();

    let browser = start_browser_at(link, &site.token);
    review_the_plan(&browser, &cluster);
    assert_eq!(browser.url(), link);
    discard_a_run_from_the_queue(&browser, &site, &api, link.rsplit('/').next().unwrap());
    browser.open(link);
    confirm_watch_and_cancel(&browser);
    cli.wait().says("approved using the UI or API");
    find_a_failure_and_drift(&browser, &site, &api);
    make_and_revoke_a_token(&browser, &api);
    assert_eq!(browser.violations(), [""; 0]);

    browser.click("#sign-out", "");
    browser.see("h1", "Sign in");
    browser.open(link);
    eventually("the link asks to sign in", || {
        browser.url().contains("sign-in?next=").then_some(())
    });
}
