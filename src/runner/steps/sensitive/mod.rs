//! Keeps the values of sensitive variables out of a run's log, without masking the rest of the
//! plan.

mod declarations;
mod marks;
mod modules;
mod state;
mod trace;
mod uses;
mod values;

pub use self::marks::mark;
use self::modules::Modules;
pub use self::modules::installed_modules;
use self::values::Names;
use crate::runner::root_module::RootModule;
use crate::runner::variables::mask_value;
use crate::runner::workbench::Workbench;
use crate::runner::workdir::CONFIG;
use crate::runner::workdir::files::blocking;

/// Tells the masker of every sensitive value that is known before the first step.
pub async fn begin(bench: &Workbench<'_>) {
    let context = bench.context;
    context.job.former_values.iter().for_each(|value| mask_value(context.secrets, value));
    let has_sensitive = mask_values(bench).await || !marks::given_as_sensitive(bench).is_empty();
    let may_matter = has_sensitive || context.secrets.may_spell_a_name();
    if let Some(state) = bench.state.clone().filter(|_| may_matter) {
        let secrets = context.secrets.clone();
        // The error is ignored: the engine reports an unreadable state itself.
        let _ = blocking(move || state::learn(&secrets, &state)).await;
    }
    read_modules(bench).await;
}

/// Looks for sensitive values again, after a hook may have added a file or exported a variable.
pub async fn mask(bench: &Workbench<'_>) {
    mask_values(bench).await;
    read_modules(bench).await;
}

/// Tells the masker what the modules fetched so far declare.
pub async fn read_modules(bench: &Workbench<'_>) {
    let Ok(modules) = Modules::of(bench).await else { return };
    let secrets = bench.context.secrets.clone();
    let read = blocking(move || {
        declarations::mask_defaults(&secrets, &modules);
        if secrets.may_spell_a_name() {
            declarations::keep_names(&secrets, &modules);
        }
        Ok(())
    });
    let _ = read.await;
}

/// Masks the values of the root module's sensitive variables. Returns whether it has, or may have,
/// any.
async fn mask_values(bench: &Workbench<'_>) -> bool {
    let (log, secrets) = (bench.context.log, bench.context.secrets);
    let (tree, directory) = (bench.workdir.real(CONFIG), bench.manifest.module_dir.clone());
    let (place, engine) = ((tree.clone(), directory.clone()), bench.manifest.engine.kind);
    let module = blocking(move || RootModule::inspect(&place.0, &place.1, engine)).await;
    let mut module = module.unwrap_or_else(|problem| RootModule {
        parse_problem: Some(problem.message().to_owned()),
        ..RootModule::default()
    });
    module.sensitive_variables.extend(bench.manifest.sensitive_variables.iter().cloned());
    values::mask_defaults(secrets, &module.defaults, &module.sensitive_variables);
    let names = match module.parse_problem {
        Some(parse_problem) => {
            log.line(&format!("warning: {parse_problem}; so every variable is masked"));
            Names::All
        }
        None if module.sensitive_variables.is_empty() => return false,
        None => Names::Only(module.sensitive_variables),
    };
    let (files, secrets) = (values::mask_given(bench, &names), secrets.clone());
    let warnings = blocking(move || {
        Ok(values::mask_files(&secrets, (&tree.canonicalize()?, &directory), files, &names))
    });
    for warning in warnings.await.into_iter().flatten() {
        log.line(&format!("warning: {warning}"));
    }
    true
}
