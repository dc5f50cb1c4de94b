//! A Nomad server and its clients, each a process of its own, with ACLs on.

use std::collections::BTreeMap;
use std::fs;
use std::mem::ManuallyDrop;
use std::os::unix::fs::symlink;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use reqwest::Method;
use reqwest::blocking::Client;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{
    Image, Options, free_port, processes_marked, signal, unmount_under, write_certificates,
};
use crate::support::{Launch, Running, Scratch, binary, eventually, repository, text, tool};

pub const AGENTS: &str = "outrider-agents";

pub struct Cluster {
    /// The cluster's folder, which is not removed while anything is mounted inside it.
    pub scratch: ManuallyDrop<Scratch>,
    pub address: String,
    options: Options,
    http: Client,
    token: String,
    /// The Nomad processes, by name: `server`, `control` and perhaps `worker`.
    members: Mutex<BTreeMap<String, Running>>,
}

impl Cluster {
    /// Starts Nomad, with the namespaces and the policy that the shipped jobs need.
    pub fn start(options: Options) -> Self {
        assert!(rustix::process::geteuid().is_root(), "Nomad needs root: run scripts/test");
        let scratch = Scratch::new();
        let nomad = tool(if options.oldest { "nomad-oldest" } else { "nomad" });
        symlink(nomad, scratch.shared_dir("path").join("nomad")).unwrap();
        let (port, rpc) = (free_port(), free_port());
        let mut http = Client::builder().no_proxy().timeout(Duration::from_secs(30));
        if options.mutual_tls {
            write_certificates(&scratch, "pki");
            let pair = scratch.read("pki/cli.pem") + &scratch.read("pki/cli.key");
            let ca = reqwest::Certificate::from_pem(scratch.read("pki/ca.pem").as_bytes()).unwrap();
            let identity = reqwest::Identity::from_pem(pair.as_bytes()).unwrap();
            http = http.tls_certs_only([ca]).identity(identity);
        }
        let clients = &["control", "worker"][..1 + usize::from(options.worker)];
        scratch.write("server.hcl", options.server(&scratch, port, rpc));
        for name in clients {
            scratch.write(&format!("{name}.hcl"), options.client(&scratch, name, rpc));
        }
        let mut cluster = Self {
            scratch: ManuallyDrop::new(scratch),
            address: format!(
                "http{}://127.0.0.1:{port}",
                if options.mutual_tls { "s" } else { "" }
            ),
            options,
            http: http.build().unwrap(),
            token: String::new(),
            members: Mutex::default(),
        };
        // A client that registers before the server has its keys backs off for a long time.
        cluster.start_member("server");
        if !options.without_acls {
            cluster.token = text(&cluster.post("acl/bootstrap", json!({}))["SecretID"]);
        }
        clients.iter().for_each(|name| cluster.start_member(name));
        if !options.untouched {
            for namespace in ["outrider", AGENTS] {
                cluster.post(&format!("namespace/{namespace}"), json!({"Name": namespace}));
            }
        }
        if !options.untouched && !options.without_acls {
            cluster.grant(&shipped("dispatcher.policy.hcl"));
        }
        clients.iter().for_each(|name| drop(cluster.node(name)));
        cluster
    }

    fn members(&self) -> MutexGuard<'_, BTreeMap<String, Running>> {
        self.members.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// An environment variable that every process of this cluster inherits, and is found by.
    /// Its name lacks the prefix `OUTRIDER_`, or a task would warn of an unknown setting.
    pub fn mark(&self) -> String {
        format!("CLUSTER_UNDER_TEST={}/", self.scratch.root().display())
    }

    pub fn start_member(&self, name: &str) {
        let mark = self.mark();
        let (variable, value) = mark.split_once('=').unwrap();
        let mut command = self.scratch.command(self.scratch.path("path/nomad"));
        command.args(["agent", "-config", &format!("{name}.hcl")]).env(variable, value);
        let mut member = command.start();
        member.wait_for("Nomad agent started");
        self.members().insert(name.to_owned(), member);
        if name == "server" {
            eventually("Nomad has its keys", || {
                let keys = self.try_call(Method::GET, "../.well-known/jwks.json", None).ok()?;
                keys["keys"].get(0).map(drop)
            });
        }
    }

