//! What the agent does to save time, as far as a run can see it.

use crate::support::*;

#[test]
fn go_is_tuned_to_the_tasks_memory_unless_the_user_knows_better() {
    let folder = Folder::with("");
    folder.hook("pre-plan", "echo \"go: ${GOGC:-unset} ${GOMEMLIMIT:-unset}.\"; exit 1");
    let in_task_of = |mib| {
        let mut plan = folder.plan();
        plan.env("NOMAD_MEMORY_LIMIT", mib);
        plan
    };
    in_task_of("2048").finish().says("go: 800 768MiB.");
    in_task_of("512").finish().says("go: unset unset.");
    in_task_of("2048").args(["--env", "GOGC=50"]).finish().says("go: 50 768MiB.");
    in_task_of("2048").env("GOMEMLIMIT", "1GiB").finish().says("go: 800 1GiB.");
    folder.configure("main.tf", "provider \"aws\" {}\nprovider \"google\" {}\n");
    in_task_of("2048").finish().says("go: 800 512MiB.");
}

#[test]
fn a_log_ends_with_where_the_time_went_even_after_an_error() {
    for (main_tf, code) in
        [("resource \"terraform_data\" \"a\" {}", 0), ("locals { a = var.b }", 1)]
    {
        let finished = Folder::with(main_tf).plan().finish().exits(code);
        let last = finished.stdout.lines().last().unwrap();
        let words: String = last.chars().filter(|letter| !letter.is_ascii_digit()).collect();
        assert_eq!(words, "Time: .s (set-up .s, init .s, plan .s, clean-up .s)");
    }
}

#[test]
fn an_engine_that_is_replaced_is_asked_for_its_version_again() {
    let folder = Folder::with("");
    let engine = folder.shared_dir("bin").join("engine");
    for (program, name) in [("terraform", "Terraform"), ("tofu", "OpenTofu")] {
        std::fs::copy(tool(program), &engine).unwrap();
        for _ in 0..2 {
            let mut plan = folder.plan();
            plan.arg("--engine").arg(&engine).finish().succeeds().says(&format!("Engine: {name}"));
        }
    }
}

#[test]
fn with_a_large_state_only_the_providers_are_tuned() {
    let ballast = r#"resource "terraform_data" "ballast" {
      triggers_replace = sensitive(format("%1000000s%100000s", "", ""))
    }"#;
    let folder = Folder::with(ballast);
    folder.apply().finish().succeeds();
    // The `external` provider passes its own environment on to the program.
    let more = r#"
      resource "null_resource" "a" {
        provisioner "local-exec" { command = "echo engine: $${GOGC:-unset}." }
      }
      data "external" "a" {
        program    = ["sh", "-c", "echo \"{\\\"go\\\": \\\"$GOGC\\\"}\""]
        depends_on = [null_resource.a]
      }
      output "provider" { value = data.external.a.result.go }"#;
    folder.configure("main.tf", &format!("{ballast}\n{more}"));

    folder.apply().env("NOMAD_MEMORY_LIMIT", "2048").finish().succeeds().says("engine: unset.");

    assert_eq!(folder.output("provider"), "800");
}
