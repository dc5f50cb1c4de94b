//! Reads and writes the workspace's state through the v2 API, with the run token.

use std::path::Path;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use futures_util::{StreamExt, TryStreamExt, stream};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder, StatusCode};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::link::{CALL_TIMEOUT, Link, MAX_REPLY_BYTES};
use crate::net::{
    CallError, download, file_chunks, read_body, send, with_file_body, with_streamed_body,
};
use crate::problem::{Explain, Problem, Result};
use crate::protocol::{Job, Secret, WorkspaceId};
use crate::runner::{MAX_STATE_BYTES, StateCopy, StateVersion};

const JSON_API: &str = "application/vnd.api+json";

pub struct StateApi<'a> {
    link: &'a Link,
    job: &'a Job,
    token: Option<&'a Secret>,
    workspace_id: OnceCell<WorkspaceId>,
}

impl<'a> StateApi<'a> {
    pub fn new(link: &'a Link, job: &'a Job) -> Self {
        let workspace_id = OnceCell::new_with(job.workspace_id.clone());
        Self { link, job, token: job.token.as_ref(), workspace_id }
    }

    /// Reads another workspace's state, with the same token and rights as the run's own code.
    pub fn of_shared_state(link: &'a Link, job: &'a Job, workspace: &WorkspaceId) -> Self {
        let token = job.shared_states.as_ref().map(|shared| &shared.token);
        Self { link, job, token, workspace_id: OnceCell::from(workspace.clone()) }
    }

    /// Downloads the current state to `to`, and returns whether the workspace has any.
    pub async fn fetch(&self, to: &Path) -> Result<bool> {
        let path = format!("workspaces/{}/current-state-version", self.workspace_id().await?);
        let fetch = || async {
            let version = document(self.api(Method::GET, &path)).await;
            let version = match version.map_err(|error| self.link.interpret(error)) {
                Err(error) if error.status == Some(StatusCode::NOT_FOUND) => return Ok(false),
                version => version?,
            };
            let request = self.hosted(Method::GET, &version, "hosted-state-download-url");
            download(
                request.ok_or(Problem::new("the state version has no download URL"))?,
                to,
                MAX_STATE_BYTES,
            )
            .await
            .map(|()| true)
        };
        Ok(self.link.persist(fetch).await?)
    }

    pub async fn store(&self, state: &StateCopy, version: StateVersion) -> Result<(), CallError> {
        let path = format!("workspaces/{}/state-versions", self.workspace_id().await?);
        let mut attributes = json!(state.stamp);
        if self.link.extended && version == StateVersion::Checkpoint {
            attributes["intermediate"] = true.into();
        }
        let run = json!({"data": {"type": "runs", "id": self.job.run_id}});
        let data = json!({"type": "state-versions", "attributes": attributes, "relationships": {"run": run}});
        // Retrying is safe on any control plane, since the stock CLI retries these calls too.
        self.link.persist(|| self.store_once(&path, &data, state)).await
    }

    async fn store_once(
        &self,
        path: &str,
        data: &Value,
        state: &StateCopy,
    ) -> Result<(), CallError> {
        let created =
            document(self.api(Method::POST, path).body(json!({"data": data}).to_string())).await;
        let upload = match created {
            Ok(version) => self.hosted(Method::PUT, &version, "hosted-state-upload-url"),
            // A control plane without upload URLs answers 422, and wants the state inline.
            Err(error)
                if error.status == Some(StatusCode::UNPROCESSABLE_ENTITY)
                    && !self.link.extended =>
            {
                None
            }
            Err(error) => return Err(error),
        };
        let request = match upload {
            Some(request) => with_file_body(request, state.file.clone(), state.size),
            None => with_inline_state(self.api(Method::POST, path), data.clone(), state),
        };
        send(request).await.map(drop)
    }

    async fn workspace_id(&self) -> Result<&WorkspaceId> {
        let look_up = || async {
            let encode = |name| {
                utf8_percent_encode(name, NON_ALPHANUMERIC)
                    .to_string()
                    .replace("%2D", "-")
                    .replace("%5F", "_")
            };
            let path = format!(
                "organizations/{}/workspaces/{}",
                encode(&self.job.organization),
                encode(&self.job.workspace)
            );
            let workspace = self.link.persist(|| document(self.api(Method::GET, &path))).await?;
            Ok::<_, Problem>(workspace["id"].as_str().unwrap_or_default().parse()?)
        };
        self.workspace_id
            .get_or_try_init(look_up)
            .await
            .explain(format_args!("cannot look up the workspace `{}`", self.job.workspace))
    }

    fn api(&self, method: Method, path: &str) -> RequestBuilder {
        let request =
            self.link.client.request(method, format!("{}api/v2/{path}", self.link.address()));
        self.authorized(request).header(CONTENT_TYPE, JSON_API).timeout(CALL_TIMEOUT)
    }

    /// A request for the URL in a state version's `attribute`. The token goes to no other host.
    fn hosted(&self, method: Method, version: &Value, attribute: &str) -> Option<RequestBuilder> {
        let url = version["attributes"][attribute].as_str().filter(|url| !url.is_empty())?;
        let url = self.link.address().join(url).ok()?;
        let is_control_plane = url.origin() == self.link.address().origin();
        let request = self.link.client.request(method, url);
        Some(if is_control_plane { self.authorized(request) } else { request })
    }

    fn authorized(&self, request: RequestBuilder) -> RequestBuilder {
        self.token.iter().fold(request, |request, token| request.bearer_auth(token.expose()))
    }
}

/// The `data` of a JSON:API answer.
async fn document(request: RequestBuilder) -> Result<Value, CallError> {
    let body = read_body(send(request).await?, MAX_REPLY_BYTES).await?;
    let mut document: Value = serde_json::from_slice(&body).explain("the answer is not JSON")?;
    Ok(document.get_mut("data").map(Value::take).unwrap_or_default())
}

fn with_inline_state(
    request: RequestBuilder,
    mut data: Value,
    state: &StateCopy,
) -> RequestBuilder {
    const PLACE: &str = "\"state\":\"";
    data["attributes"]["state"] = "".into();
    let mut head = json!({"data": data}).to_string();
    let tail = head.split_off(head.find(PLACE).map_or(head.len(), |at| at + PLACE.len()));
    let length = (head.len() + tail.len()) as u64 + state.size.div_ceil(3) * 4;
    let encoded = file_chunks(state.file.clone(), state.size)
        .map_ok(|chunk| BASE64_STANDARD.encode(chunk).into_bytes());
    let [head, tail] = [head, tail].map(|text| stream::iter([Ok(text.into_bytes())]));
    with_streamed_body(request, length, head.chain(encoded).chain(tail))
}
