//! Chooses a job's engine: by its pin, by what wrote its state, and by what its configuration requires.

use std::path::Path;

use semver::Version;

use super::build::Build;
use super::clues::Clues;
use super::find::{Engine, all_installed, find};
use crate::cache::{Cache, cached_releases, published_releases};
use crate::problem::{Explain, Problem, Result};
use crate::protocol::{Constraint, EngineKind, EngineRequest, Pin};
use crate::runner::context::Context;
use crate::runner::settings::EngineChoice;
use crate::runner::workdir::files::blocking;

/// The result of the search that runs while the configuration and the state are downloaded.
pub enum Search {
    Done(Engine),
    /// The choice depends on the upload. This holds the installed engine, which most jobs end up
    /// with.
    Open(Result<Engine>),
}

/// Finds the engine as far as the job alone decides it. For an apply, `planned` is the plan's
/// build.
pub async fn begin(context: Context<'_>, planned: Option<&Build>, cache: &Cache) -> Result<Search> {
    let mut request = request_of(context);
    request.preferred = planned.map(|build| build.kind).or(request.preferred);
    let names_kind = request.kind.is_some() || request.preferred.is_some();
    if request.url.is_some() || (matches!(pin_of(&request)?, Some(Pin::Exact(_))) && names_kind) {
        return find(&request, context.settings, cache).await.map(Search::Done);
    }
    let had_version = request.version.take().is_some();
    let installed = find(&request, context.settings, cache).await;
    match (planned, installed) {
        (None, installed) => Ok(Search::Open(installed)),
        (Some(build), Ok(engine)) if is(&engine, build) || (engine.is_named && !had_version) => {
            Ok(Search::Done(engine))
        }
        (Some(build), _) => as_planned(context, build, cache).await.map(Search::Done),
    }
}

/// Finishes the search by what the upload in `tree` and the `state` call for. No run code may have
/// touched `tree` yet. An apply's clues are empty.
pub async fn settle(
    context: Context<'_>,
    search: Search,
    (tree, state): (&Path, &Path),
    cache: &Cache,
) -> Result<(Engine, Clues)> {
    let (tree, state) = (tree.to_owned(), state.to_owned());
    let (phase, directory) = (context.job.phase, context.job.working_directory.clone());
    let mut clues = blocking(move || Ok(Clues::gather(phase, &tree, &directory, &state))).await?;
    let mut installed = match search {
        Search::Done(engine) => return Ok((engine, clues)),
        Search::Open(installed) => installed,
    };
    let mut request = request_of(context);
    let first_choice = request.kind.or(request.preferred);
    if first_choice.is_none() {
        clues.compare_versions(installed.as_ref().ok(), cache).await;
        request.preferred = clues.suggested_kind();
    }
    let mut pin = pin_of(&request)?;
    if pin == Some(Pin::FromFile) {
        let (kind, named) = clues.follow_version_file(&request)?;
        (request.kind, pin) = (Some(kind), named);
    }
    let range = match pin {
        Some(Pin::Exact(version)) => {
            request.version = Some(version.to_string());
            return Ok((find(&request, context.settings, cache).await?, clues));
        }
        Some(Pin::Range(range)) => Some(range),
        Some(Pin::FromFile) | None => None,
    };
    request.version = None;
    if range.is_some() {
        request.kind = request.kind.or(request.preferred);
    }
    if request.kind.or(request.preferred) != first_choice || range.is_some() {
        installed = find(&request, context.settings, cache).await;
    }
    let versions = VersionSearch { context, cache, clues: &clues, request: &request, range };
    Ok((versions.choose(installed).await?, clues))
}

fn request_of(context: Context<'_>) -> EngineRequest {
    let mut request = context.job.engine.clone();
    if let Some(EngineChoice::OnPath(kind)) = context.settings.engine {
        request.kind.get_or_insert(kind);
    }
    request
}

fn pin_of(request: &EngineRequest) -> Result<Option<Pin>> {
    let Some(text) = request.version.as_deref().filter(|text| *text != "latest") else {
        return Ok(None);
    };
    Pin::parse(text).map(Some).ok_or_else(|| {
        Problem::new(format!("{text:?} is not an exact version of the engine, nor a constraint"))
            .hint("name one release, such as 1.11.4, or a range, such as `~> 1.11.0`")
    })
}

fn is(engine: &Engine, wanted: &Build) -> bool {
    let build = engine.build.as_ref();
    build.is_some_and(|build| build.kind == wanted.kind && build.version == wanted.version)
}

fn release(kind: EngineKind, version: String) -> EngineRequest {
    EngineRequest { kind: Some(kind), version: Some(version), ..EngineRequest::default() }
}

/// Finds exactly the build that made the plan. The pin alone is not enough: a newer release may fit
/// it by the time of the apply, and this node may have another one installed.
async fn as_planned(context: Context<'_>, build: &Build, cache: &Cache) -> Result<Engine> {
    let installed = all_installed(build.kind, cache).await;
    if let Some(engine) = installed.into_iter().find(|engine| is(engine, build)) {
        return Ok(engine);
    }
    find(&release(build.kind, build.version.clone()), context.settings, cache)
        .await
        .explain(format_args!("the plan was made by {build}, which this agent lacks"))
}

