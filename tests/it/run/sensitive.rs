//! A variable that only the job calls sensitive is hidden, its configuration runs as before, and the
//! rest of the plan stays readable.

use std::process::Command;

use crate::support::*;

const NOT_TOLD: &str = "the engine is not told that it is sensitive";

fn with_secret(mut command: Command, engine: &str, value: &str) -> Finished {
    command.args(["--engine", engine, "--secret", "TF_VAR_p"]).env("TF_VAR_p", value).finish()
}

#[test]
fn the_engine_hides_whatever_is_made_of_it_now_and_before() {
    for engine in ENGINES {
        let folder = Folder::with(
            r#"
            variable "p" { type = string }
            locals { made = { backwards = strrev(var.p), start = substr(var.p, 0, 6) } }
            module "m" {
              source = "./m"
              count  = var.p == "" ? 0 : 1
              given  = local.made
            }
            resource "terraform_data" "a" {
              for_each = toset(["k"])
              input    = { hidden = [module.m[0].passed], shown = "in-the-clear" }
            }
            locals { files = [fileset(path.module, "*.json"), fileset("${path.module}/m", "*")] }
            moved {
              from = terraform_data.b
              to   = terraform_data.a
            }
            output "ids" { value = [terraform_data.a["k"].id, module.m[*].other] }
            output "made" {
              value     = local.made
              sensitive = true
            }"#,
        );
        let module = "variable \"given\" {}\noutput \"passed\" { value = var.given }\noutput \"other\" { value = 1 }\n";
        folder.configure("m/main.tf", module);

        let first = with_secret(folder.apply(), engine, "first-secret").succeeds();
        first.says("in-the-clear").never_says(NOT_TOLD).never_says("terces").never_says("first-");
        assert_eq!(folder.output("made")["backwards"], "terces-tsrif");
        with_secret(folder.plan(), engine, "first-secret").succeeds().says("No changes.");
        let second = with_secret(folder.apply(), engine, "other-secret").succeeds();
        second.says("1 to change").never_says("terces").never_says("first-").never_says("other-");
    }
}

#[test]
fn what_refuses_a_sensitive_value_still_runs() {
    let held = "resource \"terraform_data\" \"a\" { input = var.p }\n";
    let cases = [
        ("output \"o\" { value = \"${upper(var.p)}!\" }".to_owned(), "the output `o`"),
        (format!("{held}output \"o\" {{ value = terraform_data.a }}"), "the output `o`"),
        (
            "locals { l = [var.p] }\nresource \"terraform_data\" \"b\" { for_each = toset(local.l) }"
                .to_owned(),
            "`for_each` in `terraform_data.b`",
        ),
        (
            "module \"m\" {\n  source = \"./m\"\n  keys = [var.p]\n}".to_owned(),
            "`for_each` in `module.m.terraform_data.c`",
        ),
        (
            "module \"m\" {\n  source = \"./m\"\n  text = var.p\n}\noutput \"o\" { value = module.m.text }"
                .to_owned(),
            "the output `o`",
        ),
        (
            "import {\n  to = terraform_data.a\n  id = var.p\n}\nresource \"terraform_data\" \"a\" {}"
                .to_owned(),
            "`id` in `import`",
        ),
        (
            "resource \"terraform_data\" \"f\" { for_each = fileset(path.module, \"*\") }".to_owned(),
            "`fileset`",
        ),
        ("locals { l = issensitive(var.p) }".to_owned(), "`issensitive` in `local.l`"),
    ];
    for engine in ENGINES {
        let folder = Folder::with("variable \"p\" {}\n");
        folder.configure(
            "m/main.tf",
            r#"
            variable "keys" { default = [] }
            variable "text" { default = "" }
            resource "terraform_data" "c" { for_each = toset(var.keys) }
            output "text" { value = var.text }"#,
        );
        for (text, obstacle) in &cases {
            folder.configure("case.tf", text);
            let run = with_secret(folder.plan(), engine, "hunter2-p").succeeds();
            run.says(NOT_TOLD)
                .says(obstacle)
                .never_says("zzz_outrider_sensitive")
                .never_says("hunter2")
                .never_says("HUNTER2");
        }
        folder.configure("case.tf", "");
        folder.configure("case.tf.json", r#"{"output": {"o": {"value": "http://${var.p}"}}}"#);
        with_secret(folder.plan(), engine, "hunter2-p").succeeds().never_says("hunter2");
    }
}

#[test]
fn nothing_is_replaced_because_a_value_has_become_sensitive() {
    for engine in ENGINES {
        let folder = Folder::with(
            r#"
            variable "p" {}
            resource "terraform_data" "a" { input = var.p }
            resource "terraform_data" "b" {
              lifecycle { replace_triggered_by = [terraform_data.a] }
            }"#,
        );
        folder.apply().args(["--engine", engine, "--var", "p=hunter2-p"]).finish().succeeds();
        let run = with_secret(folder.plan(), engine, "hunter2-p").succeeds();
        run.says("No changes.").says("`terraform_data.b` would react");
    }
}

#[test]
fn parts_and_usual_forms_are_masked_where_the_engine_shows_them() {
    let folder = Folder::with(
        r#"
        variable "p" {}
        locals { p = jsondecode(var.p) }
        output "o" {
          value = [
            local.p, upper(local.p.password), title(local.p.password), substr(local.p.token, 3, 14),
            base64encode(local.p.password), yamlencode(local.p), base64decode(local.p.wrapped),
            split("@", split(":", local.p.url)[2])[0], sha256(local.p.password), md5(var.p),
          ]
        }"#,
    );
    let value = r#"{"password": "correct horse", "token": "a1b2c3d4e5f6g7h8i9j0",
        "wrapped": "aW5uZXIgc2VjcmV0", "url": "db://app:url-password@host/name"}"#;
    let run = with_secret(folder.plan(), "terraform", value).succeeds().says("password");
    let log = run.output().to_lowercase();
    let digests = {
        use sha2::Digest;
        [hex::encode(sha2::Sha256::digest("correct horse")), hex::encode(md5::Md5::digest(value))]
    };
    for part in
        ["horse", "d4e5f6", "y29ycmvjd", "inner secret", "url-password", &digests[0], &digests[1]]
    {
        assert!(!log.contains(part), "{part} in {log}");
    }
}

