//! Checks a failed plan against the types that relays left out of their providers' schemas.
//!
//! An engine cannot work on a type without its schema. It fails, and names the type. So narrowing
//! needs no list of the releases that it suits: each plan shows whether it did.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use crate::problem::Result;
use crate::relay::OMITTED_TYPES;
use crate::runner::session::Ended;
use crate::runner::workbench::Workbench;
use crate::runner::workdir::files::{open_regular, remove};
use crate::runner::workdir::{PLAN, RELAY_NOTES, job_relay_notes};
use crate::sandbox::Exit;

const MAX_LIST_BYTES: u64 = 16 << 20;

/// An omitted type that the plan's errors name.
pub fn missed_type(bench: &Workbench<'_>, plan: &Ended) -> Option<String> {
    if plan.exit != Exit::Code(1) || bench.context.stop.reason().is_some() {
        return None;
    }
    let list = open_regular(bench.workdir.root(), &job_relay_notes().join(OMITTED_TYPES)).ok()?;
    let errors = String::from_utf8_lossy(&plan.summary.errors);
    let errors = anstream::adapter::strip_str(&errors).to_string();
    let words: HashSet<_> = errors.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    let mut omitted = BufReader::new(list.take(MAX_LIST_BYTES)).lines().map_while(Result::ok);
    omitted.find(|name| !name.is_empty() && words.contains(name.as_str()))
}

/// Makes the relays ask their providers for the schemas again.
pub fn forget_schemas(bench: &Workbench<'_>) -> Result<()> {
    remove(&bench.workdir.real(Path::new(PLAN).join(RELAY_NOTES)))
}
