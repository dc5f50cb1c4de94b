//! Tells the operator what is happening. A closed output is no reason to stop half way.

use std::io::Write;

use crate::checks::{self, Finding};
use crate::problem::Result;

pub fn step(what: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "==> {what}");
}

pub fn detail(text: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "    {}", text.to_string().replace('\n', "\n    "));
}

/// Shows the findings, and fails if any is a failure.
pub fn findings(findings: &[Finding]) -> Result<()> {
    findings.iter().for_each(detail);
    checks::verdict(findings)
}
