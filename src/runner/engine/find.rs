//! Finds the engine that a job asks for.

use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use super::build::Build;
use crate::cache::{Cache, CachedEngine, fetch_engine};
use crate::problem::{Explain, Problem, Result};
use crate::protocol::{EngineKind, EngineRequest};
use crate::runner::settings::{EngineChoice, Settings};

const VERSION_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Engine {
    pub program: PathBuf,
    /// The real engine, if `program` only starts it.
    pub wrapped: Option<PathBuf>,
    /// Unset for a downloaded engine, which may be asked for its version only inside the sandbox.
    pub build: Option<Build>,
    /// Whether the operator named this engine by its path. It is then not swapped for one that fits
    /// better.
    pub is_named: bool,
    _cached: Option<CachedEngine>,
}

impl Engine {
    fn installed(program: PathBuf, wrapped: Option<PathBuf>, build: Build) -> Self {
        Self { program, wrapped, build: Some(build), is_named: false, _cached: None }
    }
}

/// Downloads the job's URL if it has one. Otherwise takes the installed engine if that has the
/// pinned version, or else downloads that release.
#[tracing::instrument(skip_all, fields(metric = "terraform.setup_terraform_binary"))]
pub async fn find(request: &EngineRequest, settings: &Settings, cache: &Cache) -> Result<Engine> {
    if request.url.is_none() {
        let installed = installed(request, settings.engine.as_ref(), cache).await;
        let Some(version) = &request.version else { return installed };
        if let Ok(engine) = installed
            && engine
                .build
                .as_ref()
                .is_some_and(|build| build.version == version.trim_start_matches('v'))
        {
            return Ok(engine);
        }
    }
    let cached = fetch_engine(cache, &settings.client, &settings.engine_sources, request).await?;
    Ok(Engine {
        program: cached.program().to_owned(),
        wrapped: None,
        build: None,
        is_named: false,
        _cached: Some(cached),
    })
}

async fn installed(
    request: &EngineRequest,
    choice: Option<&EngineChoice>,
    cache: &Cache,
) -> Result<Engine> {
    if let Some(EngineChoice::Program(program)) = choice {
        let engine = examine(program, cache).await?;
        if request.kind.is_none() || request.kind == engine.build.as_ref().map(|build| build.kind) {
            return Ok(Engine { is_named: true, ..engine });
        }
    }
    let kinds: Vec<_> = match request.kind {
        Some(kind) => vec![kind],
        None => {
            request.preferred.into_iter().chain([EngineKind::Terraform, EngineKind::Tofu]).collect()
        }
    };
    let program =
        kinds.iter().find_map(|kind| on_path(kind.program()).next()).ok_or_else(|| {
            let wanted =
                request.kind.map_or("neither `terraform` nor `tofu` is".to_owned(), |kind| {
                    format!("`{}` is not", kind.program())
                });
            Problem::new(format!("{wanted} on PATH"))
                .hint("install it, or give its path with --engine or OUTRIDER_ENGINE")
        })?;
    examine_on_path(&program, cache).await
}

/// Every engine of this kind on `PATH` that works.
pub async fn all_installed(kind: EngineKind, cache: &Cache) -> Vec<Engine> {
    let mut all = Vec::new();
    for program in on_path(kind.program()) {
        all.extend(examine_on_path(&program, cache).await);
    }
    all
}

async fn examine_on_path(program: &Path, cache: &Cache) -> Result<Engine> {
    let mut engine = examine(program, cache).await?;
    // A version manager cannot work without the operator's home, so the run gets the engine itself.
    engine.program = engine.wrapped.take().unwrap_or(engine.program);
    Ok(engine)
}

pub fn on_path(name: &str) -> impl Iterator<Item = PathBuf> {
    let executable = |path: &PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    let path = std::env::var_os("PATH");
    let directories: Vec<_> = path.iter().flat_map(std::env::split_paths).collect();
    directories.into_iter().map(move |directory| directory.join(name)).filter(executable)
}

/// Runs an installed program's `version` command, to learn its build and whether it is a wrapper.
async fn examine(program: &Path, cache: &Cache) -> Result<Engine> {
    let examined = async {
        let program = std::path::absolute(program)?;
        let real_path = fs_err::canonicalize(&program)?;
        let note = cache.version_of(&program);
        if let Some(build) = Build::recall(note.as_ref()) {
            return Ok(Engine::installed(program, None, build));
        }
        let is_setting = |name: &OsStr| {
            ["TF_", "TFC_", "NOMAD_"]
                .iter()
                .any(|prefix| name.to_string_lossy().starts_with(prefix))
        };
        let output = tokio::process::Command::new(&program)
            .arg("version")
            .env_clear()
            .envs(std::env::vars_os().filter(|(name, _)| !is_setting(name)))
            .envs([
                ("CHECKPOINT_DISABLE", "1"),
                ("TF_LOG", "info"),
                ("TF_CLI_CONFIG_FILE", "/dev/null"),
            ])
            .stdin(Stdio::null())
            .process_group(0)
            .kill_on_drop(true)
            .output();
        let output = tokio::time::timeout(VERSION_TIMEOUT, output)
            .await
            .explain("its `version` command hangs")??;
        let started = logged_program(&String::from_utf8_lossy(&output.stderr));
        let is_engine = started.iter().flat_map(|it| it.canonicalize()).any(|it| it == real_path);
        // A wrapper's answer is not remembered: it can start another engine without changing itself.
        let note = note.filter(|_| is_engine);
        let build = Build::parse_and_remember(&String::from_utf8_lossy(&output.stdout), note)?;
        let wrapped = started.filter(|_| !is_engine);
        Ok::<_, Problem>(Engine::installed(program, wrapped, build))
    };
    examined
        .await
        .explain(format_args!("cannot use `{}` as the engine", program.display()))
        .hint("give `terraform`, `tofu` or the path of either with --engine or OUTRIDER_ENGINE")
}

/// The path by which the engine was started, which it logs at level `info`.
fn logged_program(log: &str) -> Option<PathBuf> {
    let (_, arguments) = log.split_once("CLI args: []string{\"")?;
    let path = PathBuf::from(arguments.split_once('"')?.0);
    (path.is_absolute() && path.is_file()).then_some(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_wrapper_of_any_size_is_told_from_its_engine_and_asked_each_time() {
        let directory = tempfile::tempdir().unwrap();
        let at = |name: &str| directory.path().join(name);
        // A shell writes the scripts: a file that this process has open for writing cannot be run.
        let scripts = r#"
            cat >engine <<-'END'
#!/bin/sh
echo 'OpenTofu v1.9.0'; echo "CLI args: []string{\"$0\"}" >&2
END
            printf '#!/bin/sh\nexec %s/engine "$@"\n' "$PWD" >wrapper
            truncate --size=100M wrapper; chmod +x engine wrapper; ln -s engine link"#;
        let mut shell = std::process::Command::new("sh");
        assert!(shell.args(["-ec", scripts]).current_dir(at("")).status().unwrap().success());
        let cache = Cache::open(&at("cache"), 0).unwrap();
        let real_engine = at("engine").canonicalize().unwrap();

        for (name, wrapped) in [("engine", None), ("link", None), ("wrapper", Some(real_engine))] {
            assert_eq!(examine(&at(name), &cache).await.unwrap().wrapped, wrapped, "{name}");
            let remembered = Build::recall(cache.version_of(&at(name)).as_ref());
            assert_eq!(remembered.is_some(), wrapped.is_none(), "{name}");
        }
    }
}
