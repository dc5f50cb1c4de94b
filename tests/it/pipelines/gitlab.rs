//! The shipped GitLab pipeline, on a workspace whose state stays in GitLab's `http` backend.

use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::routing::{any, post};
use axum::{Form, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::Outrider;
use crate::server::harness::{Site, state_file};
use crate::support::{Finished, Launch, WebSite, binary, repository, resources};

const READER: &str = "glpat-that-reads";
const WRITER: &str = "glpat-that-writes";

/// What a stand-in for GitLab's state and notes APIs holds.
#[derive(Default)]
struct Project {
    state: Option<String>,
    locked: bool,
    refuses_writes: bool,
    notes: Vec<String>,
}

type Shared = Arc<Mutex<Project>>;

fn gitlab(project: &Shared) -> WebSite {
    let state = async |State(project): State<Shared>,
                       method: Method,
                       headers: HeaderMap,
                       body: String| {
        let mut project = project.lock().unwrap();
        let is = |password| {
            let login = BASE64_STANDARD.encode(format!("deployer:{password}"));
            headers["authorization"] == format!("Basic {login}")
        };
        let status = match (method, &project.state) {
            _ if !is(READER) && !is(WRITER) => StatusCode::UNAUTHORIZED,
            (Method::GET, Some(state)) => return (StatusCode::OK, state.clone()),
            (Method::GET, None) => StatusCode::NOT_FOUND,
            _ if project.refuses_writes || !project.locked || !is(WRITER) => StatusCode::FORBIDDEN,
            _ => {
                project.state = Some(body);
                StatusCode::OK
            }
        };
        (status, String::new())
    };
    let lock = async |State(project): State<Shared>, method: Method| {
        let wanted = method == Method::POST;
        let was = std::mem::replace(&mut project.lock().unwrap().locked, wanted);
        if was && wanted { StatusCode::CONFLICT } else { StatusCode::OK }
    };
    let note = async |State(project): State<Shared>, Form(form): Form<Value>| {
        project.lock().unwrap().notes.push(form["body"].as_str().unwrap().to_owned());
    };
    let router = Router::new()
        .route("/projects/7/terraform/state/network", any(state))
        .route("/projects/7/terraform/state/network/lock", any(lock))
        .route("/projects/7/merge_requests/3/notes", post(note));
    WebSite::plain(router.with_state(project.clone()))
}

/// The commands of one of the example's jobs, as one script.
fn script_of(job: &str) -> String {
    let pipeline = std::fs::read_to_string(repository().join("examples/gitlab/.gitlab-ci.yml"));
    let pipeline = pipeline.unwrap().replace("\r\n", "\n");
    let job = pipeline.split("\n\n").find(|block| block.starts_with(&format!("{job}:"))).unwrap();
    let lines = job.lines().skip_while(|line| !line.ends_with("script:"));
    let lines = lines.take_while(|line| line.starts_with("    ") || line.ends_with("script:"));
    let command = |line: &str| match line.strip_prefix("    - ") {
        Some(first) => format!("\n{}", first.trim_start_matches(">-")),
        None => line.to_owned(),
    };
    lines.filter(|line| !line.ends_with("script:")).map(command).collect()
}

fn configure(site: &Site, names: &[&str]) {
    let resource = |name| format!("resource \"terraform_data\" \"{name}\" {{}}\n");
    let all: String = names.iter().map(resource).collect();
    site.scratch.write("repo/main.tf", format!("terraform {{\n  backend \"http\" {{}}\n}}\n{all}"));
}

/// A workspace `network`, whose state in GitLab has the resource `old`.
fn adopted() -> (Site, Shared, WebSite) {
    let project = Shared::default();
    project.lock().unwrap().state = Some(state_file("lineage", 4, &["old"]));
    let (site, gitlab) = (Site::start(&[]), gitlab(&project));
    let address = format!("http://127.0.0.1:{}/projects/7/terraform/state/network", gitlab.port);
    let lock = format!("{address}/lock");
    site.ok("workspace create network --own-backend");
    let settings = [
        ("address", address.as_str()),
        ("lock_address", &lock),
        ("unlock_address", &lock),
        ("lock_method", "POST"),
        ("unlock_method", "DELETE"),
        ("username", "deployer"),
    ];
    site.set_all("-w network --backend", &settings);
    site.ok("varset create readers --global");
    site.set_all("--varset readers --backend --sensitive", &[("password", READER)]);
    site.set_all("-w network --backend --sensitive --apply-only", &[("password", WRITER)]);
    configure(&site, &["old", "new"]);
    (site, project, gitlab)
}

fn stored(project: &Shared) -> Vec<String> {
    resources(&serde_json::from_str(project.lock().unwrap().state.as_ref().unwrap()).unwrap())
}

#[test]
fn the_example_pipeline_runs_on_state_that_stays_in_gitlab() {
    let (site, project, gitlab) = adopted();
    let tokens = [("planner", "network=plan"), ("deployer", "network=apply")];
    let [plan_token, apply_token] = tokens.map(|(name, right)| site.user_with(name, right));
    site.scratch.write_script("bin/outrider", &format!("exec {:?} \"$@\"", binary()));
    let job = |name: &str| -> Finished {
        let mut shell = site.scratch.command("sh");
        shell.args(["-ec", &script_of(name)]).current_dir(site.scratch.path("repo")).envs([
            ("PATH", format!("{}:/usr/bin:/bin", site.scratch.path("bin").display()).as_str()),
            ("TFE_ADDRESS", &site.address),
            ("TFE_TOKEN", &plan_token),
            ("OUTRIDER_APPLY_TOKEN", &apply_token),
            ("TF_WORKSPACE", "network"),
            ("CI_API_V4_URL", &format!("http://127.0.0.1:{}", gitlab.port)),
            ("CI_PROJECT_ID", "7"),
            ("CI_MERGE_REQUEST_IID", "3"),
            ("CI_COMMIT_TITLE", "--apply \"it\" $(now)"),
            ("CI_JOB_URL", "the job"),
        ]);
        shell.finish().succeeds().never_says("glpat")
    };
    job("validate").says("Valid");
    job("review");
    let note = project.lock().unwrap().notes.pop().unwrap();
    assert!(
        note.starts_with("### Plan: 1 to add") && note.contains("terraform_data.new"),
        "{note}"
    );
    job("plan");
    assert_eq!(stored(&project), ["old"]);
    job("apply").says("Applied: 1 added");
    assert_eq!(stored(&project), ["new", "old"]);
    assert!(!project.lock().unwrap().locked);
    assert_eq!(site.json("state history -w network"), serde_json::json!([]));
}

#[test]
fn state_that_the_backend_refuses_is_rescued() {
    let (site, project, _gitlab) = adopted();
    project.lock().unwrap().refuses_writes = true;
    let failed = site.run("submit repo -w network --apply").exits(1);
    let output = failed.says("the backend did not take the state").stdout;
    let path = output.split("it is kept in `").nth(1).unwrap().split('`').next().unwrap();
    let rescued = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    assert_eq!(resources(&rescued), ["new", "old"]);
    assert_eq!(site.json("workspace show network")["locked"], true);
    site.ok("workspace unlock network --force");

    let workspace = site.api.workspace("network");
    site.api.announce(&workspace, crate::server::harness::stamp(&state_file("l", 1, &[]))).is(422);
    site.scratch.write("bare/main.tf", "resource \"terraform_data\" \"old\" {}");
    site.run("submit bare -w network --apply").exits(1).says("names no backend");
    site.ok("workspace update network --own-backend=false");
    site.run("submit repo -w network --apply").exits(1).says("--own-backend");
}
