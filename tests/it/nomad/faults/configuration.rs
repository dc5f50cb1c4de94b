//! What the users apply. Each generation creates, updates, deletes and replaces objects.
//!
//! Each `random` resource has a witness of the same name, which puts its value into the name of a
//! file in the ledger's folder: a `local_file`, or else a provisioner.

use flate2::write::GzEncoder;

use super::stage::Stage;
use super::users::Run;
use crate::support::{Launch, Scratch, tool};

/// How many `random` and `local` objects an applied generation has.
pub const OBJECTS: usize = 21;
/// The one place whose `random` object is updated, and so keeps its value for good.
pub const UPDATED: &str = "updated";

const LOCK_FILE: &str = ".terraform.lock.hcl";
const ROOT: &str = include_str!("configuration/main.tf");
const PART: &str = include_str!("configuration/part/main.tf");

/// Puts 1.2 MB into the state, as `input` and as `output`.
const BALLAST: &str = r#"resource "terraform_data" "ballast" { input = format("%600000s", "") }"#;

pub fn archive(stage: &Stage, run: &Run) -> Vec<u8> {
    let (prefix, generation) = (stage.ledger.prefix(&run.workspace), run.generation);
    // The first generation only makes something to change, so it does not linger.
    let pace = u8::from(generation > 1);
    let ballast = if run.user.is_large { BALLAST } else { "" };
    let values = format!(
        "locals {{\n prefix = {prefix:?}\n generation = {generation}\n pace = {pace}\n}}\n{ballast}\n"
    );
    let lock_file = stage.cluster.scratch.read(&format!("locks/{}/{LOCK_FILE}", run.user.engine));
    packed(&[
        ("main.tf", ROOT),
        ("part/main.tf", PART),
        ("values.tf", &values),
        (LOCK_FILE, &lock_file),
    ])
}

/// Without a lock file every plan would hash the providers.
pub fn write_lock_file(scratch: &Scratch, engine: &str) {
    scratch.write(
        &format!("locks/{engine}/main.tf"),
        "provider \"local\" {}\nprovider \"random\" {}\n",
    );
    scratch
        .command(tool(engine))
        .args([&format!("-chdir=locks/{engine}"), "init"])
        .finish()
        .succeeds();
}

pub fn packed(files: &[(&str, &str)]) -> Vec<u8> {
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for (name, text) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o644);
        tar.append_data(&mut header, name, text.as_bytes()).unwrap();
    }
    tar.into_inner().unwrap().finish().unwrap()
}