/// The search for an engine that both the pin and `required_version` admit.
struct VersionSearch<'a> {
    context: Context<'a>,
    cache: &'a Cache,
    clues: &'a Clues,
    request: &'a EngineRequest,
    range: Option<Constraint>,
}

impl VersionSearch<'_> {
    async fn choose(&self, installed: Result<Engine>) -> Result<Engine> {
        let installed = match installed {
            Ok(engine) if self.fits(&engine) => return Ok(engine),
            Ok(engine) if engine.is_named && self.range.is_none() => return Ok(engine),
            Err(problem) if self.range.is_none() => return Err(problem),
            installed => installed.ok(),
        };
        let build = installed.as_ref().and_then(|engine| engine.build.clone());
        let kind = self.request.kind.or(build.as_ref().map(|build| build.kind));
        let kind = kind.unwrap_or(EngineKind::Terraform);
        let found = self.search(kind).await;
        let is_in_range = |build: &Build| {
            let version = build.version.parse();
            self.range.as_ref().is_none_or(|range| version.is_ok_and(|it| range.admits(&it)))
        };
        let (Some(engine), Some(build)) = (installed, build.filter(is_in_range)) else {
            return found;
        };
        let refusal = format!("the installed {build} does not meet {}", self.clues.required(kind));
        match found {
            Ok(other) => {
                self.context.log.line(&format!("note: {refusal}, so this run takes one that does"));
                Ok(other)
            }
            // Run the installed engine anyway: it judges `required_version` itself, and its error
            // shows the file and line.
            Err(problem) => {
                self.context.log.line(&format!("warning: {refusal}, and {problem}"));
                Ok(engine)
            }
        }
    }

    /// Searches among the releases of `kind`, and falls back on an installed OpenTofu only as a
    /// last resort: the first apply ties the state to its engine.
    async fn search(&self, kind: EngineKind) -> Result<Engine> {
        let found = self.search_among(kind).await;
        if let Err(problem) = &found
            && self.may_change_kind()
            && let Some(engine) = self.installed(EngineKind::Tofu).await
        {
            let cause = problem.message();
            self.context.log.line(&format!("warning: {cause}, so this run takes OpenTofu"));
            return Ok(engine);
        }
        found
    }

    /// The newest fitting release: an installed one if there is any, else a cached one, else a
    /// published one.
    async fn search_among(&self, kind: EngineKind) -> Result<Engine> {
        let settings = self.context.settings;
        if let Some(engine) = self.installed(kind).await {
            return Ok(engine);
        }
        let mut version =
            self.newest(kind, cached_releases(self.cache, &settings.engine_sources, kind));
        if version.is_none() {
            let published = published_releases(&settings.client, &settings.engine_sources, kind);
            version = match published.await {
                Ok(published) => self.newest(kind, published),
                // A mirror without a release index can still serve a version that is named exactly.
                Err(problem) => Some(self.newest(kind, self.named(kind)).ok_or(problem)?),
            };
        }
        let version = version.ok_or_else(|| {
            let required = self.clues.required(kind);
            let wanted = match &self.range {
                Some(range) if required.is_empty() => format!("`{range}`"),
                Some(range) => format!("both `{range}` and {required}"),
                None => required.to_string(),
            };
            Problem::new(format!("no release of {kind} for this platform meets {wanted}"))
                .hint("widen the constraint, or choose the other engine")
        })?;
        find(&release(kind, version.to_string()), settings, self.cache).await
    }

    /// Whether Terraform is merely the default: the job names no engine, and none has worked on the
    /// configuration.
    fn may_change_kind(&self) -> bool {
        self.request.kind.or(self.request.preferred).is_none() && !self.clues.has_history()
    }

    fn named(&self, kind: EngineKind) -> Vec<Version> {
        let all = self.range.iter().chain(self.clues.required(kind).constraints());
        all.filter_map(Constraint::exact).cloned().collect()
    }

    async fn installed(&self, kind: EngineKind) -> Option<Engine> {
        let all = all_installed(kind, self.cache).await;
        all.into_iter().filter(|engine| self.fits(engine)).max_by_key(version_of)
    }

    fn newest(&self, kind: EngineKind, versions: Vec<Version>) -> Option<Version> {
        let is_release = |version: &Version| version.pre.is_empty() && version.build.is_empty();
        versions.into_iter().filter(is_release).filter(|version| self.admits(kind, version)).max()
    }

    fn fits(&self, engine: &Engine) -> bool {
        match (&engine.build, version_of(engine)) {
            (Some(build), Some(version)) => self.admits(build.kind, &version),
            _ => self.range.is_none(),
        }
    }

    fn admits(&self, kind: EngineKind, version: &Version) -> bool {
        self.range.as_ref().is_none_or(|range| range.admits(version))
            && self.clues.required(kind).admits(version)
    }
}

fn version_of(engine: &Engine) -> Option<Version> {
    engine.build.as_ref()?.version.parse().ok()
}