    /// Ends one Nomad process. The tasks that it has started keep running.
    pub fn end_member(&self, name: &str, signal: Signal) {
        let mut member = self.members().remove(name).unwrap();
        member.signal(signal);
        member.wait();
    }

    /// The id of a node, once it is ready.
    pub fn node(&self, name: &str) -> String {
        eventually("the node is ready", || {
            let ready = |node: &Value| node["Name"] == name && node["Status"] == "ready";
            self.list("nodes").into_iter().find(ready).map(|node| text(&node["ID"]))
        })
    }

    /// Replaces the policy that is bound to the server's identity.
    pub fn grant(&self, rules: &str) {
        let job = json!({"Namespace": "outrider", "JobID": "outrider-server"});
        self.post(
            "acl/policy/outrider",
            json!({"Name": "outrider", "Rules": rules, "JobACL": job}),
        );
    }

    /// An ACL token with that same policy.
    pub fn dispatcher_token(&self) -> Value {
        self.post("acl/token", json!({"Type": "client", "Policies": ["outrider"]}))
    }

    /// Makes `command` reach Nomad over TCP, as any of Nomad's own tools would.
    pub fn connect<'a>(&self, command: &'a mut Command, token: &str) -> &'a mut Command {
        if self.options.mutual_tls {
            command
                .env("NOMAD_CACERT", self.scratch.path("pki/ca.pem"))
                .env("NOMAD_CLIENT_CERT", self.scratch.path("pki/cli.pem"))
                .env("NOMAD_CLIENT_KEY", self.scratch.path("pki/cli.key"));
        }
        command.env("NOMAD_ADDR", &self.address).env("NOMAD_TOKEN", token)
    }

    pub fn cli(&self) -> Command {
        self.with_management_token("nomad")
    }

    /// `outrider`, as an operator of this cluster runs it. `arguments` are split at spaces.
    pub fn outrider(&self, arguments: &str) -> Command {
        let mut command = self.scratch.outrider();
        self.connect(&mut command, &self.token).args(arguments.split(' '));
        command
    }

    /// A command to which `nomad` is this cluster's.
    pub fn with_management_token(&self, program: &str) -> Command {
        let mut command = self.scratch.command(program);
        command.env("PATH", format!("{}:/usr/bin:/bin", self.scratch.path("path").display()));
        self.connect(&mut command, &self.token);
        command
    }

    /// Registers `jobs/NAME.nomad.hcl`, with the binary under test and data in the scratch folder.
    pub fn run_shipped(&self, name: &str, variables: Value) {
        self.run_job(name, &shipped(&format!("{name}.nomad.hcl")), variables);
    }

    /// Registers the shipped agent job for `raw_exec`, `exec` or `docker`, which needs an image.
    pub fn run_agent_job(&self, driver: &str, image: Option<&Image>) {
        let mut variables = json!({"driver": driver});
        if let Some(image) = image {
            (variables["image"], variables["network_mode"]) = (json!(image.0), json!("host"));
        }
        if driver == "exec" {
            variables["settings"] = json!({"PATH": "/usr/local/bin:/bin"});
        }
        self.run_shipped("agent", variables);
    }

    pub fn run_job(&self, name: &str, specification: &str, variables: Value) {
        let mut all = if variables["driver"] == "exec" || variables["driver"] == "docker" {
            json!({})
        } else {
            json!({"binary": binary(), "data_dir": self.scratch.path(name)})
        };
        all["node_pool"] = json!("default");
        all.as_object_mut().unwrap().extend(variables.as_object().unwrap().clone());
        let variables = self.scratch.write("variables.json", all.to_string());
        let job = self.scratch.write("job.nomad.hcl", specification);
        let mut command = self.cli();
        command.args(["job", "run", "-detach", "-var-file"]).arg(variables).arg(job);
        command.finish().succeeds();
    }

    pub fn try_call(
        &self,
        method: Method,
        path: &str,
        body: Option<Value>,
    ) -> Result<Value, String> {
        let request = self.http.request(method, format!("{}/v1/{path}", self.address));
        let body = body.map(|body| body.to_string()).unwrap_or_default();
        let response = request.header("X-Nomad-Token", &self.token).body(body).send();
        let response = response.map_err(|error| error.to_string())?;
        let (status, body) = (response.status(), response.text().unwrap_or_default());
        if status.is_success() {
            Ok(serde_json::from_str(&body).unwrap_or(Value::String(body)))
        } else {
            Err(format!("{path}: {status}: {body}"))
        }
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Value {
        self.try_call(Method::POST, path, Some(body)).unwrap()
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        eventually(&format!("Nomad answers {path}"), || self.try_call(Method::GET, path, None).ok())
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        self.get(path).as_array().unwrap().clone()
    }

    /// The dispatched jobs, with their meta, oldest first.
    pub fn children(&self) -> Vec<Value> {
        self.children_in(AGENTS)
    }

    pub fn children_in(&self, namespace: &str) -> Vec<Value> {
        let mut jobs = self.list(&format!("jobs?namespace={namespace}&meta=true"));
        jobs.retain(|job| job["ParentID"] != "");
        jobs.sort_by_key(|job| job["CreateIndex"].as_u64());
        jobs
    }

    pub fn allocations(&self, namespace: &str) -> Vec<Value> {
        self.list(&format!("allocations?namespace={namespace}"))
    }

    pub fn wait_until_no_agent_is_left(&self) {
        eventually("every agent has ended", || {
            let dead = self.children().iter().all(|job| job["Status"] == "dead");
            (dead && !self.allocations(AGENTS).iter().any(is_live)).then_some(())
        });
    }

    /// What the tasks of a namespace have written to standard error.
    pub fn logs(&self, namespace: &str) -> String {
        let log = |allocation: &Value| {
            let (id, task) = (text(&allocation["ID"]), allocation["TaskStates"].as_object());
            let task = task.and_then(|tasks| tasks.keys().next())?;
            let path = format!("client/fs/logs/{id}?task={task}&type=stderr&plain=true");
            let log = self.try_call(Method::GET, &path, None).unwrap_or_default();
            Some(format!("--- {}\n{}", allocation["JobID"], log.as_str().unwrap_or_default()))
        };
        self.allocations(namespace).iter().filter_map(log).collect()
    }

    fn stop_jobs(&self) {
        if std::thread::panicking() {
            let logs = self.logs("outrider");
            let newest: Vec<_> = logs.lines().rev().take(40).collect();
            newest.iter().rev().for_each(|line| eprintln!("{line}"));
            for allocation in self.allocations("outrider") {
                let tasks = allocation["TaskStates"].as_object().into_iter().flatten();
                let events = tasks.filter_map(|(_, task)| task["Events"].as_array()).flatten();
                let events: Vec<_> = events.map(|event| text(&event["DisplayMessage"])).collect();
                eprintln!("{}: {events:?}", allocation["JobID"]);
            }
        }
        eventually("every allocation has ended", || {
            for job in self.list("jobs?namespace=*") {
                if job["Stop"] == false && job["Status"] != "dead" {
                    let path = format!(
                        "job/{}?namespace={}&no_shutdown_delay=true",
                        text(&job["ID"]),
                        text(&job["Namespace"])
                    );
                    let _ = self.try_call(Method::DELETE, &path, None);
                }
            }
            (!self.allocations("*").iter().any(is_live)).then_some(())
        });
        for node in self.list("nodes") {
            let collect = format!("client/gc?node_id={}", text(&node["ID"]));
            let _ = self.try_call(Method::GET, &collect, None);
        }
    }
}

impl Drop for Cluster {
    /// Stops the jobs, Nomad and any process that is left, then removes the mounts and the files.
    fn drop(&mut self) {
        let mut members = self.members();
        let whole = members.len() == 2 + usize::from(self.options.worker);
        let healthy = whole && members.values_mut().all(Running::is_running);
        drop(members);
        if healthy {
            let _ = catch_unwind(AssertUnwindSafe(|| self.stop_jobs()));
        }
        self.members().clear();
        for pid in processes_marked(&[self.mark()]) {
            signal(pid, Signal::KILL);
        }
        if unmount_under(self.scratch.root()) {
            let _ = fs::remove_dir_all(self.scratch.root());
        }
    }
}

pub fn shipped(file: &str) -> String {
    fs::read_to_string(repository().join("jobs").join(file)).unwrap()
}

pub fn is_live(allocation: &Value) -> bool {
    allocation["ClientStatus"] == "pending" || allocation["ClientStatus"] == "running"
}
