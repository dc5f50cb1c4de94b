//! Which engine a run gets: by constraint, by `required_version`, by a version file, by its state.

use std::process::Command;

use serde_json::{Value, json};

use super::publisher::{PROCESSOR, Signer, sha256, zip_of};
use super::site::Site;
use crate::support::*;

const ONE: &str = "resource \"terraform_data\" \"a\" {}\n";

/// A release site for both engines, and a folder to run.
struct Mirror {
    folder: Folder,
    site: Site,
    signer: Signer,
}

fn installed_version(engine: &str) -> String {
    let about = clean_command(tool(engine)).args(["version", "-json"]).finish().succeeds();
    text(&serde_json::from_str::<Value>(&about.stdout).unwrap()["terraform_version"])
}

fn title(engine: &str) -> &'static str {
    if engine == "tofu" { "OpenTofu" } else { "Terraform" }
}

/// The real engine behind a script that calls itself `version`.
fn posing_as(engine: &str, version: &str) -> String {
    let answer = format!("{} v{version}\\non linux_{PROCESSOR}\\n", title(engine));
    format!("[ \"$1\" != version ] || exec printf '{answer}'\nexec {:?} \"$@\"", tool(engine))
}

fn requiring(constraint: &str) -> String {
    format!("terraform {{\n  required_version = \"{constraint}\"\n}}\n")
}

impl Mirror {
    fn new() -> Self {
        let mirror = Self { folder: Folder::with(ONE), site: Site::http(), signer: Signer::new() };
        mirror.folder.write("keys.asc", mirror.signer.public_key());
        mirror
    }

    /// Publishes `versions`. The index also lists a newer release for another platform.
    fn publish(&self, engine: &str, versions: &[&str]) {
        for version in versions {
            let script = format!("#!/bin/sh\n{}\n", posing_as(engine, version));
            let zip = zip_of(&[(engine, script.as_bytes())]);
            let (prefix, signature) = if engine == "tofu" { ("v", "gpgsig") } else { ("", "sig") };
            let path = |suffix: &str| format!("/{prefix}{version}/{engine}_{version}_{suffix}");
            let sums = format!("{}  {engine}_{version}_linux_{PROCESSOR}.zip\n", sha256(&zip));
            self.site.put(&path(&format!("SHA256SUMS.{signature}")), self.signer.sign(&sums));
            self.site.put(&path("SHA256SUMS"), sums);
            self.site.put(&path(&format!("linux_{PROCESSOR}.zip")), zip);
        }
        let all = versions.iter().map(|version| (*version, "linux")).chain([("1.9.99", "darwin")]);
        let (file, versions): (_, Value) = if engine == "tofu" {
            let entry =
                |(id, os)| json!({"id": id, "files": [format!("tofu_{id}_{os}_{PROCESSOR}.zip")]});
            ("/api.json", all.map(entry).collect())
        } else {
            let entry = |(id, os)| (id, json!({"builds": [{"os": os, "arch": PROCESSOR}]}));
            ("/index.json", all.map(entry).collect())
        };
        self.site.put(file, json!({"versions": versions}).to_string());
    }

