//! The shipped alert rules and dashboard, against real metrics and `promtool`.

use std::fs;

use serde_json::{Value, json};

use super::harness::*;
use crate::nomad::harness::free_port;
use crate::support::{Launch, Scratch, http, repository};

fn shipped(file: &str) -> String {
    fs::read_to_string(repository().join("monitoring").join(file)).unwrap()
}

#[test]
fn every_metric_that_is_named_exists_and_one_shows_that_the_blobs_are_away() {
    let port = free_port().to_string();
    let site =
        Site::without_agents(&[("TFE_METRICS_ENABLE", "true"), ("TFE_METRICS_HTTP_PORT", &port)]);
    site.api.queue(&site.api.workspace("app"), json!({}));
    let url = format!("{}:{port}/metrics", site.address.rsplit_once(':').unwrap().0);
    let scrape = || http().get(&url).send().unwrap().text().unwrap();

    let (metrics, files) = (scrape(), shipped("alerts.yml") + &shipped("dashboard.json"));
    let mut named: Vec<_> = files
        .split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|it| it.starts_with("outrider_"))
        .collect();
    assert!(named.len() > 10);
    // This server has no certificate. `tls.rs` scrapes one that has.
    named.retain(|name| {
        !name.contains("certificate")
            && !metrics.lines().any(|line| line.split([' ', '{']).next() == Some(name))
    });
    assert_eq!(named, [""; 0]);

    assert!(metrics.contains("outrider_blob_store_up 1"));
    fs::rename(site.data_dir().join("blobs"), site.scratch.path("away")).unwrap();
    assert!(scrape().contains("outrider_blob_store_up 0"));
}

#[test]
fn prometheus_takes_the_rules_and_the_dashboards_queries_and_the_alerts_fire() {
    let scratch = Scratch::new();
    let dashboard: Value = serde_json::from_str(&shipped("dashboard.json")).unwrap();
    let query = |panel: &Value| json!({"record": format!("panel:{}", panel["id"]), "expr": panel["targets"][0]["expr"]});
    let rules: Value = dashboard["panels"].as_array().unwrap().iter().map(query).collect();
    scratch
        .write("panels.yml", json!({"groups": [{"name": "panels", "rules": rules}]}).to_string());
    scratch.write("alerts.yml", shipped("alerts.yml"));
    let promtool = |words: &[&str]| scratch.command("promtool").args(words).finish().succeeds();
    promtool(&["check", "rules", "alerts.yml", "panels.yml"]);

    let case = |values: [&str; 3], firing: &[&str]| {
        let series =
            ["up{job=\"outrider\"}", "outrider_blob_store_up", "outrider_stranded_workspaces"];
        let input: Value = series
            .iter()
            .zip(values)
            .map(|(series, value)| json!({"series": series, "values": format!("{value}+0x10")}))
            .collect();
        let expected: Value = firing
            .iter()
            .map(|name| json!({"labels": format!("{{alertname=\"{name}\"}}"), "value": 1}))
            .collect();
        let test = json!({"expr": "count by (alertname) (ALERTS{alertstate=\"firing\"})", "eval_time": "5m", "exp_samples": expected});
        json!({"interval": "1m", "input_series": input, "promql_expr_test": [test]})
    };
    let cases = [
        case(["1", "1", "0"], &[]),
        case(["1", "0", "2"], &["OutriderApplyLost", "OutriderBlobStoreDown"]),
        case(["0", "1", "0"], &["OutriderDown"]),
    ];
    scratch.write("test.yml", json!({"rule_files": ["alerts.yml"], "tests": cases}).to_string());
    promtool(&["test", "rules", "test.yml"]);
}
