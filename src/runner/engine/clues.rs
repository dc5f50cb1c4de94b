//! What an upload and a state say about the engine that they are meant for.

use std::io::Read;
use std::path::Path;

use memchr::memmem;

use super::build::Build;
use super::find::{Engine, all_installed};
use super::required::Required;
use super::version_file::{self, VersionFile};
use crate::cache::Cache;
use crate::problem::{Problem, Result};
use crate::protocol::{EngineKind, EngineRequest, FROM_FILE, Phase, Pin};
use crate::runner::context::Context;
use crate::runner::root_module::read_inside;

/// How much of a state is searched. Its version comes first, and every resource names a provider.
const SEARCHED_STATE_BYTES: u64 = 4 << 20;
const KINDS: [EngineKind; 2] = [EngineKind::Terraform, EngineKind::Tofu];

#[derive(Default)]
pub struct Clues {
    /// False for an apply, which takes its engine from the plan and gathers nothing.
    gathered: bool,
    state_version: Option<String>,
    state_writer: Option<EngineKind>,
    lock_writer: Option<EngineKind>,
    version_files: Vec<VersionFile>,
    for_terraform: Required,
    for_tofu: Required,
}

/// Tells which engine wrote `text` by the provider addresses that follow `before`: each engine
/// fills in its own registry's host.
fn writer_by_registry(text: &[u8], before: &str) -> Option<EngineKind> {
    let has = |host: &str| memmem::find(text, format!("{before}{host}/").as_bytes()).is_some();
    let registries = [
        ("registry.opentofu.org", EngineKind::Tofu),
        ("registry.terraform.io", EngineKind::Terraform),
    ];
    let mut named = registries.into_iter().filter(|(host, _)| has(host)).map(|(_, kind)| kind);
    named.next().filter(|_| named.next().is_none())
}

fn version_in(state: &[u8]) -> Option<String> {
    let key = b"\"terraform_version\"";
    let rest = state[memmem::find(state, key)? + key.len()..].trim_ascii_start();
    serde_json::Deserializer::from_slice(rest.strip_prefix(b":")?).into_iter().next()?.ok()
}

impl Clues {
    /// Reads the upload and the state. An unreadable file is skipped here, and reported by later
    /// checks.
    pub fn gather(phase: Phase, tree: &Path, working_directory: &str, state: &Path) -> Self {
        let places = || {
            let tree = tree.canonicalize().ok()?;
            let module = tree.join(working_directory).canonicalize().ok()?;
            Some((module.strip_prefix(&tree).ok()?.to_owned(), tree))
        };
        let Some((module, tree)) = places().filter(|_| phase == Phase::Plan) else {
            return Self::default();
        };
        let mut start = Vec::new();
        if let Ok(state) = std::fs::File::open(state) {
            let _ = state.take(SEARCHED_STATE_BYTES).read_to_end(&mut start);
        }
        let lock = read_inside(&tree, &module.join(".terraform.lock.hcl")).unwrap_or_default();
        let (for_terraform, for_tofu) = Required::read(&tree, &module);
        Self {
            gathered: true,
            state_version: version_in(&start),
            state_writer: writer_by_registry(&start, "provider[\\\""),
            lock_writer: writer_by_registry(lock.as_bytes(), "provider \""),
            version_files: KINDS
                .into_iter()
                .filter_map(|kind| VersionFile::find(&tree, &module, kind))
                .collect(),
            for_terraform,
            for_tofu,
        }
    }

    /// Guesses who wrote a state that names no provider: OpenTofu, if an installed OpenTofu has the
    /// state's version and the `default` engine does not.
    pub async fn compare_versions(&mut self, default: Option<&Engine>, cache: &Cache) {
        let (None, Some(version)) = (self.state_writer, &self.state_version) else { return };
        let wrote =
            |engine: &Engine| engine.build.as_ref().is_some_and(|it| it.version == *version);
        if !default.is_some_and(wrote)
            && all_installed(EngineKind::Tofu, cache).await.iter().any(wrote)
        {
            self.state_writer = Some(EngineKind::Tofu);
        }
    }

    /// OpenTofu if the clues point to it, else `None`: Terraform is the default anyway.
    pub fn suggested_kind(&self) -> Option<EngineKind> {
        let only_tofu = self.for_tofu.has_files && !self.for_terraform.has_files;
        let by_lock = self.lock_writer.filter(|_| self.state_version.is_none());
        let kind = only_tofu.then_some(EngineKind::Tofu).or(self.state_writer).or(by_lock);
        kind.filter(|kind| *kind == EngineKind::Tofu)
    }

    /// Whether an engine has worked on this configuration before.
    pub fn has_history(&self) -> bool {
        self.state_version.is_some() || self.lock_writer.is_some() || !self.version_files.is_empty()
    }

    pub fn required(&self, kind: EngineKind) -> &Required {
        if kind == EngineKind::Tofu { &self.for_tofu } else { &self.for_terraform }
    }

    fn version_file(&self, kind: EngineKind) -> Option<&VersionFile> {
        self.version_files.iter().find(|file| file.kind == kind)
    }

    pub fn follow_version_file(
        &self,
        request: &EngineRequest,
    ) -> Result<(EngineKind, Option<Pin>)> {
        let file = match request.kind {
            Some(kind) => self.version_file(kind),
            None => (request.preferred.and_then(|kind| self.version_file(kind)))
                .or(self.version_files.first()),
        };
        let file = file.ok_or_else(|| {
            let kinds = KINDS.into_iter().filter(|kind| request.kind.is_none_or(|it| it == *kind));
            let names = Vec::from_iter(kinds.map(version_file::name_for)).join("` or `");
            Problem::new(format!(
                "the engine's version is `{FROM_FILE}`, and the upload has no `{names}` that names one"
            ))
            .hint("put it in the working directory or above, or set another version")
        })?;
        Ok((file.kind, file.pin()?))
    }

    /// Warns if `build` is not the engine that the state, the job or a version file calls for.
    pub fn warn_of_mismatches(&self, build: &Build, context: Context<'_>) {
        let Context { job, log, .. } = context;
        let (kind, asked) = (build.kind, &job.engine);
        let other = |wanted: &EngineKind| *wanted != kind;
        let preferred = asked.preferred.filter(|_| self.gathered && asked.kind.is_none());
        let cause = match (self.state_writer.filter(other), preferred.filter(other)) {
            (Some(writer), _) => Some(format!("{writer} wrote the state")),
            (_, Some(preferred)) => Some(format!("the run would prefer {preferred}")),
            _ => None,
        };
        if let Some(cause) = cause {
            log.line(&format!(
                "warning: {cause}, and this run has {kind}\n\
                 hint: --engine, of `outrider workspace update` or `outrider run`, holds runs to one engine\n"
            ));
        }
        let file = self.version_file(kind).or(self.version_files.first());
        if let Some(mismatch) = file.and_then(|file| file.mismatch(build)) {
            log.line(&format!(
                "warning: {mismatch}\n\
                 hint: to follow the file, give `outrider workspace update` or `outrider run` --engine-version {FROM_FILE}\n"
            ));
        }
    }
}
