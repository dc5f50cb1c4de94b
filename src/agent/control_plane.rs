//! A control plane as the job's [`JobSource`].

use std::io::BufReader;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::journal_sink::JournalUpload;
use super::link::Link;
use super::state_api::StateApi;
use crate::archive::{self, Links};
use crate::logs::{Secrets, Sink};
use crate::net::{download, send, with_file_body};
use crate::problem::{Explain, Problem, Result};
use crate::protocol::{Changes, Job, NetworkReport, STATE_SET_ASIDE, Secret, WorkspaceId};
use crate::runner::{
    Artifact, JobSource, MAX_ARCHIVE_BYTES, StateCopy, StateSource, StateStoreError, StateVersion,
    blocking,
};

/// How long a checkpoint waits for later changes. Outrider's server keeps only a job's newest.
/// Other control planes keep them all, so they get one every 20 s, as from the engine itself.
const CHECKPOINT_DELAY: Duration = Duration::from_millis(400);
const KEPT_CHECKPOINT_DELAY: Duration = Duration::from_secs(20);

const RUN_AGAIN: &str =
    "check that this node can reach the control plane's storage, and start the run again";

pub struct ControlPlane<'a> {
    link: &'a Link,
    job: &'a Job,
    state: StateApi<'a>,
    journal: JournalUpload<'a>,
    early_result: Mutex<Option<oneshot::Sender<Changes>>>,
}

impl<'a> ControlPlane<'a> {
    pub fn new(
        link: &'a Link,
        job: &'a Job,
        secrets: &Secrets,
        early_result: oneshot::Sender<Changes>,
    ) -> Self {
        let urls = &job.urls;
        for url in [
            &urls.configuration,
            &urls.snapshot,
            &urls.log,
            &urls.json_plan,
            &urls.provider_schemas,
            &urls.change_list,
            &urls.redacted_plan,
            &urls.findings,
        ]
        .into_iter()
        .flatten()
        {
            secrets.add(url.expose());
        }
        let early_result = Mutex::new(link.extended.then_some(early_result));
        let (state, journal) = (StateApi::new(link, job), JournalUpload::new(link));
        Self { link, job, state, journal, early_result }
    }

    async fn download(
        &self,
        what: &str,
        field: &str,
        url: &Option<Secret>,
        to: &Path,
    ) -> Result<()> {
        let url = url.as_ref().ok_or_else(|| {
            Problem::new(format!("the job has no `data.{field}`"))
                .hint("the control plane must send it with this kind of job")
        })?;
        let fetch = || download(self.link.client.get(url.expose()), to, MAX_ARCHIVE_BYTES);
        self.link
            .persist(fetch)
            .await
            .explain(format_args!("cannot download {what}"))
            .hint(RUN_AGAIN)
    }

    fn destination(&self, artifact: Artifact) -> (&str, Option<&Secret>) {
        match artifact {
            Artifact::Snapshot => ("the plan's snapshot", self.job.urls.snapshot.as_ref()),
            Artifact::ModuleList => ("the list of modules", self.job.urls.module_list.as_ref()),
            Artifact::JsonPlan => ("the JSON plan", self.job.urls.json_plan.as_ref()),
            Artifact::ProviderSchemas => {
                ("the provider schemas", self.job.urls.provider_schemas.as_ref())
            }
            Artifact::ChangeList => ("the list of changes", self.job.urls.change_list.as_ref()),
            Artifact::RedactedPlan => ("the redacted plan", self.job.urls.redacted_plan.as_ref()),
            Artifact::Findings => ("the policies' findings", self.job.urls.findings.as_ref()),
        }
    }
}

