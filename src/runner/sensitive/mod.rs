//! Keeps the values of sensitive variables out of a run's log.

mod values;

use self::values::Names;
use super::files::blocking;
use super::prepare::Prepared;
use super::root_module::RootModule;
use super::workdir::CONFIG;

/// Call it again whenever a hook may have added a file or an export.
pub async fn mask(job: &Prepared<'_>) {
    let (log, secrets) = (job.session.context.log, job.session.context.secrets);
    let (tree, directory) = (job.workdir.real(CONFIG), job.manifest.module_dir.clone());
    let (place, engine) = ((tree.clone(), directory.clone()), job.manifest.engine.kind);
    let module = blocking(move || RootModule::inspect(&place.0, &place.1, engine)).await;
    let mut module = module.unwrap_or_else(|problem| RootModule {
        doubt: Some(problem.message().to_owned()),
        ..RootModule::default()
    });
    module.sensitive_variables.extend(job.manifest.sensitive_variables.iter().cloned());
    values::mask_defaults(secrets, &module.defaults, &module.sensitive_variables);
    let names = match module.doubt {
        Some(doubt) => {
            log.line(&format!("warning: {doubt}; so every variable is masked"));
            Names::All
        }
        None if module.sensitive_variables.is_empty() => return,
        None => Names::Only(module.sensitive_variables),
    };
    let (files, secrets) = (values::mask_given(job, &names), secrets.clone());
    let warnings = blocking(move || {
        Ok(values::mask_files(&secrets, (&tree.canonicalize()?, &directory), files, &names))
    });
    for warning in warnings.await.into_iter().flatten() {
        log.line(&format!("warning: {warning}"));
    }
}
