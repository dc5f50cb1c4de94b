//! What a real agent says about a real job: its JSON log, and what a collector receives.

use http_body_util::{BodyExt, Full};
use opentelemetry_proto::tonic::metrics::v1::MetricsData;
use opentelemetry_proto::tonic::trace::v1::TracesData;
use prost::Message;
use serde_json::Value;

use super::site::Site as Collector;
use crate::server::harness::{POOL_TOKEN, Site};
use crate::support::*;

/// Runs one plan in the workspace `app`, and returns what its agent printed.
fn agent_with(settings: &[(&str, &str)]) -> Finished {
    let site = Site::without_agents(&[]);
    let project = site.project("terraform", "app", r#"resource "terraform_data" "a" {}"#);
    let mut plan = project.start(&["plan"]);
    let mut agent = site.scratch.outrider();
    agent.arg("agent").env("TFC_ADDRESS", &site.address).env("TFC_AGENT_TOKEN", POOL_TOKEN);
    let agent = agent.envs(settings.iter().copied()).finish().succeeds();
    plan.wait().succeeds().says("1 to add");
    agent
}

fn messages<M: Message + Default>(requests: &[(String, bytes::Bytes)], service: &str) -> Vec<M> {
    let calls = requests.iter().filter(|(path, _)| path.ends_with(&format!(".{service}/Export")));
    calls.map(|(_, frame)| M::decode(&frame[5..]).unwrap()).collect()
}

#[test]
fn a_collector_gets_one_trace_for_the_job_and_the_metrics_of_tfc_agent() {
    let scratch = Scratch::new();
    for collector in [Collector::http(), Collector::https()] {
        let ca = scratch.write("ca.pem", &collector.ca);
        let ca = if collector.ca.is_empty() { "" } else { ca.to_str().unwrap() };
        let address = collector.address.to_string();
        agent_with(&[("TFC_AGENT_OTLP_ADDRESS", &address), ("TFC_AGENT_OTLP_CERT_FILE", ca)]);
        let requests = collector.take_requests();

        let traces = messages::<TracesData>(&requests, "TraceService").into_iter();
        let scopes = traces.flat_map(|all| all.resource_spans).flat_map(|one| one.scope_spans);
        let spans: Vec<_> = scopes.flat_map(|scope| scope.spans).collect();
        let [job, init] =
            ["job", "init"].map(|name| spans.iter().find(|s| s.name == name).unwrap());
        assert_eq!((&init.trace_id, &init.parent_span_id), (&job.trace_id, &job.span_id));
        assert!(job.attributes.iter().any(|attribute| attribute.key == "run_id"));

        let metrics = messages::<MetricsData>(&requests, "MetricsService").into_iter();
        let scopes = metrics.flat_map(|all| all.resource_metrics).flat_map(|one| one.scope_metrics);
        let names: Vec<_> = scopes.flat_map(|scope| scope.metrics).map(|m| m.name).collect();
        for name in [
            "status.busy",
            "register.milliseconds",
            "terraform.terraform_init.milliseconds",
            "terraform.run_meta.additions",
        ] {
            assert!(names.contains(&format!("tfc-agent.core.{name}")), "{name}: {names:?}");
        }
    }
}

#[test]
fn the_log_is_json_and_a_silent_collector_does_not_hold_the_job_up() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let agent = agent_with(&[
        ("TFC_AGENT_OTLP_ADDRESS", &silent.local_addr().unwrap().to_string()),
        ("TFC_AGENT_LOG_JSON", "true"),
        ("TFC_AGENT_LOG_LEVEL", "trace"),
    ]);
    let agent = agent.never_says(POOL_TOKEN);
    let lines: Vec<Value> =
        agent.stderr.lines().map(|l| serde_json::from_str(l).unwrap()).collect();
    let started = lines.iter().find(|line| line["@message"] == "starting the job").unwrap();
    assert_eq!(
        [&started["@level"], &started["@module"], &started["workspace"]],
        ["info", "agent", "app"]
    );
    started["@timestamp"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
}

#[test]
fn bad_collector_settings_are_refused_at_start() {
    let scratch = Scratch::new();
    scratch.write("empty.pem", "");
    for (address, certificate, why) in [
        ("127.0.0.1", "", "not a host and a port"),
        ("http://127.0.0.1:1", "", "not a host and a port"),
        ("127.0.0.1:1", "empty.pem", "holds no certificate"),
    ] {
        let mut agent = scratch.outrider();
        agent.arg("agent").env("TFC_ADDRESS", "http://127.0.0.1:1").env("TFC_AGENT_TOKEN", "token");
        agent.env("TFC_AGENT_OTLP_ADDRESS", address).env("TFC_AGENT_OTLP_CERT_FILE", certificate);
        agent.finish().exits(2).says(why).says("hint: ");
    }
}

#[test]
fn a_refusal_in_the_trailers_is_reported() {
    let refuse = async |_: bytes::Bytes| {
        let fields = [("grpc-status", "8"), ("grpc-message", "over%20quota")];
        let trailers = fields.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        let trailers = std::future::ready(Some(Ok(axum::http::HeaderMap::from_iter(trailers))));
        let message = Full::new(bytes::Bytes::from_static(&[0; 5]));
        axum::body::Body::new(message.with_trailers(trailers))
    };
    let collector = WebSite::plain(axum::Router::new().fallback(refuse));
    let site = Site::without_agents(&[]);
    let mut agent = site.scratch.outrider();
    agent.arg("agent").env("TFC_ADDRESS", &site.address).env("TFC_AGENT_TOKEN", POOL_TOKEN);
    agent.env("TFC_AGENT_OTLP_ADDRESS", format!("127.0.0.1:{}", collector.port));
    agent.start().wait_for("the collector answered gRPC status 8: over quota");
}
