//! Tells the masker what the modules declare: sensitive defaults to mask, and names to keep
//! readable.

use std::collections::BTreeSet;

use super::modules::Modules;
use crate::hcl::Body;
use crate::logs::Secrets;
use crate::runner::root_module::is_set;

/// Masks the defaults of the called modules' sensitive variables.
pub fn mask_defaults(secrets: &Secrets, modules: &Modules) {
    let called = modules.directories.iter().filter(|(key, _)| !key.is_empty());
    for directory in BTreeSet::from_iter(called.map(|(_, directory)| directory)) {
        for (name, text) in modules.files(directory) {
            let Some(text) = text.filter(|text| text.contains("sensitive")) else { continue };
            for block in Body::of_file(&name, &text).blocks("variable", 1) {
                let body = block.body();
                if let Some(value) =
                    body.attribute("default").filter(|_| is_set(&body, "sensitive"))
                {
                    secrets.add_expression(value);
                }
            }
        }
    }
}

/// Keeps the names of files and blocks readable, even where a secret happens to spell one. They are
/// in the configuration, so they give nothing away.
pub fn keep_names(secrets: &Secrets, modules: &Modules) {
    for directory in BTreeSet::from_iter(modules.directories.values()) {
        for (name, text) in modules.files(directory) {
            secrets.keep_readable(&format!("{name} line "));
            let file = Body::of_file(&name, text.as_deref().unwrap_or_default());
            for kind in ["resource", "data", "ephemeral"] {
                for block in file.blocks(kind, 2) {
                    keep_resource(secrets, kind, &block.labels[0], &block.labels[1]);
                }
            }
            for (kind, prefix, suffix) in
                [("module", "module.", ""), ("variable", "var.", ""), ("output", "", " = ")]
            {
                for name in file.blocks(kind, 1).iter().map(|block| &block.labels[0]) {
                    secrets.keep_readable(&format!("{prefix}{name}{suffix}"));
                    secrets.keep_readable(&format!("{kind} \"{name}\""));
                }
            }
        }
    }
}

pub fn keep_resource(secrets: &Secrets, kind: &str, r#type: &str, name: &str) {
    let prefix = if kind == "resource" { String::new() } else { format!("{kind}.") };
    secrets.keep_readable(&format!("{prefix}{}.{name}", r#type));
    secrets.keep_readable(&format!("{kind} \"{}\" \"{name}\"", r#type));
}
