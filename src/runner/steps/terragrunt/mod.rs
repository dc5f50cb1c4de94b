//! Has Terragrunt prepare a unit: fetch its source, generate its files and work out its inputs.
//!
//! Terragrunt is told to plan, but its engine is a stand-in that only reports the command. The other
//! steps then treat that command's directory as any root module. An apply gets the directory in its
//! snapshot, and does not start Terragrunt.

mod additions;
mod calls;
mod outputs;
mod tree;
mod unit;

use std::io::{BufRead, BufReader};
use std::path::Path;

use self::calls::Desk;
use self::unit::Unit;
use super::sensitive;
use crate::problem::{Explain, Problem, Result};
use crate::runner::environment::Variables;
use crate::runner::job_source::Artifact;
use crate::runner::local_backend;
use crate::runner::root_module::RootModule;
use crate::runner::session::Command;
use crate::runner::ssh::SshKey;
use crate::runner::workbench::Workbench;
use crate::runner::workdir::files::blocking;
use crate::runner::workdir::{CONFIG, STAND_IN_SOCKET, STATE, input};
use crate::stand_in::{self, Call};

const MAX_RENDERED_BYTES: u64 = 64 << 20;

/// Settings that keep Terragrunt to the one unit, and away from backends and providers.
const FIXED_SETTINGS: [(&str, &str); 8] = [
    ("TG_ALL", "false"),
    ("TG_BACKEND_BOOTSTRAP", "false"),
    ("TG_GRAPH", "false"),
    ("TG_NO_AUTO_PROVIDER_CACHE_DIR", "true"),
    ("TG_NO_AUTO_RETRY", "true"),
    ("TG_NO_TIPS", "true"),
    ("TG_NON_INTERACTIVE", "true"),
    ("TG_PROVIDER_CACHE", "false"),
];

/// Does nothing unless the workspace has Terragrunt as its wrapper.
pub async fn prepare(bench: &mut Workbench<'_>) -> Result<()> {
    let Some(program) = bench.terragrunt.clone() else { return Ok(()) };
    bench.stopwatch.begin("terragrunt");
    let context = bench.context;
    let may_be_applied =
        context.source().wants(Artifact::Snapshot) && !context.job.options.validate_only;
    bench.module_dir()?;
    let (top, directory) = (bench.workdir.real(CONFIG), bench.manifest.module_dir.clone());
    let scaffolding = blocking(move || tree::prepare(&top, &directory, may_be_applied)).await?;
    bench.workdir.hand_over(CONFIG)?;
    let env = environment(bench)?;
    let mut desk = Desk::open(bench, may_be_applied)?;

    let key = SshKey::install(context, &bench.workdir)?;
    let evaluated = evaluate(bench, &mut desk, &program, &env).await;
    key.map_or(Ok(()), SshKey::remove)?;
    let (unit, call) = evaluated?;
    scaffolding.remove()?;

    let module = adopt_module(bench, &call.directory).await?;
    let additions = additions::of(bench, &module, &unit, (call, &env), desk.outputs.secrets)?;
    bench.manifest.terragrunt = Some(additions);
    restore(bench).await
}

/// Gives the engine what Terragrunt had for it when the plan was made.
pub async fn restore(bench: &mut Workbench<'_>) -> Result<()> {
    let Some(additions) = &bench.manifest.terragrunt else { return Ok(()) };
    additions::apply(additions, bench.context, &mut bench.environment)?;
    sensitive::begin(bench).await;
    Ok(())
}

fn environment(bench: &Workbench<'_>) -> Result<Variables> {
    let mut env = bench.environment.all();
    let own = [
        ("TG_TF_PATH", bench.workdir.seen_text(input(stand_in::NAME))),
        (
            stand_in::SOCKET_VARIABLE,
            bench.workdir.seen_text(Path::new(STATE).join(STAND_IN_SOCKET)),
        ),
    ];
    for (name, value) in
        FIXED_SETTINGS.map(|(name, value)| (name, value.to_owned())).into_iter().chain(own)
    {
        if env.insert(name.to_owned(), value.clone()).is_some_and(|given| given != value) {
            bench
                .context
                .log
                .line(&format!("warning: {name} is ignored, since the agent decides it"));
        }
    }
    if env.contains_key("TG_DOWNLOAD_DIR") {
        return Err(Problem::new(
            "TG_DOWNLOAD_DIR would put the module where its apply cannot find it",
        )
        .hint("remove that variable"));
    }
    let no_colour = (!bench.context.settings.colour).to_string();
    for (name, value) in
        [("TG_LOG_LEVEL", "warn"), ("TG_LOG_FORMAT", "bare"), ("TG_NO_COLOR", &no_colour)]
    {
        env.entry(name.to_owned()).or_insert_with(|| value.to_owned());
    }
    Ok(env)
}

