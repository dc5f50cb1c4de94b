//! Who may call what, and requests that are malformed or too large.

use std::io::{Read, Write};
use std::net::TcpStream;

use reqwest::Method;
use serde_json::{Value, json};

use super::harness::*;
use crate::support::eventually;

/// Every route of the v2 API, and whether a run token may use it.
const ROUTES: &[(&str, bool)] = &[
    ("GET ping", true),
    ("GET organizations/default/entitlement-set", true),
    ("GET organizations/default/workspaces/app", true),
    ("GET workspaces/WS", true),
    ("GET workspaces/WS/current-state-version", true),
    ("GET state-versions/SV", true),
    ("POST workspaces/WS/state-versions", true),
    ("GET organizations/default/workspaces", false),
    ("POST organizations/default/workspaces", false),
    ("PATCH organizations/default/workspaces/app", false),
    ("PATCH workspaces/WS", false),
    ("POST workspaces/WS/actions/lock", false),
    ("POST workspaces/WS/actions/unlock", false),
    ("POST workspaces/WS/actions/force-unlock", false),
    ("POST workspaces/WS/configuration-versions", false),
    ("GET configuration-versions/cv-1", false),
    ("POST runs", false),
    ("GET runs/RUN", false),
    ("GET runs/RUN/run-events", false),
    ("POST runs/RUN/actions/apply", false),
    ("POST runs/RUN/actions/discard", false),
    ("POST runs/RUN/actions/cancel", false),
    ("POST runs/RUN/actions/force-cancel", false),
    ("GET plans/plan-1", false),
    ("GET applies/apply-1", false),
    ("GET workspaces/WS/runs", false),
    ("GET organizations/default/runs", false),
    ("GET organizations/default/runs/queue", false),
    ("GET workspaces/WS/state-versions", false),
    ("GET workspaces/WS/current-state-version-outputs", false),
    ("GET state-version-outputs/wsout-1", false),
];

#[test]
fn every_route_needs_a_token_and_a_run_token_reaches_only_its_own_state() {
    let site = Site::without_agents(&[]);
    let (api, workspace) = (&site.api, site.api.workspace("app"));
    api.write_state(&workspace, &state_file("l", 1, &[]), false).is(200);
    let version = api.get(&format!("workspaces/{workspace}/current-state-version")).id();
    let run = api.queue(&workspace, json!({"auto-apply": true}));
    let planner = site.pool_agent().claim(&run, "plan");
    planner.run_api().announce(&workspace, stamp(&state_file("l", 2, &[]))).is(403);
    planner.finish();
    let applier = site.pool_agent().claim(&run, "apply");
    let other_run = api.queue(&api.workspace("other"), json!({"auto-apply": true}));
    site.pool_agent().claim(&other_run, "plan").finish();
    let neighbour = site.pool_agent().claim(&other_run, "apply");

    for (route, open_to_runs) in ROUTES {
        let (method, path) = route.split_once(' ').unwrap();
        let path = path.replace("WS", &workspace).replace("RUN", &run).replace("SV", &version);
        let request =
            || api.http.request(method.parse().unwrap(), format!("{}/api/v2/{path}", site.address));
        let status = |token: &str| Reply::to(request().bearer_auth(token)).status;
        assert_eq!(Reply::to(request()).status, 401, "{route}");
        assert_eq!([status("wrong"), status(POOL_TOKEN)], [401, 401], "{route}");
        assert_eq!(status(&applier.run_api().token) == 403, !open_to_runs, "{route}");
        if !route.ends_with("ping") && !route.ends_with("entitlement-set") {
            assert_eq!(status(&neighbour.run_api().token), 403, "{route}");
            assert_eq!(status(&planner.run_api().token), 401, "after its job: {route}");
        }
    }
    let agent_routes = ["POST api/agent/register", "GET api/agent/jobs", "PUT api/agent/status"];
    let unknown =
        ["GET api/v2/nothing", "DELETE api/v2/runs", "DELETE api/agent/jobs", "GET signed/x/y"];
    for route in agent_routes.iter().chain(&unknown) {
        let (method, path) = route.split_once(' ').unwrap();
        let request = api.http.request(method.parse().unwrap(), format!("{}/{path}", site.address));
        assert_eq!(Reply::to(request).status, 401, "{route}");
    }
    api.get("nothing").is(404);
    Agent::new(&site.address, &api.token).register().is(401);
    assert_eq!(api.status(&run), "applying");
}

