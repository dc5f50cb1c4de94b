//! `TF_CLI_ARGS` and `TF_CLI_ARGS_name`, read as the engine reads them.

use std::process::Command;

use crate::support::*;

const ECHO: &str = r#"
variable "a" { default = "unset" }
resource "terraform_data" "a" { input = var.a }
output "a" { value = terraform_data.a.output }
"#;

fn apply_with(folder: &Folder, engine: &str, variables: &[&str]) -> Command {
    let mut command = folder.apply();
    command.args(["--engine", engine]);
    command.args(variables.iter().flat_map(|variable| ["--env", variable]));
    command
}

#[test]
fn a_flag_that_would_defeat_the_run_is_refused_however_it_is_written() {
    let folder = Folder::with(&provisioned("a", None, "touch GATES/applied"));
    for (variable, message) in [
        (r#"TF_CLI_ARGS_apply=-"state-out"=x"#, "passes -state-out"),
        (r"TF_CLI_ARGS_apply=--stat\e-out x", "passes -state-out"),
        ("TF_CLI_ARGS_apply=-no-color\r\n''-state=x", "passes -state"),
        ("TF_CLI_ARGS_init=-'back'end=false", "passes -backend"),
        ("TF_CLI_ARGS_apply=-help", "passes -help"),
        ("TF_CLI_ARGS_apply=--version", "passes -version"),
        ("TF_CLI_ARGS=-h", "passes -h"),
        ("TF_CLI_ARGS_apply=-var", "passes -var without a value"),
        ("TF_CLI_ARGS_plan=-var 'a=hunter2", "cannot be split into flags"),
    ] {
        let run = apply_with(&folder, "terraform", &[variable]).finish();
        run.exits(1).says(message).says("hint: ").never_says("hunter2");
    }
    folder.hook("pre-apply", r#"echo 'TF_CLI_ARGS_apply=-"state-out"=x' > "$TFC_AGENT_ENV""#);
    folder.apply().finish().exits(1).says("passes -state-out");
    assert!(!folder.path("gates/applied").exists());
}

#[test]
fn a_value_that_looks_like_a_flag_is_a_value() {
    for engine in ENGINES {
        let folder = Folder::with(ECHO);
        apply_with(&folder, engine, &["TF_CLI_ARGS_plan=-var 'a=x -state y'"]).finish().succeeds();
        assert_eq!(folder.output("a"), "x -state y");
    }
}

#[test]
fn a_flag_without_effect_gets_a_warning() {
    let folder = Folder::with(ECHO);
    let variables = ["TF_CLI_ARGS_apply=-refresh=false", "TF_CLI_ARGS_plan=-out=x -var=a=b;c"];
    apply_with(&folder, "terraform", &variables)
        .finish()
        .succeeds()
        .says("-refresh in TF_CLI_ARGS_apply is ignored")
        .says("-out in TF_CLI_ARGS_plan is ignored")
        .says("ignores what follows `;`");
    assert_eq!(folder.output("a"), "b");
}

#[test]
fn flags_that_change_the_output_or_the_lock_leave_the_apply_whole() {
    for engine in ENGINES {
        let folder = Folder::with(ECHO);
        for (value, flags) in
            ["-json", "-no-color -lock=false", "-compact-warnings"].iter().enumerate()
        {
            let plan = format!("TF_CLI_ARGS_plan={flags} -var a={value}");
            let apply = format!("TF_CLI_ARGS_apply={flags}");
            apply_with(&folder, engine, &[&plan, &apply]).finish().succeeds();
            assert_eq!(folder.output("a"), value.to_string());
        }
    }
}

#[test]
fn variables_that_only_the_plan_is_given_hold_for_the_apply() {
    for engine in ENGINES {
        let folder = Folder::with(
            "variable \"a\" {}\nvariable \"b\" {}\nvariable \"c\" {}\n\
             output \"all\" { value = \"${var.a} ${var.b} ${var.c}\" }",
        );
        folder.configure("terraform.tfvars", "a = \"weak\"\nb = \"weak\"");
        folder.configure("my prod.tfvars", "a = \"file\"\nb = \"file\"\nc = \"file\"");
        let flags = r#"TF_CLI_ARGS_plan=-var-file='my prod.tfvars' -refresh=false -var "b=it's""#;
        apply_with(&folder, engine, &[flags]).args(["--var", "c=own"]).finish().succeeds();
        assert_eq!(folder.output("all"), "file it's own");
    }
}
