//! Layouts that work on a laptop work here, and the apply sees what the plan saw.

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::*;

#[test]
fn a_subdirectory_reaches_the_modules_and_links_above_it() {
    let folder = Folder::with("this file is never read");
    folder.configure("envs/прод 1/main.tf", "module \"net\" { source = \"../../modules/net\" }\noutput \"a\" { value = \"${module.net.name} ${local.shared}\" }");
    folder.configure(
        "modules/net/main.tf",
        "\u{feff}output \"name\" {\r\n  value = \"net\"\r\n}\r\n",
    );
    folder.configure("shared/common.tf", "locals { shared = \"linked\" }");
    symlink("shared/common.tf", folder.path("app/hop")).unwrap();
    symlink("../../hop", folder.path("app/envs/прод 1/common.tf")).unwrap();

    folder.apply().args(["--chdir", "envs/прод 1/"]).finish().succeeds();

    assert_eq!(folder.output("a"), "net linked");
}

#[test]
fn a_bad_working_directory_is_named() {
    let folder = Folder::with("");
    folder.configure("docs/README", "");
    for (directory, message) in [
        ("absent", "`absent` is not in the configuration"),
        ("../home", "`../home` is outside the configuration"),
        ("/etc", "`/etc` is outside the configuration"),
        ("docs", "no configuration files in `./docs`"),
    ] {
        folder.plan().args(["--chdir", directory]).finish().exits(1).says(message);
    }
}

#[test]
fn ignored_files_stay_behind() {
    let folder = Folder::with("output \"seen\" { value = fileset(\".\", \"*.txt\") }");
    folder.configure(".terraformignore", "*.txt\r\n!kept.txt\r\n");
    folder.configure("kept.txt", "");
    folder.configure("private.txt", "");
    folder.apply().finish().succeeds();
    assert_eq!(folder.output("seen"), serde_json::json!(["kept.txt"]));
}

#[test]
fn the_apply_finds_the_plans_files_modes_links_and_path() {
    for engine in ENGINES {
        let check = "./build/tool && test \"$(stat -c %a build/key)\" = 400 && test \"$(readlink stray)\" = /home/author && test \"$PWD\" = \"$(cat build/where)\"";
        let folder = Folder::with(&format!(
            "data \"external\" \"build\" {{ program = [\"sh\", \"build.sh\"] }}\noutput \"path\" {{ value = abspath(path.module) }}\n{}",
            provisioned("a", None, check)
        ));
        folder.configure(
            "build.sh",
            "mkdir build; echo 'echo built in the plan' > build/tool; chmod 755 build/tool; touch build/key; chmod 400 build/key\n\
             pwd -P > build/where; chmod 555 build; ln -s /home/author stray; mkfifo pipe; echo {}",
        );
        folder.apply().args(["--engine", engine]).finish().succeeds().says("built in the plan");
        folder.plan().args(["--engine", engine]).finish().succeeds().says("No changes");
    }
}

#[test]
fn providers_start_however_deep_the_data_directory_is() {
    let folder = Folder::with("resource \"random_pet\" \"a\" {}");
    let deep = folder.path(&"deep/".repeat(30));
    folder
        .plan()
        .arg("--data-dir")
        .arg(&deep)
        .env("TMPDIR", &deep)
        .finish()
        .succeeds()
        .says("1 to add");
}

#[test]
fn no_uploaded_override_or_state_displaces_the_real_state() {
    for engine in ENGINES {
        let folder = Folder::with("resource \"terraform_data\" \"a\" {}");
        folder.configure(
            "zzzz_override.tf",
            "terraform {\n  backend \"local\" { path = \"elsewhere\" }\n}",
        );
        folder.configure(
            "zzzzz_override.tofu",
            "terraform {\n  backend \"local\" { path = \"elsewhere\" }\n}",
        );
        folder.configure("terraform.tfstate", "stray");
        folder.configure("terraform.tfstate.d/old/terraform.tfstate", "stray");
        folder.write("real.tfstate", "");

        folder.apply().args(["--engine", engine, "--state", "real.tfstate"]).finish().succeeds();

        assert_eq!(resources(&serde_json::from_str(&folder.read("real.tfstate")).unwrap()), ["a"]);
        assert_eq!(folder.read("app/terraform.tfstate"), "stray");
    }
}