#[test]
fn a_signed_url_survives_a_restart_but_no_change() {
    let mut site = Site::without_agents(&[]);
    let workspace = site.api.workspace("app");
    site.api.write_state(&workspace, &state_file("l", 1, &[]), false).is(200);
    let next = state_file("l", 2, &[]);
    let announced = site.api.announce(&workspace, stamp(&next));
    let current = site.api.get(&format!("workspaces/{workspace}/current-state-version"));
    let run = site.api.queue(&site.api.workspace("other"), json!({}));
    let agent = site.pool_agent().claim(&run, "plan");
    agent.log(Some(0), "x").is(200);
    let ended = site.api.queue(&workspace, json!({}));
    site.api.act(&ended, "cancel").is(202);
    let urls = [
        (Method::PUT, site.api.new_configuration(&workspace).attribute("upload-url")),
        (Method::PUT, announced.attribute("hosted-state-upload-url")),
        (Method::PUT, announced.attribute("hosted-json-state-upload-url")),
        (Method::GET, current.attribute("hosted-state-download-url")),
        (Method::GET, site.api.log_url(&run, "plan")),
        (Method::GET, site.api.log_url(&ended, "apply")),
        (Method::GET, agent.job["configuration_version_url"].clone()),
        (Method::PUT, agent.job["filesystem_url"].clone()),
        (Method::PATCH, agent.job["terraform_log_url"].clone()),
    ]
    .map(|(method, url)| (method, text(&url)));

    site.restart();

    for (method, url) in &urls {
        let send =
            |url: &str| Reply::to(site.api.http.request(method.clone(), url).body(next.clone()));
        let (route, grant) = url.rsplit_once('/').unwrap();
        for index in 0..grant.len() {
            let mut changed = grant.to_owned();
            changed.replace_range(
                index..=index,
                if grant[index..].starts_with('1') { "2" } else { "1" },
            );
            send(&format!("{route}/{changed}")).is(403);
        }
        for (_, other) in urls.iter().filter(|(_, other)| other != url) {
            send(&format!("{route}/{}", other.rsplit_once('/').unwrap().1)).is(403);
        }
        site.api.with_token(grant).get("ping").is(401);
        send(url).is(200);
    }
}

#[test]
fn a_signed_url_expires() {
    let site = Site::without_agents(&[("OUTRIDER_URL_LIFETIME", "100ms")]);
    let url = site.api.new_configuration(&site.api.workspace("app")).attribute("upload-url");
    let refusal = eventually("the URL expires", || {
        Some(site.api.upload(&url, "x")).filter(|reply| reply.status != 200)
    });
    refusal.is(403).says("has expired");
}

#[test]
fn urls_lead_to_the_server_from_where_the_client_stands() {
    let mut site = Site::without_agents(&[]);
    let path = format!("workspaces/{}/configuration-versions", site.api.workspace("app"));
    let upload_url = |site: &Site| {
        let request = site.api.request(Method::POST, &path).json(&document(json!({})));
        let request =
            request.header("Host", "proxy.test:8443").header("X-Forwarded-Proto", "https");
        text(&Reply::to(request).is(201).attribute("upload-url"))
    };
    assert!(upload_url(&site).starts_with("https://proxy.test:8443/signed/"));
    let run = site.api.queue(&site.api.workspace("app"), json!({}));

    site.set("OUTRIDER_PUBLIC_ADDRESS", "https://people.test/outrider/");
    site.restart();

    assert!(upload_url(&site).starts_with("https://people.test/outrider/signed/"));
    assert!(
        site.scratch.read("data/cli.tfrc").contains("\"https://people.test/outrider/api/v2/\"")
    );
    let job = site.pool_agent().claim(&run, "plan").job;
    assert!(text(&job["terraform_log_url"]).starts_with(&site.address));
}

#[test]
fn a_bad_request_gets_one_error_that_names_the_cause() {
    let site = Site::without_agents(&[]);
    let (api, workspace) = (&site.api, site.api.workspace("app"));
    let create =
        |attributes: Value| api.post("organizations/default/workspaces", document(attributes));
    create(json!({"name": "app"})).is(422).says("already been taken");
    for name in ["", "a b", "$(id)", "../x", "é", &"n".repeat(91)] {
        create(json!({"name": name})).is(422).says("letters, digits");
    }
    create(json!({"name": "b", "working-directory": "../up"})).is(422).says("`working-directory`");
    api.post("organizations/nobody/workspaces", document(json!({"name": "b"})))
        .is(404)
        .says("organization");
    api.get("organizations/default/runs?page[size]=many").is(400).says("page[size]");
    api.get("runs/not%20an%20id").is(404);
    Reply::to(api.request(Method::POST, "runs").body("{\"data\":")).is(422).says("line 1");

    api.post("runs", api.run_request(&workspace, b"", json!({"invoke-action-addrs": ["a"]})))
        .is(422)
        .says("`invoke-action-addrs` is not supported");
    let mut request = api.run_request(&api.workspace("other"), b"", json!({}));
    request["data"]["relationships"]["workspace"]["data"]["id"] = workspace.clone().into();
    api.post("runs", request.clone()).is(422).says("another workspace");
    let empty = api.new_configuration(&workspace);
    request["data"]["relationships"]["configuration-version"]["data"]["id"] = empty.id().into();
    api.post("runs", request).is(422).says("`upload-url` first");
    assert!(api.runs(&workspace).is_empty());

    // The refusal comes on the declared length, before any of the body.
    let host = site.address.trim_start_matches("http://");
    let path = text(&empty.attribute("upload-url")).replace(&site.address, "");
    let mut connection = TcpStream::connect(host).unwrap();
    let head = format!("Host: {host}\r\nConnection: close\r\nContent-Length: {}", 2u64 << 30);
    write!(connection, "PUT {path} HTTP/1.1\r\n{head}\r\n\r\n").unwrap();
    let mut answer = String::new();
    connection.read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("HTTP/1.1 413") && answer.contains("limit of 1024 MiB"), "{answer}");
}
