//! An agent that the test plays, call by call.

use reqwest::Method;
use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

use super::{Api, Reply, text};
use crate::support::eventually;

#[derive(Clone)]
pub struct Agent {
    api: Api,
    address: String,
    /// The secret that identifies the process. An agent of the base protocol has none.
    pub instance: Option<String>,
    pub id: String,
    /// The `data` of the job that it has claimed.
    pub job: Value,
}

impl Agent {
    pub fn new(address: &str, token: &str) -> Self {
        Self {
            api: Api::new(address, token),
            address: address.to_owned(),
            instance: Some(rand::random::<u128>().to_string()),
            id: String::new(),
            job: Value::Null,
        }
    }

    /// An agent that knows none of Outrider's additions to the protocol.
    pub fn base(address: &str, token: &str) -> Self {
        Self { instance: None, ..Self::new(address, token) }
    }

    /// The same process, as a proxy would pass it on to another replica.
    pub fn moved_to(self, address: &str) -> Self {
        let job = self.job.to_string().replace(&self.address, address).parse().unwrap();
        Self { api: Api::new(address, &self.api.token), address: address.to_owned(), job, ..self }
    }

    pub fn call(&self, method: Method, name: &str) -> RequestBuilder {
        let request = self.api.http.request(method, format!("{}/api/agent/{name}", self.address));
        let request = request.bearer_auth(&self.api.token).header("Tfc-Agent-Id", &self.id);
        self.instance
            .iter()
            .fold(request, |request, secret| request.header("Outrider-Instance", secret))
    }

    #[track_caller]
    pub fn register(&self) -> Reply {
        let offer = self.instance.as_ref().map(|_| json!({"version": 1}));
        Reply::to(
            self.call(Method::POST, "register").json(&json!({"name": "test", "outrider": offer})),
        )
    }

    #[track_caller]
    pub fn registered(self) -> Self {
        Self { id: text(&self.register().is(200).json()["id"]), ..self }
    }

    #[track_caller]
    pub fn poll(&self, wait_seconds: u32) -> Reply {
        Reply::to(self.call(Method::GET, "jobs").header("Outrider-Wait", wait_seconds))
    }

    /// Waits for a job, which must be this phase of this run.
    #[track_caller]
    pub fn claim(self, run: &str, phase: &str) -> Self {
        let reply =
            eventually("a job comes", || Some(self.poll(20)).filter(|reply| reply.status != 204));
        let job = reply.is(200).json()["data"].clone();
        assert_eq!((job["run_id"].as_str(), job["operation"].as_str()), (Some(run), Some(phase)));
        Self { job, ..self }
    }

    #[track_caller]
    pub fn status(&self, report: Value, wait_seconds: u32) -> Reply {
        Reply::to(
            self.call(Method::PUT, "status").header("Outrider-Wait", wait_seconds).json(&report),
        )
    }

    #[track_caller]
    pub fn heartbeat(&self) -> Reply {
        self.status(json!({"status": "busy"}), 0)
    }

    /// Reports the job's result, with the members of `data` added to it.
    #[track_caller]
    pub fn report(&self, status: &str, error: Option<&str>, mut data: Value) -> Reply {
        data["run_id"] = self.job["run_id"].clone();
        let job =
            json!({"type": self.job["operation"], "status": status, "error": error, "data": data});
        self.status(json!({"status": "idle", "job": job}), 0)
    }

    /// Reports success: of a plan that has changes, or of an apply.
    #[track_caller]
    pub fn finish(&self) {
        if self.job["operation"] == "plan" && self.job["filesystem_url"].is_string() {
            self.api.upload(&self.job["filesystem_url"], "the snapshot").is(200);
        }
        self.report("finished", None, json!({"has_changes": true})).is(200);
    }

    #[track_caller]
    pub fn log(&self, offset: Option<usize>, chunk: &str) -> Reply {
        let request =
            self.api.http.patch(text(&self.job["terraform_log_url"])).body(chunk.to_owned());
        Reply::to(
            offset.iter().fold(request, |request, at| request.header("Outrider-Log-Offset", *at)),
        )
    }

    #[track_caller]
    pub fn journal(&self, offset: u64, chunk: &str) -> Reply {
        let request = self.call(Method::PATCH, "journal").header("Outrider-Journal-Offset", offset);
        Reply::to(request.body(chunk.to_owned()))
    }

    /// The v2 API, with the job's run token.
    pub fn run_api(&self) -> Api {
        self.api.with_token(&text(&self.job["token"]))
    }

    #[track_caller]
    pub fn write_state(&self, state: &str, intermediate: bool) -> Reply {
        self.run_api().write_state(
            &text(&self.job["outrider"]["workspace_id"]),
            state,
            intermediate,
        )
    }
}
