//! No protection depends on what a configuration's expressions are.

use crate::support::*;

const CHECKED: &str = r#"
variable "p" {
  sensitive = true
  validation {
    condition     = length(var.p) < 4
    error_message = "Too long."
  }
}
"#;

fn awkward_locals() -> String {
    let deep = format!("{}1{}", "[".repeat(300), "]".repeat(300));
    let padding = format!("# {}\n", "x".repeat(1 << 10)).repeat(4200);
    format!(
        r#"
locals {{
  a = {{ for k, n in {{ x = 1 }} : k => n > 0
    ? "a"
    : "b" }}
  b = <<END
END IF;
END
  c = 5 % 0
  d = {deep}
}}
{padding}"#
    )
}

#[test]
fn a_sensitive_variable_is_found_among_any_expressions() {
    let folder = Folder::with(&(awkward_locals() + CHECKED));
    let run = folder.plan().args(["--var", "p=hunter2-p"]).finish();
    run.exits(1).says("Too long.").never_says("hunter2").never_says("every variable");
}

#[test]
fn encryption_is_refused_among_any_expressions() {
    let folder = Folder::with(&(awkward_locals() + "terraform {\n  encryption {}\n}\n"));
    folder.plan().args(["--engine", "tofu"]).finish().exits(1).says("encrypts its state");

    folder.configure("main.tf", "");
    folder.configure("a.tf.json", r#"{"terraform": {"encryption": {}}, "terraform": {}}"#);
    folder.plan().args(["--engine", "tofu"]).finish().exits(1).says("encrypts its state");
}

#[test]
fn values_are_left_to_the_engine() {
    let declared =
        "variable \"a\" {}\nvariable \"b\" {}\noutput \"o\" { value = [var.a, var.b] }\n";
    let script = "echo hunter2-c hunter2-d";
    let folder = Folder::with(&(declared.to_owned() + &provisioned("a", None, script)));
    let sensitive = r#"{"variable": {"c": {"sensitive": "true"}}, "variable": {"d": {"sensitive": true, "default": ["hunter2-d"]}}}"#;
    folder.configure("c.tf.json", sensitive);
    folder.configure("terraform.tfvars", "c = [5 % 0, <<END\nEND IF;\nhunter2-c\nEND\n]\n");
    folder.write("b.tfvars", "b = { for k, n in { x = 1 } : k => n > 0\n ? \"a\"\n : \"b\" }\n");

    let run = folder.apply().args(["--hcl-var", "a=5 % 0", "--var-file", "b.tfvars"]).finish();

    run.succeeds().says("*** ***").never_says("hunter2");
    assert_eq!(folder.output("o"), serde_json::json!([5, {"x": "a"}]));
}

#[test]
fn in_doubt_every_variable_is_masked_and_the_log_says_so() {
    let folder = Folder::with("variable \"p\" {\n  sensitive true\n}\n");
    folder.hook("pre-plan", "echo hook hunter2-p");
    let run = folder.plan().args(["--var", "p=hunter2-p"]).finish();
    let run = run.exits(1).says("`main.tf` is not understood; so every variable is masked");
    run.says("hook ***").never_says("hunter2");

    for (name, text) in [
        ("terraform.tfvars", "p = \"hunter2-p\n"),
        ("terraform.tfvars", "p: 'hunter2-p'\n"),
        ("terraform.tfvars.json", "{\"p\": \"hunter2-p\",}"),
    ] {
        let folder = Folder::with(CHECKED);
        folder.configure(name, text);
        folder.plan().finish().exits(1).says("every value in it is masked").never_says("hunter2");
    }
}
