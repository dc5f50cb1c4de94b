//! Outrider's own server goes away during an apply, for a while or for too long.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::{self, StatusCode};
use axum::response::IntoResponse;

use crate::server::harness::{Project, Site};
use crate::support::{Scratch, WebSite, eventually};

/// Lets an apply finish while the server is down. Returns its run.
fn apply_into_an_outage(site: &mut Site) -> (Project, String) {
    let config = format!(
        "resource \"terraform_data\" \"first\" {{}}\n{}",
        site.gated_resource("second", "terraform_data.first")
    );
    let project = site.project("terraform", "app", &config);
    let mut cli = project.start(&["apply", "-auto-approve"]);
    cli.wait_for("at gate second");
    let run = site.api.runs(&site.api.workspace("app")).remove(0);
    site.kill();
    site.open_gate("second");
    (project, run)
}

/// `OUTRIDER_TEST_OUTAGE=10m` makes it the outage that the default settings promise to ride out.
#[test]
fn an_outage_longer_than_the_lease_costs_nothing() {
    let outage = std::env::var("OUTRIDER_TEST_OUTAGE")
        .map_or(Duration::from_secs(12), |text| humantime::parse_duration(&text).unwrap());
    let mut site = Site::start(&[("OUTRIDER_LEASE", "8s")]);
    let (project, run) = apply_into_an_outage(&mut site);

    // The length of the outage is what is tested.
    std::thread::sleep(outage);
    site.resume();

    site.api.await_status(&run, "applied");
    assert_eq!(project.resources(), ["terraform_data.first", "terraform_data.second"]);
    let log = site.api.log(&run, "apply").text;
    assert_eq!(
        ["Creation complete", "Apply complete"].map(|line| log.matches(line).count()),
        [2, 1],
        "{log}"
    );
}

#[test]
fn after_too_long_an_outage_the_agents_last_words_restore_the_state() {
    let elsewhere = Scratch::new();
    let rescue = elsewhere.path("the node's rescue");
    let rescue = ("OUTRIDER_RESCUE_DIR", rescue.to_str().unwrap());
    let mut site = Site::start(&[("OUTRIDER_RETRY_FOR", "1s"), rescue]);
    let (project, run) = apply_into_an_outage(&mut site);
    eventually("the agent gives up", || site.agent_pids().is_empty().then_some(()));
    let records = site.data_dir().join("processes").read_dir().unwrap();
    let said: String =
        records.flat_map(|record| std::fs::read_to_string(record.unwrap().path())).collect();

    site.resume();
    site.api.await_status(&run, "errored");
    let advice = said.lines().rfind(|line| line.contains("outrider recover app")).expect(&said);
    let push = advice.split('`').find(|quoted| quoted.starts_with("outrider state push -w app "));
    let file = shlex::split(push.expect(advice)).unwrap().pop().unwrap();
    project.run(&["state", "push", "-lock=false", &file]).succeeds();
    project.run(&["force-unlock", "-force", "default/app"]).succeeds();

    project.run(&["apply", "-auto-approve"]).succeeds().says("No changes");
}

/// Answers every other try of each call as Traefik or Fabio does while its backend is away.
fn forgetful_gateway(server: Arc<OnceLock<String>>) -> WebSite {
    let refused = Arc::new(Mutex::new(HashSet::new()));
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    WebSite::plain(Router::new().fallback(async move |request: Request| {
        let (head, body) = request.into_parts();
        let body = to_bytes(body, usize::MAX).await.unwrap_or_default();
        // A signed URL's last part is new each time, so it is left out of the call's name.
        let route: Vec<_> = head.uri.path().split('/').collect();
        let route = if route[1] == "signed" { &route[..3] } else { &route[..] };
        let call = format!("{} {}", head.method, route.join("/"));
        let is_retry = refused.lock().unwrap().remove(&call);
        if !is_retry && !call.ends_with("/register") {
            refused.lock().unwrap().insert(call);
            return (StatusCode::NOT_FOUND, "404 page not found").into_response();
        }
        let request = client.request(head.method, format!("{}{}", server.wait(), head.uri));
        match request.headers(head.headers).body(body).send().await {
            Ok(response) => http::Response::from(response).map(Body::new),
            Err(_) => StatusCode::BAD_GATEWAY.into_response(),
        }
    }))
}

#[test]
fn a_gateways_404_is_an_outage_and_never_an_empty_workspace() {
    let server = Arc::new(OnceLock::new());
    let gateway = forgetful_gateway(server.clone());
    let address = format!("http://127.0.0.1:{}", gateway.port);
    let site = Site::start(&[("OUTRIDER_AGENT_ADDRESS", &address)]);
    server.set(site.address.clone()).unwrap();
    let project = site.project("terraform", "app", "resource \"terraform_data\" \"a\" {}");

    project.run(&["apply", "-auto-approve"]).succeeds().says("Apply complete");

    project.run(&["plan"]).succeeds().says("No changes");
}
