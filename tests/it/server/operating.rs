//! The first admin, the metrics, and stopping.

use std::io::{Read, Write};
use std::net::TcpStream;

use rustix::process::Signal;
use serde_json::json;

use super::harness::*;
use crate::support::eventually;

#[test]
fn the_first_admin_is_made_once_and_its_token_shows_nowhere() {
    let as_a_template_leaves_it = format!("{ADMIN_TOKEN}\r\n");
    let mut site = Site::without_agents(&[
        ("OUTRIDER_ADMIN_TOKEN", &as_a_template_leaves_it),
        ("OUTRIDER_LOG_LEVEL", "trace"),
    ]);
    let (admin, other) = (site.api.clone(), site.api.with_token("another-token-of-this-test"));
    let user = admin.get("account/details").is(200).id();
    let seen = site.server().output() + &site.scratch.read("data/cli.tfrc") + &site.stored_bytes();
    assert!(!seen.contains(ADMIN_TOKEN));

    site.resume_with(site.server_command().env_remove("OUTRIDER_ADMIN_TOKEN"));
    let tokens = admin.get(&format!("users/{user}/authentication-tokens")).is(200).json();
    let [token] = &tokens["data"].as_array().unwrap()[..] else { panic!("{tokens}") };
    let revoke = format!("authentication-tokens/{}", text(&token["id"]));
    Reply::to(admin.request(reqwest::Method::DELETE, &revoke)).is(204);
    site.restart();
    admin.get("ping").is(401);

    site.set("OUTRIDER_ADMIN_TOKEN", &other.token);
    site.restart();
    site.server().wait_for("OUTRIDER_ADMIN_TOKEN is ignored");
    other.get("ping").is(401);
    site.resume_with(site.server_command().env("OUTRIDER_RESET_ADMIN_TOKEN", "true"));
    other.get("ping").is(204);
}

#[test]
fn metrics_count_runs_jobs_and_requests_and_name_nothing() {
    let settings = [("TFE_METRICS_ENABLE", "true"), ("TFE_METRICS_HTTP_PORT", "0")];
    let mut site = Site::without_agents(&settings);
    let output = site.server().output();
    let url = json!(output.split_once("metrics are at ").unwrap().1.lines().next());
    let workspace = site.api.workspace("payroll");
    let lost = site.api.queue(&workspace, json!({"auto-apply": true}));
    site.pool_agent().claim(&lost, "plan").finish();
    site.pool_agent().claim(&lost, "apply").status(json!({"status": "exited"}), 0).is(200);
    let plans = [(); 3].map(|()| site.api.queue(&workspace, json!({"plan-only": true})));
    site.pool_agent().claim(&plans[0], "plan");
    site.api.get("payroll").is(404);

    let mut metrics = site.api.download(&url).is(200);
    for line in [
        r#"runs_total{status="plan_queued"} 4"#,
        r#"runs_total{status="errored"} 1"#,
        r#"jobs{stage="waiting"} 2"#,
        r#"jobs{stage="starting"} 0"#,
        r#"jobs{stage="running"} 1"#,
        r#"http_requests_total{route="/api/v2/runs",status="201"} 4"#,
        r#"http_requests_total{route="other",status="404"} 1"#,
        r#"http_request_duration_seconds_count{route="/api/v2/runs"} 4"#,
        "stranded_workspaces 1",
        "database_up 1",
    ] {
        metrics = metrics.says(&format!("\noutrider_{line}\n"));
    }
    assert!(["payroll", &lost, "cv-"].iter().all(|name| !metrics.text.contains(name)));
    site.api.download(&json!(format!("{}/metrics", site.address))).is(401);
}

#[test]
fn a_stop_lets_an_upload_finish_and_a_second_signal_does_not() {
    let mut site = Site::without_agents(&[("OUTRIDER_DRAIN_TIMEOUT", "1h")]);
    let (workspace, state) = (site.api.workspace("app"), state_file("lineage", 1, &["a"]));
    let url = site.api.announce(&workspace, stamp(&state)).attribute("hosted-state-upload-url");
    let (path, address) = (text(&url).replace(&site.address, ""), site.address[7..].to_owned());
    let [mut upload, _stalled] = [(); 2].map(|()| {
        let mut stream = TcpStream::connect(&address).unwrap();
        let head = format!("Host: a\r\nExpect: 100-continue\r\nContent-Length: {}", state.len());
        write!(stream, "PUT {path} HTTP/1.1\r\n{head}\r\n\r\n").unwrap();
        stream.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();
        stream
    });

    site.server().signal(Signal::TERM);
    eventually("the port is closed", || TcpStream::connect(&address).err());
    upload.write_all(state.as_bytes()).unwrap();
    assert!(std::io::read_to_string(upload).unwrap().starts_with("HTTP/1.1 200"));
    assert!(site.server().is_running());
    site.server().signal(Signal::TERM);
    site.server().wait().succeeds().says("cutting the requests");

    site.resume();
    assert_eq!(site.api.current_state(&workspace), Some(state));
}

#[test]
fn the_full_health_check_names_the_database_and_each_background_task() {
    let site = Site::without_agents(&[]);
    let url = json!(format!("{}/_health_check?full=1", site.address));
    let names = [
        "database",
        "deadlines",
        "dependencies",
        "dispatcher",
        "drift checks",
        "identity keys",
        "last calls",
        "pools",
        "reindex",
        "resource counts",
        "retention",
        "webhooks",
    ];
    let report = eventually("every task has started", || {
        let report = site.api.download(&url).is(200).json();
        let checks = report["checks"].as_array().unwrap();
        let passes = |name| checks.contains(&json!({"name": name, "passed": true}));
        names.into_iter().all(passes).then_some(report)
    });
    assert_eq!(report["passed"], true);
}