#[test]
fn a_run_that_swaps_its_directory_for_a_link_gets_nothing_done_there() {
    let folder = Folder::with("");
    folder.configure("env/main.tf", "resource \"terraform_data\" \"a\" {}");
    let victim = folder.write("victim/errored.tfstate", "kept");
    folder.hook(
        "pre-apply",
        &format!("cd .. && mv env moved && ln -s {:?} env", victim.parent().unwrap()),
    );

    folder
        .apply()
        .args(["--chdir", "env"])
        .finish()
        .exits(1)
        .says("replaced its own working directory");

    assert_eq!(fs::read_to_string(victim).unwrap(), "kept");
}

#[test]
fn the_environment_holds_the_runs_variables_and_a_short_list() {
    let folder = Folder::with(&provisioned("a", None, "env > GATES/env"));
    let operators = [
        ("NOMAD_TOKEN", "x"),
        ("NOMAD_META_TFC_AGENT_TOKEN", "x"),
        ("AWS_SECRET_ACCESS_KEY", "x"),
        ("TF_LOG", "trace"),
        ("SHARED", "x"),
    ];
    folder
        .apply()
        .envs(operators)
        .args(["--env", "OWN=1", "--pass-env", "SHARED", "--env", "TF_WORKSPACE=other"])
        .finish()
        .succeeds()
        .says("TF_WORKSPACE is ignored");

    let environment = folder.read("gates/env");
    // These variables are set by the shell, or depend on the machine's memory.
    let varying = ["_", "SHLVL", "OLDPWD", "GOGC", "GOMEMLIMIT"];
    let mut names: Vec<_> = environment
        .lines()
        .map(|line| line.split('=').next().unwrap())
        .filter(|name| !varying.contains(name))
        .collect();
    names.sort_unstable();
    let documented = "AWS_EC2_METADATA_DISABLED CHECKPOINT_DISABLE GIT_SSH_COMMAND GIT_TERMINAL_PROMPT HOME LANG LOGNAME OWN PATH PWD SHARED SHELL \
        TFC_RUN_ID TFC_WORKSPACE_NAME TFC_WORKSPACE_SLUG TFE_RUN_ID TF_CLI_CONFIG_FILE TF_INPUT TF_IN_AUTOMATION \
        TF_VAR_TFC_RUN_ID TF_VAR_TFC_WORKSPACE_NAME TF_VAR_TFC_WORKSPACE_SLUG TF_WORKSPACE TMPDIR USER";
    assert_eq!(names.join(" "), documented);
}

#[test]
fn the_operators_credentials_are_not_inherited_with_the_mirror() {
    let folder = Folder::with(&format!(
        "resource \"random_pet\" \"p\" {{}}\n{}",
        provisioned("a", None, "cat \"$TF_CLI_CONFIG_FILE\"")
    ));
    let config = folder.write(
        "cli.tfrc",
        provider_installation() + "credentials \"example.com\" { token = \"operator-only\" }",
    );
    folder
        .apply()
        .env("TF_CLI_CONFIG_FILE", config)
        .finish()
        .succeeds()
        .says("filesystem_mirror")
        .never_says("operator-only");
}

#[test]
fn a_provider_gets_variables_that_no_shell_can_name() {
    let folder = Folder::with(
        r#"data "external" "a" { program = ["printenv", "my-json.v1"] }
        output "seen" { value = data.external.a.result.seen }"#,
    );
    for relay in ["OUTRIDER_NO_RELAY=", "OUTRIDER_NO_RELAY=1"] {
        let mut plan = folder.plan();
        plan.args(["--env", relay, "--env", r#"my-json.v1={"seen": "yes"}"#]);
        plan.finish().succeeds().says("seen = \"yes\"");
    }
}