#[test]
fn a_secret_that_spells_a_name_hides_no_address() {
    for engine in ENGINES {
        let declared = "variable \"db\" { sensitive = true }\n";
        let folder = Folder::with(&format!(
            r#"{declared}
            module "postgres" {{ source = "./m" }}
            resource "terraform_data" "postgres" {{
              input = {{ postgres_user = nonsensitive(var.db.user) }}
            }}
            output "postgres_port" {{ value = 5432 }}"#
        ));
        folder.configure("m/main.tf", "resource \"terraform_data\" \"postgres_replica\" {}\n");
        let db =
            r#"db={ user = "postgres", password = "hunter2-p", mode = "create", port = 5432 }"#;
        let run = || folder.apply().args(["--engine", engine, "--hcl-var", db]).finish().succeeds();

        run()
            .says("# terraform_data.postgres will be created")
            .says("resource \"terraform_data\" \"postgres\" {")
            .says("module.postgres.terraform_data.postgres_replica: Creating...")
            .says("postgres_user = \"***\"")
            .says("postgres_port = 5432");
        folder.configure("main.tf", declared);
        run()
            .says("# module.postgres.terraform_data.postgres_replica will be destroyed")
            .never_says("= \"postgres\"");
    }
}

#[test]
fn a_sensitive_default_is_masked_in_any_module() {
    let declared = |value: &str| {
        format!(
            "variable \"d\" {{\n  sensitive = true\n  default = {{ k = \"{value}\" }}\n}}\n\
             resource \"terraform_data\" \"a\" {{ input = nonsensitive(var.d) }}\n"
        )
    };
    let folder = Folder::with(&(declared("hunter2-root") + "module \"m\" { source = \"./m\" }\n"));
    folder.configure("m/main.tf", &declared("hunter2-module"));
    folder.plan().finish().succeeds().says("k = \"***\"").never_says("hunter2");
}

#[test]
fn a_value_stays_hidden_when_the_engine_quotes_its_line() {
    let folder = Folder::with(
        r#"
        variable "p" {
          type      = list(string)
          sensitive = true
        }"#,
    );
    for source in ["hunter2secret", "{ pw = hunter2secret }", "upper(hunter2) secret"] {
        let assignment = format!("p = {source}\n");
        folder.configure("terraform.tfvars", "");
        folder.write("v.tfvars", &assignment);
        let given = folder.plan().args(["--var-file", "v.tfvars"]).finish();
        folder.configure("terraform.tfvars", &assignment);
        for run in [given, folder.plan().finish()] {
            run.exits(1).says("tfvars line 1").never_says("hunter2");
        }
    }
}
