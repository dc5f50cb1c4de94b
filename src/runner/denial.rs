//! Tells the user when a failed step's output looks like a denial by the sandbox.

use anstream::adapter::strip_str;

use super::summary::Summary;
use crate::sandbox::Layers;

/// How the C library and Go word the errors that the sandbox gives.
const DENIALS: [&str; 3] =
    [": permission denied", ": read-only file system", ": operation not permitted"];
const FAILED_RENAME: &str = "invalid cross-device link";
/// This is how `ssh` reports a key that the other side has refused.
const REFUSED_KEY: &str = ": permission denied (";

pub fn hint(summary: &Summary, layers: Layers) -> Option<String> {
    layers.landlock?;
    // The engine wraps its errors, and draws a bar before each line.
    let errors = [&summary.errors[..], &summary.last_line].concat();
    let errors = strip_str(&String::from_utf8_lossy(&errors)).to_string().to_lowercase();
    let words: Vec<_> = errors.split_whitespace().filter(|word| *word != "│").collect();
    let text = words.join(" ").replace(REFUSED_KEY, "");
    if layers.refuses_renames() && text.contains(FAILED_RENAME) {
        return Some("this kernel's Landlock lets no file move to another directory; use Linux 5.19 or later, give the agent namespaces, or set its OUTRIDER_LANDLOCK_OPTIONAL".to_owned());
    }
    let tmp = if layers.namespaces {
        "/tmp"
    } else {
        "$TMPDIR, and to /tmp only in a container of its own whose agent is root"
    };
    DENIALS.iter().any(|denial| text.contains(denial)).then(|| {
        format!(
            "the sandbox may have denied that. A run can write to its folder, $HOME and {tmp}. \
             An operator grants more with the agent's OUTRIDER_ALLOW_READ, OUTRIDER_ALLOW_WRITE \
             and OUTRIDER_ALLOW_SOCKET."
        )
    })
}
