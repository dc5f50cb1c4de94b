//! The shipped server job: one server on SQLite, or two replicas on PostgreSQL and S3.

use std::process::Command;
use std::sync::Arc;

use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Map, Value, json};

use super::proxy::Proxy;
use super::tasks::{Task, Tasks};
use crate::nomad::harness::{ADMIN_TOKEN, Cluster, free_port, write_certificates};
use crate::support::{External, Launch, PATIENCE, SLOW_POLL, eventually, poll};

const LEASE: &str = "6s";

pub struct Servers<'a> {
    cluster: &'a Cluster,
    tasks: Arc<Tasks>,
    pub external: Option<&'a External>,
    /// The proxy that the faults disrupt.
    pub for_agents: Proxy,
    for_users: Proxy,
    http: Client,
}

impl<'a> Servers<'a> {
    pub fn deploy(cluster: &'a Cluster, external: Option<&'a External>, tasks: Arc<Tasks>) -> Self {
        let scratch = &*cluster.scratch;
        write_certificates(scratch, "tls");
        let ca = reqwest::Certificate::from_pem(scratch.read("tls/ca.pem").as_bytes()).unwrap();
        let (for_agents, for_users) = (Proxy::start(ca.clone()), Proxy::start(ca.clone()));
        let mut variables = json!({"settings": {
            "OUTRIDER_LEASE": LEASE,
            "OUTRIDER_AGENT_ADDRESS": for_agents.address,
            "OUTRIDER_PUBLIC_ADDRESS": for_users.address,
            "OUTRIDER_ADMIN_TOKEN": ADMIN_TOKEN,
        }});
        if let Some(external) = external {
            let store = |path: &str, items: Value| {
                let path = format!("var/nomad/jobs/{path}?namespace=outrider");
                cluster.post(&path, json!({"Items": items}));
            };
            let secrets = external.settings().into_iter().map(|(name, it)| (name, it.into()));
            store("outrider-server", Map::from_iter(secrets).into());
            let [cert, key] = ["pem", "key"].map(|it| scratch.read(&format!("tls/server.{it}")));
            store("outrider-server/server", json!({"cert": cert, "key": key}));
            variables["hostname"] = json!(for_users.address.trim_start_matches("http://"));
        } else {
            (variables["node"], variables["port"]) = (json!("control"), json!(free_port()));
        }
        cluster.run_shipped("server", variables);
        let http = Client::builder().no_proxy().tls_certs_only([ca]).timeout(PATIENCE);
        let servers =
            Self { cluster, tasks, external, for_agents, for_users, http: http.build().unwrap() };
        servers.await_all();
        servers
    }

    /// Waits until every server is healthy, and returns them.
    pub fn await_all(&self) -> Vec<Task> {
        let is_healthy = |address: &String| {
            let answer = self.http.get(format!("{address}/_health_check")).send();
            answer.is_ok_and(|answer| answer.status() == 200)
        };
        let count = 1 + usize::from(self.external.is_some());
        let healthy = poll(SLOW_POLL, || {
            let addresses = self.find();
            let tasks = self.tasks.servers();
            let are_all = addresses.len() == count && tasks.len() == count;
            (are_all && addresses.iter().all(is_healthy)).then_some(tasks)
        });
        healthy.expect("every server is healthy")
    }

    /// Tells the proxies where the servers are. A replica that Nomad has replaced has a new port.
    fn find(&self) -> Vec<String> {
        let scheme = if self.external.is_some() { "https" } else { "http" };
        let address = |task: &Task| {
            Some(format!("{scheme}://{}", task.variable(&format!("NOMAD_ADDR_{scheme}"))?))
        };
        let addresses: Vec<_> = self.tasks.servers().iter().filter_map(address).collect();
        if !addresses.is_empty() {
            self.for_agents.forward_to(&addresses);
            self.for_users.forward_to(&addresses);
        }
        addresses
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let url = if path.starts_with("http") {
            path.to_owned()
        } else {
            format!("{}/api/v2/{path}", self.for_users.address)
        };
        self.http.request(method, url).bearer_auth(ADMIN_TOKEN)
    }

    /// One try at the API. `None` for any failure, which a fault may have caused.
    pub fn call(&self, method: Method, path: &str, body: Value) -> Option<Value> {
        let answer = self.request(method, path).json(&body).send();
        answer.inspect_err(|_| drop(self.find())).ok()?.error_for_status().ok()?.json().ok()
    }

    /// Asks until a server answers.
    pub fn read(&self, path: &str) -> Value {
        let answer = poll(SLOW_POLL, || self.call(Method::GET, path, json!({})));
        answer.unwrap_or_else(|| panic!("no server answers {path}"))
    }

    /// The `outrider` command, as the administrator.
    pub fn cli(&self) -> Command {
        let mut command = self.cluster.scratch.outrider();
        command.env("TFE_ADDRESS", &self.for_users.address).env("TFE_TOKEN", ADMIN_TOKEN);
        command
    }

    /// Whether the database holds any journal of the workspace, other than that of the run `except`.
    pub fn keeps_journal(&self, workspace: &str, except: &str) -> bool {
        let query = format!(
            "SELECT count(*) FROM journal_chunks JOIN journals USING (run_id) \
             WHERE workspace_id = '{workspace}' AND run_id <> '{except}'"
        );
        let count = match self.external {
            Some(external) => external.database.sql(&query),
            None => eventually("SQLite answers", || {
                let mut sqlite = self.cluster.scratch.command("sqlite3");
                let done = sqlite.args(["-readonly", "server/outrider.db", &query]).finish();
                done.status.success().then_some(done.stdout)
            }),
        };
        count.trim() != "0"
    }
}
