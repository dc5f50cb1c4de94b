//! Variables arrive byte for byte, and in the documented order.

use serde_json::json;

use crate::support::*;

const AWKWARD: &str = "a \"b\" \\n \\ ${x} $${y} %{z} %%{w}\r\nEOT\n\ttab é 😀 <&> \u{1}end\n";

fn echoing(names: &[&str]) -> Folder {
    let declare = |name: &&str| {
        format!("variable \"{name}\" {{}}\noutput \"{name}\" {{ value = var.{name} }}\n")
    };
    Folder::with(&names.iter().map(declare).collect::<String>())
}

#[test]
fn values_arrive_exactly() {
    for engine in ENGINES {
        let folder =
            echoing(&["text", "empty", "map", "heredoc", "from_json", "large", "from_hcl"]);
        let large = "x".repeat(1 << 20);
        folder.write(
            "v.json",
            format!(
                "\u{feff}{:#}",
                json!({"from_json": {"k": [AWKWARD, 1.5, null]}, "large": large})
            ),
        );
        folder.write(
            "my vars.tfvars",
            "\u{feff}# note\r\nfrom_hcl = {\r\n  a = <<EOT\r\nline\r\nEOT\r\n} // note\r\n",
        );

        folder
            .apply()
            .args(["--engine", engine, "--var", &format!("text={AWKWARD}"), "--var", "empty="])
            .args([
                "--hcl-var",
                "map={ a = [1, true], \"b c\" = \"$${d}\" } # note",
                "--hcl-var",
                "heredoc=<<EOT\nx\nEOT",
            ])
            .args(["--var-file", "v.json", "--var-file", "my vars.tfvars"])
            .finish()
            .succeeds();

        assert_eq!(folder.output("text"), AWKWARD);
        assert_eq!(folder.output("empty"), "");
        assert_eq!(folder.output("map"), json!({"a": [1, true], "b c": "${d}"}));
        assert_eq!(folder.output("heredoc"), "x\n");
        assert_eq!(folder.output("from_json"), json!({"k": [AWKWARD, 1.5, null]}));
        assert_eq!(folder.output("from_hcl"), json!({"a": "line\r\n"}));
        assert!(folder.output("large") == large);
    }
}

#[test]
fn a_variable_file_means_what_it_means_to_the_engine() {
    let folder = echoing(&["a", "b", "c", "d"]);
    folder.write("v.tfvars", "a = <<-EOT\r\n  one\r\n    two\r\n  EOT\r\nb = 12345678901234567890123\r\nc = /* x */ -1e3\r\nd = \"\\U0001F600\"");
    folder.apply().args(["--var-file", "v.tfvars"]).finish().succeeds();
    folder
        .command(tool("terraform"))
        .args(["-chdir=app", "plan", "-detailed-exitcode", "-var-file=../v.tfvars"])
        .finish()
        .succeeds();
}

#[test]
fn the_runs_own_values_outrank_the_files_whose_other_values_still_count() {
    for engine in ENGINES {
        let folder = echoing(&["a", "b", "c", "d", "e"]);
        let assign = |value: &str, names: &[&str]| {
            names.iter().map(|name| format!("{name} = \"{value}\"\n")).collect::<String>()
        };
        folder.configure("terraform.tfvars", &assign("tfvars", &["a", "b", "c", "d"]));
        folder.configure("zzz.auto.tfvars", &assign("auto", &["a", "b", "c"]));
        folder.write("given.tfvars", assign("file", &["a", "b"]));

        folder
            .apply()
            .args([
                "--engine",
                engine,
                "--var",
                "b=overruled",
                "--var-file",
                "given.tfvars",
                "--var",
                "a=flag",
            ])
            .args(["--env", "TF_VAR_d=env", "--env", "TF_VAR_e"])
            .env("TF_VAR_e", "env")
            .finish()
            .succeeds();

        assert_eq!(
            ["a", "b", "c", "d", "e"].map(|name| folder.output(name)),
            ["flag", "file", "auto", "tfvars", "env"]
        );
    }
}

#[test]
fn an_ephemeral_variable_reaches_the_apply_too() {
    for engine in ENGINES {
        let folder = Folder::with(
            r#"
            variable "key" { ephemeral = true }
            resource "terraform_data" "a" {
              provisioner "local-exec" { command = "printf %s ${var.key} > GATES/key" }
            }"#,
        );
        folder
            .apply()
            .args(["--engine", engine, "--var", "key=for-one-run"])
            .finish()
            .succeeds()
            .never_says("for-one-run");
        assert_eq!(folder.read("gates/key"), "for-one-run");
    }
}

#[test]
fn a_sensitive_value_is_masked_wherever_the_engine_gets_it_from() {
    let declared = ["a", "b", "c", "d", "e", "f"]
        .map(|name| format!("variable {name:?} {{ sensitive = true }}\n"));
    let script = "cat *.tfvars* env*/*; echo \"hook $TF_VAR_c\"; echo 'hunter2 e'";
    let folder = Folder::with(&(declared.concat() + &provisioned("a", None, script)));
    folder.configure("terraform.tfvars", "a = \"hunter2-a\"\r\nother = \"in-the-clear\"\r\n");
    folder.configure("z.auto.tfvars.json", r#"{"b": {"password": "hunter2-b"}}"#);
    folder.configure("env files/prod.tfvars", "d = [\"hunter2-d\"]");
    let export = "echo TF_VAR_c=hunter2-c > \"$TFC_AGENT_ENV\"";
    folder.hook("pre-plan", &format!("{export}; echo 'f = \"hunter2-f\"' > hook.auto.tfvars"));
    folder.hook("pre-apply", export);
    let arguments = r#"TF_CLI_ARGS_plan=-var-file="env files/prod.tfvars" -var 'e=hunter2 e'"#;

    let run = folder.apply().args(["--env", arguments]).finish();

    run.succeeds().says("in-the-clear").says("hook ***").never_says("hunter2");
}

#[test]
fn a_bad_variable_is_named() {
    let folder = echoing(&["a"]);
    for (flags, message) in [
        (["--hcl-var", "a=[1,"], "variable `a` is not one HCL expression"),
        (["--var", "a b=1"], "\"a b\" cannot be the name"),
        (["--env", "TF_CLI_ARGS_apply=-state-out=x"], "passes -state-out"),
    ] {
        folder.plan().args(flags).finish().exits(1).says(message).says("hint:");
    }
    folder.plan().finish().exits(1).says("No value for required variable");
}
