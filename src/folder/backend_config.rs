//! The `-backend-config` flags that the caller's `TF_CLI_ARGS_init` would give to `init`.

use std::path::Path;

use super::Backend;
use super::text::text_of;
use crate::cli_args::CliArgs;
use crate::hcl::Body;
use crate::problem::{Problem, Result};

const VARIABLE: &str = "TF_CLI_ARGS_init";

/// Applies the flags, which override the block. Only the `local` and `remote` backends matter here.
pub(super) fn apply(backend: &mut Backend, module: &Path) -> Result<()> {
    let is_read = ["local", "remote"].contains(&backend.kind.as_str());
    let Some(text) = std::env::var_os(VARIABLE).filter(|_| is_read) else { return Ok(()) };
    let words = text.to_str().and_then(CliArgs::split).ok_or_else(|| {
        Problem::new(format!("{VARIABLE} cannot be split into words")).hint("check its quotes")
    })?;
    let flags = words.flags().filter(|flag| flag.name == "backend-config");
    for given in flags.filter_map(|flag| flag.value).filter(|given| !given.is_empty()) {
        if let Some((name, value)) = given.split_once('=') {
            backend.set(name, value);
            continue;
        }
        let text = text_of(&module.join(given))?.ok_or_else(|| {
            Problem::new(format!("`{given}`, which {VARIABLE} names, is not a file"))
                .hint("give -backend-config a path from the root module")
        })?;
        backend.read(&Body::of_file(given, &text));
    }
    Ok(())
}
