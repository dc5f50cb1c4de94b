//! An Outrider server, as its users see it.

use std::process::Command;

use reqwest::Method;
use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

use super::{Cluster, free_port, text};
use crate::support::{Finished, Launch, Running, Scratch};
use crate::support::{eventually, http, provider_installation, tool};

pub const ONE_RESOURCE: &str = r#"resource "terraform_data" "one" {}"#;

pub struct Site<'a> {
    scratch: &'a Scratch,
    pub address: String,
    pub token: String,
    hostname: String,
    http: reqwest::blocking::Client,
    /// The server, if it is not a Nomad task.
    pub process: Option<Running>,
}

impl<'a> Site<'a> {
    /// Runs the shipped server job.
    pub fn deploy(cluster: &'a Cluster, mut variables: Value) -> Self {
        let port = free_port();
        (variables["node"], variables["port"]) = (json!("control"), json!(port));
        cluster.run_shipped("server", variables);
        Self::await_server(&cluster.scratch, port, None)
    }

    /// Runs the server as a plain process.
    pub fn start(scratch: &'a Scratch, configure: impl FnOnce(&mut Command)) -> Self {
        Self::start_on(scratch, free_port(), configure)
    }

    pub fn start_on(scratch: &'a Scratch, port: u16, configure: impl FnOnce(&mut Command)) -> Self {
        let mut command = scratch.outrider();
        command.args(["server", "--data-dir", "server", "--listen", &format!("127.0.0.1:{port}")]);
        configure(&mut command);
        Self::await_server(scratch, port, Some(command.start()))
    }

    fn await_server(scratch: &'a Scratch, port: u16, mut process: Option<Running>) -> Self {
        let (address, http) = (format!("http://127.0.0.1:{port}"), http());
        eventually("the server is healthy", || {
            if let Some(process) = &mut process {
                assert!(process.is_running(), "{}", process.output());
            }
            is_healthy(&http, &address).then_some(())
        });
        let config = scratch.read("server/cli.tfrc");
        scratch.write("cli.tfrc", format!("{config}\n{}", provider_installation()));
        let quoted_after = |word: &str| {
            let line = config.lines().find(|line| line.trim_start().starts_with(word)).unwrap();
            line.split('"').nth(1).unwrap().to_owned()
        };
        let (hostname, token) = (quoted_after("host"), quoted_after("token"));
        Self { scratch, address, token, hostname, http, process }
    }

    /// A server whose certificate `tls/ca.pem` signed, after `terraform login`.
    pub fn with_tls(scratch: &'a Scratch, hostname: &str, token: &str) -> Self {
        let ca = reqwest::Certificate::from_pem(scratch.read("tls/ca.pem").as_bytes()).unwrap();
        let http = reqwest::blocking::Client::builder().no_proxy().tls_certs_only([ca]);
        let (address, http) = (format!("https://{hostname}"), http.build().unwrap());
        eventually("the server is healthy", || is_healthy(&http, &address).then_some(()));
        scratch.write("cli.tfrc", format!("credentials {hostname:?} {{ token = {token:?} }}"));
        let (hostname, token) = (hostname.to_owned(), token.to_owned());
        Self { scratch, address, token, hostname, http, process: None }
    }

    /// An initialized folder whose `cloud` block names the workspace `name`.
    pub fn workspace(
        &self,
        engine: &'static str,
        name: &str,
        configuration: &str,
    ) -> Workspace<'a> {
        let workspace = self.bare_workspace(engine, name, configuration);
        workspace.run("init").succeeds();
        workspace
    }

    /// A folder like that of [`Site::workspace`], in which `init` has not run.
    pub fn bare_workspace(
        &self,
        engine: &'static str,
        name: &str,
        configuration: &str,
    ) -> Workspace<'a> {
        let cloud = format!(
            "terraform {{\n cloud {{\n hostname = {:?}\n organization = \"default\"\n \
             workspaces {{ name = {name:?} }}\n }}\n}}\n",
            self.hostname
        );
        self.scratch.write(&format!("work/{name}/cloud.tf"), cloud);
        let workspace = Workspace { scratch: self.scratch, engine, name: name.to_owned() };
        workspace.configure(configuration);
        workspace
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let url = if path.starts_with("http") {
            path.to_owned()
        } else {
            format!("{}/api/v2/{path}", self.address)
        };
        self.http.request(method, url).bearer_auth(&self.token)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.request(Method::GET, path).send().unwrap().error_for_status().unwrap().json().unwrap()
    }

    /// Every run, newest first.
    pub fn runs(&self) -> Vec<Value> {
        self.get("organizations/default/runs")["data"].as_array().unwrap().clone()
    }

    pub fn cancel(&self, run: &Value) {
        let cancel = format!("runs/{}/actions/cancel", text(&run["id"]));
        let request = self.request(Method::POST, &cancel).json(&json!({}));
        request.send().unwrap().error_for_status().unwrap();
    }

    #[track_caller]
    pub fn assert_every_run_has_ended(&self) {
        for run in self.runs() {
            assert!(has_ended(&run), "{run}");
        }
    }
}

fn is_healthy(http: &reqwest::blocking::Client, address: &str) -> bool {
    http.get(format!("{address}/_health_check")).send().is_ok_and(|answer| answer.status() == 200)
}

pub fn has_ended(run: &Value) -> bool {
    let status = text(&run["attributes"]["status"]);
    ["applied", "planned_and_finished", "discarded", "canceled", "errored"].contains(&&*status)
}

pub struct Workspace<'a> {
    scratch: &'a Scratch,
    engine: &'static str,
    name: String,
}

impl Workspace<'_> {
    pub fn configure(&self, configuration: &str) {
        self.scratch.write(&format!("work/{}/main.tf", self.name), configuration);
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.scratch.command(tool(self.engine));
        command
            .current_dir(self.scratch.path("work").join(&self.name))
            .env("TF_CLI_CONFIG_FILE", self.scratch.path("cli.tfrc"))
            .env("SSL_CERT_DIR", self.scratch.path("tls"))
            .env("TF_CLI_ARGS", "-no-color")
            .args(arguments.split(' '));
        command
    }

    #[track_caller]
    pub fn run(&self, arguments: &str) -> Finished {
        self.command(arguments).finish()
    }

    pub fn start(&self, arguments: &str) -> Running {
        self.command(arguments).start()
    }
}