#[async_trait]
impl JobSource for ControlPlane<'_> {
    async fn fetch_configuration(&self, into: &Path, download: &Path) -> Result<()> {
        self.download(
            "the configuration",
            "configuration_version_url",
            &self.job.urls.configuration,
            download,
        )
        .await?;
        let (file, into) = (fs_err::File::open(download)?, into.to_owned());
        blocking(move || archive::unpack(BufReader::new(file), &into, Links::InsideOnly))
            .await
            .explain("cannot unpack the configuration")
    }

    async fn fetch_snapshot(&self, to: &Path) -> Result<()> {
        self.download("the plan's snapshot", "filesystem_url", &self.job.urls.snapshot, to).await
    }

    async fn fetch_state(&self, to: &Path) -> Result<bool> {
        self.state.fetch(to).await.explain("cannot download the workspace's state").hint(RUN_AGAIN)
    }

    async fn fetch_shared_state(&self, workspace: &WorkspaceId, to: &Path) -> Result<bool> {
        StateApi::of_shared_state(self.link, self.job, workspace).fetch(to).await
    }

    fn state_for_backend(&self, backend: &str, has_state: bool) -> Result<StateSource> {
        if has_state || matches!(backend, "cloud" | "remote") {
            return Ok(StateSource::Fetched);
        }
        Err(Problem::new(format!(
            "the configuration keeps its state in a `{backend}` backend, and this workspace has no state, so a plan would build everything again"
        ))
        .hint("let the workspace keep that backend, with `outrider workspace update NAME --own-backend`; or move the state in first: replace the backend with a `cloud` block and run `terraform init`"))
    }

    fn wants(&self, artifact: Artifact) -> bool {
        self.destination(artifact).1.is_some()
    }

    fn early_result(&self) -> Option<oneshot::Sender<Changes>> {
        self.early_result.lock().take()
    }

    fn note_network(&self, report: NetworkReport) {
        *self.link.network.lock() = Some(report);
    }

    async fn store(&self, artifact: Artifact, file: &Path) -> Result<()> {
        let (what, Some(url)) = self.destination(artifact) else { return Ok(()) };
        let file = Arc::new(fs_err::File::open(file)?.into_file());
        let size = file.metadata()?.len();
        let upload =
            || send(with_file_body(self.link.client.put(url.expose()), file.clone(), size));
        let uploaded = self.link.persist(upload).await;
        uploaded
            .map(drop)
            .explain(format_args!("cannot upload {what} ({size} bytes)"))
            .hint(RUN_AGAIN)
    }

    async fn store_state(
        &self,
        state: &StateCopy,
        version: StateVersion,
    ) -> Result<(), StateStoreError> {
        if version == StateVersion::Final {
            self.journal.note_end_of_apply();
        }
        self.state.store(state, version).await.map_err(|error| match error.code.as_deref() {
            Some(STATE_SET_ASIDE) => StateStoreError::SetAside(error.problem),
            _ => StateStoreError::Failed(error.problem),
        })
    }

    fn checkpoint_delay(&self) -> Duration {
        if self.link.extended { CHECKPOINT_DELAY } else { KEPT_CHECKPOINT_DELAY }
    }

    fn rescue_advice(&self, file: &Path) -> String {
        let file = shell_word(&file.to_string_lossy());
        if self.link.keeps.rescued_files {
            let workspace = shell_word(&self.job.workspace);
            return format!(
                "the next agent of this pool on that node delivers the file, or `outrider state push -w {workspace} {file}` stores it now; then run `outrider recover {workspace}`"
            );
        }
        let cli = self.job.engine.preferred.map_or("terraform", |kind| kind.program());
        let workspace = shell_word(&format!("{}/{}", self.job.organization, self.job.workspace));
        format!(
            "in the configuration's directory, run `{cli} state push -lock=false {file}`, then `{cli} force-unlock -force {workspace}`"
        )
    }

    fn journal(&self) -> Option<&dyn Sink> {
        self.link.keeps.journals.then_some(&self.journal)
    }

    fn close_journal(&self) {
        self.journal.note_end_of_apply();
    }

    fn recovery_advice(&self) -> Option<String> {
        let workspace = shell_word(&self.job.workspace);
        self.link.keeps.journals.then(|| format!("run `outrider recover {workspace}`"))
    }

    /// Outrider's server names its registry in the job, with a token that may only read.
    fn registry_login(&self) -> Option<(String, Secret)> {
        let host =
            self.link.address()[url::Position::BeforeHost..url::Position::AfterPort].to_owned();
        self.job.token.clone().filter(|_| !self.link.extended).map(|token| (host, token))
    }
}

/// `text` as one word of a command that a person will paste.
fn shell_word(text: &str) -> String {
    shlex::try_quote(text).map_or_else(|_| text.to_owned(), Into::into)
}
