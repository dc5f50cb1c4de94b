//! Where a folder's modules come from.

use std::collections::BTreeSet;
use std::path::Path;

use super::text::text_of;
use crate::hcl::{Body, module_files};
use crate::protocol::EngineKind;

/// The sources that are no local path, in the module at `root` and in those that it calls by path.
/// One that is not a plain string is given as it is written. What cannot be read is passed over,
/// since the engine will say what is wrong with it.
pub(crate) fn remote_sources(root: &Path) -> BTreeSet<String> {
    let (mut remote, mut seen) = (BTreeSet::new(), BTreeSet::new());
    let mut pending = vec![root.to_owned()];
    while let Some(directory) = pending.pop() {
        let Ok(directory) = directory.canonicalize() else { continue };
        if !seen.insert(directory.clone()) {
            continue;
        }
        for name in module_files(&directory, EngineKind::Tofu).unwrap_or_default() {
            let Ok(Some(text)) = text_of(&directory.join(&name)) else { continue };
            for call in Body::of_file(&name, &text).blocks("module", 1) {
                let Some(source) = call.body().attribute("source") else { continue };
                let source = source.as_string().unwrap_or_else(|| source.source().to_owned());
                if source.starts_with("./") || source.starts_with("../") {
                    pending.push(directory.join(source));
                } else {
                    remote.insert(source);
                }
            }
        }
    }
    remote
}