    fn settings(&self) -> [(&'static str, String); 4] {
        [
            ("OUTRIDER_TERRAFORM_MIRROR", self.site.url()),
            ("OUTRIDER_TOFU_MIRROR", self.site.url()),
            ("OUTRIDER_SIGNING_KEYS", self.folder.path("keys.asc").display().to_string()),
            ("OUTRIDER_ALLOW_READ", tools().display().to_string()),
        ]
    }

    fn plan(&self, arguments: &[&str]) -> Command {
        let mut command = self.folder.plan();
        command.envs(self.settings()).args(arguments);
        command
    }

    /// A `PATH` on which each engine is the real one under another version.
    fn path_with(&self, engines: &[(&str, &str)]) -> String {
        let install = |(engine, version): &(&str, &str)| {
            self.folder
                .write_script(&format!("{engine}-{version}/{engine}"), &posing_as(engine, version));
            self.folder.path(&format!("{engine}-{version}")).display().to_string() + ":"
        };
        engines.iter().map(install).collect::<String>() + "/usr/bin:/bin"
    }
}

#[test]
fn a_constraint_takes_the_installed_engine_then_a_cached_one_then_the_newest_release() {
    for engine in ENGINES {
        let mirror = Mirror::new();
        mirror.publish(engine, &["1.9.2", "1.9.10", "1.9.11-rc1", "1.10.0"]);
        let run = |pin| mirror.plan(&["--engine", engine, "--engine-version", pin]).finish();
        let chosen = |version: &str| format!("Engine: {} v{version} ", title(engine));

        run("~> 1.9").succeeds().says(&chosen(&installed_version(engine)));
        assert_eq!(mirror.site.take_requests(), []);
        run("~> 1.9.0").succeeds().says(&chosen("1.9.10"));
        assert_eq!(mirror.site.take_downloads(), 1);
        run(">= 1.9, < 1.11").succeeds().says(&chosen("1.9.10"));
        assert_eq!(mirror.site.take_requests(), []);
        run("~> 1.8.0").exits(1).says("no release of").says("`~> 1.8.0`");
    }
}

#[test]
fn required_version_gets_an_engine_that_it_admits() {
    let (mirror, real) = (Mirror::new(), installed_version("terraform"));
    let folder = &mirror.folder;
    let old = mirror.path_with(&[("terraform", "1.5.7")]);
    let run = |path: &str| mirror.plan(&[]).env("PATH", path).finish();
    folder.configure("main.tf", "module \"m\" { source = \"./m\" }\n");
    folder.configure("m/main.tf", &(requiring(">= 1.10") + ONE));
    folder.configure("versions.tf", &requiring("< 1.0"));
    folder.configure("versions_override.tf.json", r#"{"terraform": {"required_version": "< 2"}}"#);

    run(&old).says("does not meet `required_version` `< 2` and `>= 1.10`").says("index.json");
    let both = mirror.path_with(&[("terraform", "1.5.7"), ("terraform", "1.12.0")]);
    run(&both).succeeds().says("Engine: Terraform v1.12.0");

    mirror.publish("terraform", &["1.9.0", &real, "2.0.0"]);
    let applied = mirror.plan(&["--apply"]).env("PATH", &old).finish().succeeds();
    assert_eq!(applied.output().matches(&format!("Engine: Terraform v{real} ")).count(), 2);
    applied.says("note: the installed Terraform v1.5.7").says("1 added");

    // Terraform wrote the state, so the run does not switch to an OpenTofu that would fit.
    folder.configure("m/main.tf", &(requiring(&installed_version("tofu")) + ONE));
    mirror
        .plan(&[])
        .finish()
        .exits(1)
        .says("no release of Terraform")
        .says("Unsupported Terraform Core version");
    std::fs::remove_file(folder.path("app/terraform.tfstate")).unwrap();
    mirror.plan(&[]).finish().succeeds().says("Engine: OpenTofu");
}

#[test]
fn a_terraform_that_fits_is_fetched_before_an_installed_opentofu_is_taken() {
    let mirror = Mirror::new();
    let path = mirror.path_with(&[("terraform", "1.5.7"), ("tofu", "1.9.2")]);
    let run = || mirror.plan(&[]).env("PATH", &path).finish().succeeds();
    mirror.folder.configure("versions.tf", &requiring(">= 1.9"));
    run().says("index.json").says("so this run takes OpenTofu").says("Engine: OpenTofu v1.9.2");
    mirror.publish("terraform", &["1.9.10"]);
    run().says("Engine: Terraform v1.9.10");
}

#[test]
fn a_release_that_is_required_outright_needs_no_list() {
    let (mirror, real) = (Mirror::new(), installed_version("terraform"));
    mirror.publish("terraform", &[&real]);
    mirror.site.put("/index.json", "<html>".to_owned());
    mirror.folder.configure("versions.tf", &requiring(&format!("= {real}")));
    let path = mirror.path_with(&[("terraform", "1.5.7")]);
    let run = mirror.plan(&[]).env("PATH", path).finish();
    run.succeeds().says(&format!("Engine: Terraform v{real} "));
}

#[test]
fn the_apply_keeps_to_the_plans_release_when_a_better_one_has_come() {
    let mirror = Mirror::new();
    mirror.publish("terraform", &["1.9.2"]);
    let path = mirror.path_with(&[("terraform", "1.9.8")]);
    let program = mirror.folder.path("terraform-1.9.8/terraform");
    std::fs::rename(&program, mirror.folder.path("later")).unwrap();
    mirror.folder.hook("post-plan", &pause_at("planned"));
    let mut run =
        mirror.plan(&["--apply", "--engine-version", "~> 1.9.0"]).env("PATH", path).start();

    mirror.folder.await_gate("planned");
    std::fs::rename(mirror.folder.path("later"), &program).unwrap();
    mirror.folder.open_gate("go");

    run.wait().succeeds().says("1 added").says("v1.9.2").never_says("v1.9.8");
}

#[test]
fn a_version_file_is_followed_when_asked_and_else_compared() {
    let mirror = Mirror::new();
    mirror.publish("terraform", &["1.9.2", "1.9.10"]);
    mirror.publish("tofu", &["1.9.2"]);
    let folder = &mirror.folder;
    folder.configure("env/main.tf", ONE);
    let plain = || mirror.plan(&["--chdir", "env"]).finish().succeeds();
    let follow = || mirror.plan(&["--chdir", "env", "--engine-version", "from-file"]).finish();
    follow().exits(1).says("has no `.terraform-version` or `.opentofu-version`");

    folder.configure(".opentofu-version", "1.9.2\n");
    plain().says("asks for OpenTofu 1.9.2, and this run has Terraform").says("from-file");
    follow().succeeds().says("Engine: OpenTofu v1.9.2").never_says("warning:");

    folder.configure(".terraform-version", &installed_version("terraform"));
    plain().never_says("warning:");
    folder.configure("env/.terraform-version", "\u{feff}# Pinned.\r\n\r\nv1.9.2\r\n");
    plain().says("\"env/.terraform-version\" asks for Terraform v1.9.2");
    follow().succeeds().says("Engine: Terraform v1.9.2");
    folder.configure("env/.terraform-version", "1.9");
    follow().succeeds().says("Engine: Terraform v1.9.2");
    folder.configure("env/.terraform-version", "latest:^1.9");
    follow().exits(1).says("names no version that Outrider can follow");
}

#[test]
fn a_local_run_keeps_to_the_engine_that_wrote_the_state() {
    for main_tf in [ONE, "resource \"random_pet\" \"a\" {}"] {
        let folder = Folder::with(main_tf);
        folder.apply().args(["--engine", "tofu"]).finish().succeeds();
        folder.plan().finish().succeeds().says("Engine: OpenTofu").says("No changes");
    }
    let folder = Folder::with("resource \"random_pet\" \"a\" {}");
    folder.apply().finish().succeeds().says("Engine: Terraform");
    folder.plan().args(["--engine", "tofu"]).finish().says("Terraform wrote the state");

    let folder = Folder::with(ONE);
    std::fs::rename(folder.path("app/main.tf"), folder.path("app/main.tofu")).unwrap();
    folder.plan().finish().succeeds().says("Engine: OpenTofu").says("1 to add");
}
