//! The v2 API, as any client of it.

use md5::{Digest, Md5};
use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};

use crate::support::{eventually, http, text};

#[derive(Clone)]
pub struct Api {
    pub http: Client,
    address: String,
    pub token: String,
}

pub struct Reply {
    pub status: u16,
    pub text: String,
}

impl Reply {
    #[track_caller]
    pub fn to(request: RequestBuilder) -> Self {
        let response = request.send().unwrap();
        Self { status: response.status().as_u16(), text: response.text().unwrap() }
    }

    #[track_caller]
    pub fn is(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.text);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.text.contains(text), "{text:?} is not in:\n{}", self.text);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|_| panic!("not JSON: {}", self.text))
    }

    #[track_caller]
    pub fn id(&self) -> String {
        text(&self.json()["data"]["id"])
    }

    #[track_caller]
    pub fn attribute(&self, name: &str) -> Value {
        self.json()["data"]["attributes"][name].clone()
    }
}

/// A state with one `terraform_data` of each name, whose id is `id-NAME`.
pub fn state_file(lineage: &str, serial: u64, names: &[&str]) -> String {
    let resource = |name: &&str| {
        json!({
            "mode": "managed",
            "type": "terraform_data",
            "name": name,
            "provider": "provider[\"terraform.io/builtin/terraform\"]",
            "instances": [{"schema_version": 0, "attributes": {"id": format!("id-{name}")}}],
        })
    };
    let resources: Vec<_> = names.iter().map(resource).collect();
    json!({
        "version": 4,
        "terraform_version": "1.6.0",
        "lineage": lineage,
        "serial": serial,
        "outputs": {},
        "resources": resources,
    })
    .to_string()
}

/// The attributes that announce `state`.
pub fn stamp(state: &str) -> Value {
    let parsed: Value = serde_json::from_str(state).unwrap();
    let md5 = hex::encode(Md5::digest(state));
    json!({"serial": parsed["serial"], "lineage": parsed["lineage"], "md5": md5})
}

pub fn document(attributes: Value) -> Value {
    json!({"data": {"attributes": attributes}})
}

impl Api {
    pub fn new(address: &str, token: &str) -> Self {
        Self { http: http(), address: address.to_owned(), token: token.to_owned() }
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self { token: token.to_owned(), ..self.clone() }
    }

