//! Signed URLs, and requests that are malformed or too large.

use std::io::{Read, Write};
use std::net::TcpStream;

use reqwest::Method;
use serde_json::{Value, json};

use super::harness::*;
use crate::support::eventually;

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
