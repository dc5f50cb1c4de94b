//! `outrider migrate state`, with the stock CLIs on both sides of the move.

use std::fs;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::http::{HeaderMap, Method, StatusCode};

use super::{id, ok, run};
use crate::pipelines::s3_backend::S3_ELSEWHERE;
use crate::server::harness::{Project, Site, state_file};
use crate::support::{Bucket, Finished, Launch, S3_KEY_ID, S3_SECRET_KEY, WebSite};

const ONE: &str = "resource \"terraform_data\" \"a\" {}\n";

/// An `http` backend with one state and its lock, for the user `me` with the password `pass`.
fn http_backend() -> WebSite {
    let held = Arc::new(Mutex::new((Bytes::new(), Bytes::new())));
    let serve = async move |method: Method, headers: HeaderMap, body: Bytes| {
        let (state, lock) = &mut *held.lock().unwrap();
        match method.as_str() {
            _ if headers.get("authorization").is_none_or(|it| it != "Basic bWU6cGFzcw==") => {
                return (StatusCode::UNAUTHORIZED, Bytes::new());
            }
            "GET" => return (StatusCode::OK, state.clone()),
            "LOCK" if !lock.is_empty() => return (StatusCode::LOCKED, lock.clone()),
            "LOCK" => *lock = body,
            "UNLOCK" => lock.clear(),
            _ => *state = body,
        }
        (StatusCode::OK, Bytes::new())
    };
    WebSite::plain(Router::new().fallback(serve))
}

fn adopt(site: &Site, project: &Project, name: &str, flags: &[&str]) -> Finished {
    let words = ["migrate", "state", "--yes", "-w", name, project.dir.to_str().unwrap()];
    site.client(&site.api.token, &[&words, flags].concat()).finish()
}

#[test]
fn a_backend_is_locked_before_its_copy_can_apply() {
    let (site, bucket, server) = (Site::without_agents(&[]), Bucket::new(), http_backend());
    let s3 = format!(
        "backend \"s3\" {{\n{S3_ELSEWHERE}\nbucket = {:?}\nkey = \"a/b.tfstate\"\nuse_lockfile = true\n\
         access_key = {S3_KEY_ID:?}\nendpoints = {{ s3 = {:?} }}\n}}",
        bucket.name,
        bucket.endpoint()
    );
    let url = format!("\"http://127.0.0.1:{}/state\"", server.port);
    let http = format!(
        "backend \"http\" {{\naddress = {url}\nlock_address = {url}\nunlock_address = {url}\nusername = \"me\"\n}}"
    );
    let secret_key = format!("secret_key={S3_SECRET_KEY}");
    for (engine, block, secret) in
        [("terraform", s3, &secret_key[..]), ("tofu", http, "password=pass")]
    {
        let project = site.bare_project(engine, engine, ONE);
        let cloud = fs::read_to_string(project.dir.join("cloud.tf")).unwrap();
        project.write("cloud.tf", &format!("terraform {{\n{block}\n}}\n"));
        project.run(&["init", &format!("-backend-config={secret}")]).succeeds();
        if engine == "terraform" {
            project.run(&["workspace", "new", "blue"]).succeeds();
        }
        project.run(&["apply", "-auto-approve"]).succeeds();
        adopt(&site, &project, engine, &[]).succeeds().says("can only plan until");
        site.api.locking(&id(&site, engine), "lock").is(409).says("cut-over");

        project.write("more.tf", &ONE.replace("\"a\"", "\"b\""));
        project.run(&["apply", "-auto-approve"]).succeeds();
        adopt(&site, &project, engine, &["--cut-over"])
            .succeeds()
            .says(&format!("name = \"{engine}\""));
        project.run(&["apply", "-auto-approve"]).exits(1).says("moved-to-outrider");
        adopt(&site, &project, engine, &["--cut-over"]).succeeds().says("has this state already");
        adopt(&site, &project, "second", &["--cut-over"]).exits(1).says("outrider holds its lock");
        ok(&site, "workspace delete second");

        project.write("cloud.tf", &cloud);
        fs::remove_dir_all(project.dir.join(".terraform")).unwrap();
        ok(&site, &format!("workspace update {engine} --execution-mode local"));
        project.run(&["init", "-input=false"]).succeeds();
        project.run(&["plan", "-detailed-exitcode"]).succeeds().says("No changes");
        assert_eq!(site.api.states(&id(&site, engine), "finalized").len(), 2);
    }
}

#[test]
fn a_file_is_adopted_but_replaces_no_state() {
    let site = Site::without_agents(&[]);
    let state = state_file("l", 3, &["a"]);
    site.scratch.write("one.tfstate", format!("\u{feff}{state}"));
    site.scratch.write("local/terraform.tfstate", state_file("l", 9, &[]));
    site.scratch.write("cut.tfstate", &state[..40]);
    site.scratch.write("gcs/main.tf", "terraform {\n  backend \"gcs\" {}\n}\n");
    ok(&site, "migrate state -w app one.tfstate --dry-run").says("the new workspace app");
    site.api.get("organizations/default/workspaces/app").is(404);
    ok(&site, "migrate state -w app one.tfstate --yes");
    let app = id(&site, "app");
    assert_eq!((site.api.current_state(&app), site.api.lock_reason(&app)), (Some(state), None));
    run(&site, "migrate state -w app local --yes").exits(1).says("has a state already");
    ok(&site, "migrate state -w other local --yes").says("Serial 9");
    run(&site, "migrate state -w third cut.tfstate --yes").exits(1).says("not a whole state file");
    run(&site, "migrate state -w third gcs --yes").exits(1).says("terraform state pull |");
}