/// Asks for the unit's settings first, so that no hook runs in a unit that will be refused.
async fn evaluate(
    bench: &mut Workbench<'_>,
    desk: &mut Desk<'_>,
    program: &Path,
    env: &Variables,
) -> Result<(Unit, Call)> {
    let command = |words: &[&str]| {
        let args = words.iter().map(|&word| word.to_owned()).collect();
        Command::new(format!("`terragrunt {}`", words[0]), program, args, env.clone())
    };
    let rendered = bench.private.path().join("unit.json");
    let capture = Some(fs_err::File::create(&rendered)?.into_file());
    desk.attend(&mut bench.session, Command { capture, ..command(&["render", "--json"]) }).await?;
    if fs_err::metadata(&rendered)?.len() > MAX_RENDERED_BYTES {
        return Err(Problem::new(
            "the unit's configuration is larger than 64 MiB once it is evaluated",
        )
        .hint("read large files in the module, and not in `locals` or `inputs`"));
    }
    // `run_cmd` prints to the same stream, before the one line of JSON.
    let last = BufReader::new(fs_err::File::open(&rendered)?).split(b'\n').last();
    let unit: Unit = serde_json::from_slice(&last.transpose()?.unwrap_or_default())
        .map_err(|_| Problem::new("what `terragrunt render` has printed is not understood"))
        .hint("use Terragrunt 1.0 or later, and give `run_cmd` the argument --terragrunt-quiet")?;
    unit.check(bench.manifest.engine.kind, desk.outputs.may_be_applied)?;

    // This flag is for `prevent_destroy`. The step that plans passes it again.
    let destroy = bench.context.job.options.destroy.then_some("-destroy");
    let words = Vec::from_iter(["run", "--", "plan"].into_iter().chain(destroy));
    desk.attend(&mut bench.session, command(&words)).await?;
    let call = desk.plan.take().ok_or_else(|| {
        Problem::new("Terragrunt has left this unit out").hint("look at its `exclude` block")
    })?;
    Ok((unit, call))
}

/// Makes `directory`, as the run sees it, the root module, and gives it the local backend.
async fn adopt_module(bench: &mut Workbench<'_>, directory: &Path) -> Result<RootModule> {
    let (context, workdir) = (bench.context, &bench.workdir);
    let relative = tree::Top::of(workdir).relative(directory).ok_or_else(|| {
        Problem::new("Terragrunt has put the module outside the configuration")
            .hint("remove `download_dir`")
    })?;
    bench.session.directory = workdir.seen(Path::new(CONFIG).join(&relative));
    bench.manifest.module_dir = relative.clone();
    let module_dir = bench.module_dir()?;
    let (top, engine) = (workdir.real(CONFIG), bench.manifest.engine.kind);
    let module = blocking(move || RootModule::inspect(&top, &relative, engine)).await?;
    if !module.has_files {
        return Err(Problem::new(format!("the unit's module has no files that {engine} reads"))
            .hint("check its `source`, and the workspace's engine"));
    }
    local_backend::remove_uploaded_state(&module_dir)?;
    if context.job.carries_state() {
        local_backend::refuse_encryption(module.encrypts_state)?;
        if let (Some(backend), None) = (&module.backend, &bench.manifest.state) {
            context.log.line(&format!(
                "warning: the unit's `{backend}` backend is not used, and this workspace has no state yet\n\
                 hint: if the unit has been applied before, do not apply this plan, but store its state with `outrider state push`\n"
            ));
        }
        let name = local_backend::install(workdir, &module_dir, &module)?;
        workdir.hand_over(module_dir.join(&name))?;
        bench.manifest.hidden_override = Some(name).filter(|_| !bench.engine_is_wrapped());
    }
    bench.manifest.sensitive_variables = module.sensitive_variables.clone();
    bench.manifest.ephemeral_variables = module.ephemeral_variables.clone();
    Ok(module)
}
