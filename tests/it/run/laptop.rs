//! What the agent adds to a run does not show, and what the operator gives it arrives.

use serde_json::json;

use crate::support::*;

#[test]
fn no_pattern_finds_the_backends_override_in_the_plan_or_the_apply() {
    let main = r#"
        resource "terraform_data" "json" { for_each = fileset(path.module, "*.json") }
        resource "terraform_data" "late" { input = "*" }
        output "tf" { value = fileset(path.module, "*.tf") }
        output "at_apply" { value = fileset(path.module, terraform_data.late.output) }
    "#;
    for engine in ENGINES {
        for backend in ["", "terraform {\n  backend \"s3\" {}\n}\n"] {
            let folder = Folder::with(&format!("{backend}{main}"));
            folder.configure("policy.json", "{}");
            folder.write("real.tfstate", "");
            folder.hook("post-apply", &format!("{engine} output -json > GATES/outputs"));

            folder
                .apply()
                .args(["--engine", engine, "--state", "real.tfstate"])
                .finish()
                .succeeds();

            let state = serde_json::from_str(&folder.read("real.tfstate")).unwrap();
            assert_eq!(resources(&state), ["json", "late"]);
            let outputs: serde_json::Value =
                serde_json::from_str(&folder.read("gates/outputs")).unwrap();
            assert_eq!(outputs["tf"]["value"], json!(["main.tf"]));
            assert_eq!(outputs["at_apply"]["value"], json!(["main.tf", "policy.json"]));
        }
    }
}

#[test]
fn a_plan_that_ends_before_it_has_a_backend_does_not_hang() {
    let folder = Folder::with("");
    let mut plan = folder.plan();
    plan.args(["--env", "TF_CLI_ARGS_plan=-no-such-flag"]);
    plan.finish().exits(1).says("flag provided but not defined");
}

#[test]
fn a_run_without_providers_has_the_operators_provider_installation() {
    let nested = "cd nested && terraform init -no-color";
    let folder = Folder::with(&provisioned("a", None, nested));
    folder.configure("nested/main.tf", "resource \"random_pet\" \"a\" {}");
    folder.hook("pre-plan", "grep -q filesystem_mirror \"$TF_CLI_CONFIG_FILE\"");
    folder.apply().finish().succeeds().says("Installed hashicorp/random");
}

#[test]
fn a_module_above_the_folder_points_to_the_working_directory() {
    for engine in ENGINES {
        let folder = Folder::with("module \"m\" { source = \"../modules/net\" }");
        folder.write("modules/net/main.tf", "");
        let failed = folder.plan().args(["--engine", engine]).finish().exits(1);
        failed.says("Unreadable module directory").says("set the workspace's working directory");
    }
}

#[test]
fn a_file_that_only_the_laptop_has_is_explained() {
    for engine in ENGINES {
        let folder = Folder::with("output \"key\" { value = file(\"~/.ssh/id.pub\") }");
        folder.write("home/.ssh/id.pub", "");
        folder.plan().args(["--engine", engine]).finish().exits(1).says("only the uploaded folder");
    }
}

#[test]
fn lists_of_names_and_paths_take_the_usual_separators() {
    let folder = Folder::with("");
    folder
        .hook("pre-plan", "echo \"got $A$B$C$D$E\" $(cat \"$ROOT\"/one/f ~/two/f \"$ROOT\"/a,b/f)");
    for (directory, text) in [("one", "x"), ("home/two", "y"), ("a,b", "z")] {
        folder.write(&format!("{directory}/f"), text);
    }
    folder
        .plan()
        .envs([("A", "1"), ("B", "2"), ("C", "3"), ("D", "4"), ("E", "5")])
        .env("ROOT", folder.root())
        .env("OUTRIDER_PASS_ENV", "A,B, C:D E\r\nROOT,ABSENT,")
        .env("OUTRIDER_ALLOW_READ", "one, ~/two:a,b")
        .finish()
        .succeeds()
        .says("got 12345 xyz")
        .says("ABSENT is not passed");

    for wrong in ["A=hunter2", "AWS_*", "[\"A\"]"] {
        let refused = folder.plan().args(["--pass-env", wrong]).finish().exits(2);
        refused.says("takes names alone").never_says("hunter2");
    }
}

#[test]
fn a_hook_can_export_as_a_shell_would() {
    let folder = Folder::with("");
    let lines = "\u{feff}export A=1\r\n\r\n  # a comment\n  export B=\"two words\" C='$3' # why (not)\n\
        declare -x D=\"line\nbreak\"\nE = 5\nexport E\nF=\"kept\"\nG=$as it;stands\n";
    folder.configure("exports", lines);
    folder.hook("pre-plan", "cat exports >> \"$TFC_AGENT_ENV\"");
    folder.hook("post-plan", "echo \"$A|$B|$C|$D|$E|$F|$G\" > GATES/seen");
    folder.hook("pre_apply.sh", "");

    let planned = folder.plan().finish().succeeds();

    assert_eq!(folder.read("gates/seen"), "1|two words|$3|line\nbreak|5|\"kept\"|$as it;stands\n");
    planned
        .says("the quotes are part of the value of F")
        .says("\"terraform-pre_apply.sh\" is not run");
    for wrong in [
        "export A=$PATH:hunter2",
        "export A=a hunter2",
        "export A='hunter2",
        "set A=hunter2",
        "A+=hunter2",
        "A<<hunter2",
    ] {
        folder.configure("exports", &format!("OK=1\n{wrong}\n"));
        folder.plan().finish().exits(1).says("exported: line 2 ").never_says("hunter2");
    }
}
