//! Finding the installed engine, and holding the apply to the plan's.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::*;

const ONE: &str = "resource \"terraform_data\" \"a\" {}";

#[test]
fn the_engine_on_path_is_used_wherever_it_lives() {
    let folder = Folder::with(&provisioned("a", None, "tofu version"));
    let private = folder.shared_dir("home/.local/bin");
    fs::copy(tool("tofu"), private.join("tofu")).unwrap();
    for closed in [private.join("tofu"), folder.path("home")] {
        fs::set_permissions(closed, fs::Permissions::from_mode(0o700)).unwrap();
    }
    folder
        .apply()
        .env("PATH", &private)
        .finish()
        .succeeds()
        .says("Engine: OpenTofu")
        .says("(local-exec): OpenTofu v");
}

#[test]
fn a_version_managers_shim_leads_to_its_engine() {
    let folder = Folder::with(ONE);
    folder.write("home/.manager/chosen", tool("terraform").to_str().unwrap());
    folder.write_script(
        "home/.manager/shims/terraform",
        "read -r real < \"$HOME/.manager/chosen\"\nexec \"$real\" \"$@\"",
    );
    folder
        .apply()
        .env("PATH", folder.path("home/.manager/shims"))
        .finish()
        .succeeds()
        .says("1 added");
}

#[test]
fn a_wrapper_given_by_path_is_run_as_it_is() {
    let folder = Folder::with(ONE);
    folder.write_script(
        "wrapper",
        &format!("echo \"wrapped $1\" >&2\nexec {:?} \"$@\"", tool("tofu")),
    );
    folder
        .plan()
        .args(["--engine", "./wrapper"])
        .finish()
        .succeeds()
        .says("wrapped plan")
        .says("Engine: OpenTofu");
}

#[test]
fn a_missing_or_false_engine_is_explained() {
    let folder = Folder::with(ONE);
    folder
        .plan()
        .env("PATH", "/nowhere")
        .finish()
        .exits(1)
        .says("neither `terraform` nor `tofu` is on PATH")
        .says("hint: install it");
    folder
        .plan()
        .args(["--engine", "/bin/true"])
        .finish()
        .exits(1)
        .says("names neither Terraform nor OpenTofu");
}

#[test]
fn an_apply_with_another_engine_is_refused_before_it_changes_anything() {
    let folder = Folder::with(&provisioned("a", None, "touch GATES/applied"));
    let engine = folder.path("engine");
    symlink(tool("terraform"), &engine).unwrap();
    folder.hook("post-plan", &pause_at("planned"));
    let mut run = folder.apply().arg("--engine").arg(&engine).start();

    folder.await_gate("planned");
    fs::remove_file(&engine).unwrap();
    symlink(tool("tofu"), &engine).unwrap();
    folder.open_gate("go");

    run.wait().exits(1).says("the plan was made by Terraform v").says("this agent has OpenTofu v");
    assert!(!folder.path("gates/applied").exists());
}
