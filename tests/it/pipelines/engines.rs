//! A workspace's engine and its version.

use super::Outrider;
use crate::server::harness::Site;

const ONE: &str = "resource \"terraform_data\" \"a\" {}\n";

#[test]
fn a_workspace_keeps_to_the_engine_that_wrote_its_state() {
    let site = Site::start(&[]);
    let project = site.project("tofu", "app", ONE);
    project.run(&["apply", "-auto-approve"]).succeeds();
    site.scratch.write("f/main.tf", format!("{ONE}output \"a\" {{ value = 1 }}"));
    site.ok("submit f -w app --apply").says("Engine: OpenTofu").never_says("Engine: Terraform");
    site.ok("state rollback -w app 2");

    let colleague = site.project("terraform", "app", ONE);
    colleague
        .run(&["plan"])
        .succeeds()
        .says("OpenTofu wrote this workspace's state")
        .says("--engine tofu");
    site.ok("submit f -w app").says("Engine: OpenTofu");
    site.ok("workspace update app --engine-version >=␣1.6");
    assert_eq!(site.json("workspace show app")["engine"], "tofu");

    site.ok("workspace create moved --execution-mode local");
    site.project("tofu", "moved", ONE).run(&["apply", "-auto-approve"]).succeeds();
    site.ok("workspace update moved --execution-mode remote");
    let job = site.ok("submit f -w moved").says("Engine: OpenTofu");
    job.never_says("warning:");
}

#[test]
fn the_stock_clis_write_state_under_a_constraint_or_a_version_file() {
    // Every version here is the installed one; the mirror is there in case that is misjudged.
    let nowhere = crate::support::WebSite::plain(axum::Router::new());
    let mirror = format!("http://127.0.0.1:{}", nowhere.port);
    let site =
        Site::start(&[("OUTRIDER_TERRAFORM_MIRROR", &mirror), ("OUTRIDER_TOFU_MIRROR", &mirror)]);
    for (engine, file, title) in [
        ("terraform", ".terraform-version", "Terraform"),
        ("tofu", ".opentofu-version", "OpenTofu"),
    ] {
        site.ok(&format!("workspace create {engine} --engine {engine} --engine-version ~>␣1.9"));
        assert_eq!(site.json(&format!("workspace show {engine}"))["terraform-version"], "~> 1.9");
        let project = site.bare_project(engine, engine, ONE);
        let cloud = std::fs::read_to_string(project.dir.join("cloud.tf")).unwrap();
        project.write("cloud.tf", &cloud.replace("cloud {", "backend \"remote\" {"));
        project.run(&["init"]).succeeds();
        project.run(&["apply", "-auto-approve"]).succeeds().says(&format!("Engine: {title}"));
        project.run(&["taint", "terraform_data.a"]).succeeds();

        site.ok(&format!("workspace update {engine} --engine= --engine-version from-file"));
        project.write(file, ">= 1.9\n");
        project.run(&["untaint", "terraform_data.a"]).succeeds();
        project.run(&["plan"]).succeeds().says(&format!("Engine: {title}")).says("No changes");

        site.ok(&format!("workspace update {engine} --engine-version ~>␣1.5.0"));
        project.run(&["taint", "terraform_data.a"]).exits(1).says("~> 1.5.0");
    }
}