    /// `path` is relative to `/api/v2/`.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http
            .request(method, format!("{}/api/v2/{path}", self.address))
            .bearer_auth(&self.token)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::GET, path))
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Reply {
        Reply::to(self.request(Method::POST, path).json(&body))
    }

    /// Fetches a signed URL.
    #[track_caller]
    pub fn download(&self, url: &Value) -> Reply {
        Reply::to(self.http.get(text(url)))
    }

    #[track_caller]
    pub fn upload(&self, url: &Value, body: impl Into<Vec<u8>>) -> Reply {
        Reply::to(self.http.put(text(url)).body(body.into()))
    }

    /// The id of the workspace, which is created if need be.
    #[track_caller]
    pub fn workspace(&self, name: &str) -> String {
        match self.get(&format!("organizations/default/workspaces/{name}")) {
            found if found.status == 200 => found.id(),
            _ => self
                .post("organizations/default/workspaces", document(json!({"name": name})))
                .is(201)
                .id(),
        }
    }

    #[track_caller]
    pub fn lock_reason(&self, workspace: &str) -> Option<String> {
        let reason =
            self.get(&format!("workspaces/{workspace}")).is(200).attribute("locked-reason");
        reason.as_str().map(str::to_owned)
    }

    /// Posts the `action` `lock`, `unlock` or `force-unlock`.
    #[track_caller]
    pub fn locking(&self, workspace: &str, action: &str) -> Reply {
        self.post(&format!("workspaces/{workspace}/actions/{action}"), json!({"reason": "a test"}))
    }

    #[track_caller]
    pub fn new_configuration(&self, workspace: &str) -> Reply {
        let attributes = document(json!({"auto-queue-runs": false}));
        self.post(&format!("workspaces/{workspace}/configuration-versions"), attributes)
    }

    /// Uploads `archive`, a tar.gz, and returns the request that would queue a run of it.
    #[track_caller]
    pub fn run_request(&self, workspace: &str, archive: &[u8], attributes: Value) -> Value {
        let configuration = self.new_configuration(workspace).is(201);
        self.upload(&configuration.attribute("upload-url"), archive).is(200);
        json!({"data": {"attributes": attributes, "relationships": {
            "workspace": {"data": {"id": workspace}},
            "configuration-version": {"data": {"id": configuration.id()}},
        }}})
    }

    #[track_caller]
    pub fn queue_archive(&self, workspace: &str, archive: &[u8], attributes: Value) -> String {
        self.post("runs", self.run_request(workspace, archive, attributes)).is(201).id()
    }

    /// Queues a run for an agent that the test plays, which never unpacks the archive.
    #[track_caller]
    pub fn queue(&self, workspace: &str, attributes: Value) -> String {
        self.queue_archive(workspace, b"the archive", attributes)
    }

    /// Posts the `action` `apply`, `discard`, `cancel` or `force-cancel`.
    #[track_caller]
    pub fn act(&self, run: &str, action: &str) -> Reply {
        self.post(&format!("runs/{run}/actions/{action}"), json!({}))
    }

    #[track_caller]
    pub fn run(&self, run: &str) -> Reply {
        self.get(&format!("runs/{run}")).is(200)
    }

    #[track_caller]
    pub fn status(&self, run: &str) -> String {
        text(&self.run(run).attribute("status"))
    }

    #[track_caller]
    pub fn await_status(&self, run: &str, status: &str) -> Reply {
        eventually(&format!("{run} is {status}"), || {
            let reply = self.run(run);
            let now = text(&reply.attribute("status"));
            let ends = ["applied", "planned_and_finished", "discarded", "canceled", "errored"];
            assert!(now == status || !ends.contains(&now.as_str()), "not {status}: {}", reply.text);
            (now == status).then_some(reply)
        })
    }

    /// The ids of the workspace's runs, newest first.
    #[track_caller]
    pub fn runs(&self, workspace: &str) -> Vec<String> {
        let list = self.get(&format!("workspaces/{workspace}/runs")).is(200).json();
        list["data"].as_array().unwrap().iter().map(|run| text(&run["id"])).collect()
    }

    #[track_caller]
    pub fn log_url(&self, run: &str, phase: &str) -> Value {
        let id = text(&self.run(run).json()["data"]["relationships"][phase]["data"]["id"]);
        let route = if phase == "plan" { "plans" } else { "applies" };
        self.get(&format!("{route}/{id}")).is(200).attribute("log-read-url")
    }

    /// The first megabyte of the log of `plan` or `apply`, once there is any.
    #[track_caller]
    pub fn log(&self, run: &str, phase: &str) -> Reply {
        self.download(&self.log_url(run, phase)).is(200)
    }

    #[track_caller]
    pub fn announce(&self, workspace: &str, attributes: Value) -> Reply {
        self.post(&format!("workspaces/{workspace}/state-versions"), document(attributes))
    }

    /// Announces and uploads a state, and returns the answer to the upload.
    #[track_caller]
    pub fn write_state(&self, workspace: &str, state: &str, intermediate: bool) -> Reply {
        let mut attributes = stamp(state);
        attributes["intermediate"] = intermediate.into();
        let version = self.announce(workspace, attributes).is(201);
        self.upload(&version.attribute("hosted-state-upload-url"), state)
    }

    #[track_caller]
    pub fn current_state(&self, workspace: &str) -> Option<String> {
        let version = self.get(&format!("workspaces/{workspace}/current-state-version"));
        if version.status == 404 {
            return None;
        }
        Some(self.download(&version.is(200).attribute("hosted-state-download-url")).is(200).text)
    }

    /// The files of the versions that are `finalized` or `set_aside`, newest first.
    #[track_caller]
    pub fn states(&self, workspace: &str, status: &str) -> Vec<String> {
        let path = format!("workspaces/{workspace}/state-versions?filter[status]={status}");
        let list = self.get(&path).is(200).json();
        let file =
            |version: &Value| self.download(&version["attributes"]["hosted-state-download-url"]);
        list["data"].as_array().unwrap().iter().map(|version| file(version).is(200).text).collect()
    }
}
