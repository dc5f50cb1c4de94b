//! `cargo install`. It compiles the crate twice more, which is too slow for every run:
//! `scripts/test -- --ignored installed::`

use std::path::Path;
use std::process::Command;

use super::harness::*;
use crate::support::{Launch, Scratch, repository};

/// The features that the tests add to the dependencies. Naming them saves compiling those again.
const FEATURES: &str = "--features=axum/http2,reqwest/blocking,tokio/test-util";

/// Runs cargo with the caller's environment, for its registry settings and compiled dependencies.
fn cargo(arguments: &[&str]) {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(repository()).env("CARGO_TARGET_DIR", target).args(arguments);
    // The documented command sets this, since `cargo install --git` reads no `.cargo/config.toml`.
    cargo.env("AWS_LC_SYS_NO_JITTER_ENTROPY", "1");
    assert!(cargo.status().unwrap().success(), "cargo {arguments:?}");
}

#[test]
#[ignore = "compiles the crate twice"]
fn a_package_and_a_git_url_each_give_a_binary_that_applies() {
    let sources = Scratch::new();
    let root = sources.root().to_str().unwrap();
    let name = concat!("outrider-", env!("CARGO_PKG_VERSION"));
    cargo(&["package", "--locked", "--no-verify", "--allow-dirty", "--target-dir", root]);
    sources.command("tar").args(["-xf", &format!("package/{name}.crate")]).finish().succeeds();
    let mut clone = sources.command("git");
    clone.args(["-c", "safe.directory=*", "clone"]).arg(repository()).arg("clone");
    clone.finish().succeeds();

    let origins = [format!("--path={root}/{name}"), format!("--git=file://{root}/clone")];
    let installations = origins.map(|origin| {
        let scratch = Scratch::new();
        let root = scratch.root().to_str().unwrap();
        cargo(&["install", "--debug", "--locked", FEATURES, "--root", root, &origin]);
        scratch
    });
    drop(sources);

    for scratch in installations {
        let site = Site::start(&scratch, |server| {
            let mut installed = scratch.command(scratch.path("bin/outrider"));
            installed.args(server.get_args());
            *server = installed;
        });
        let app = site.workspace("terraform", "app", ONE_RESOURCE);
        app.run("apply -auto-approve").succeeds().says("1 added").says("Landlock");
    }
}
