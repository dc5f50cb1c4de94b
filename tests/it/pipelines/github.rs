//! The commands of the shipped GitHub Actions workflow. A script stands in for `gh`.

use super::Outrider;
use crate::server::harness::Site;
use crate::support::{Finished, Launch, binary, repository};

/// The commands of one of the example's jobs, as one script.
fn script_of(job: &str) -> String {
    let workflow = std::fs::read_to_string(repository().join("examples/github/outrider.yml"));
    let workflow = workflow.unwrap().replace("\r\n", "\n").replace("jobs:\n", "");
    let job = workflow.split("\n\n").find(|block| block.starts_with(&format!("  {job}:"))).unwrap();
    let (mut script, mut is_in_block) = (String::new(), false);
    for line in job.split_once("steps:").unwrap().1.lines() {
        let command = line.trim_start_matches([' ', '-']).strip_prefix("run: ");
        is_in_block = command == Some("|") || (is_in_block && line.starts_with(&" ".repeat(10)));
        match command {
            Some("|") => {}
            Some(command) => script.extend([command, "\n"]),
            None if is_in_block => script.extend([line, "\n"]),
            None => {}
        }
    }
    script
}

#[test]
fn the_example_workflow_comments_and_applies_the_saved_plan() {
    let site = Site::start(&[]);
    site.ok("workspace create network");
    site.scratch.write("repo/main.tf", "resource \"terraform_data\" \"new\" {}\n");
    site.scratch.write_script("bin/outrider", &format!("exec {:?} \"$@\"", binary()));
    site.scratch.write_script("bin/gh", "for last; do :; done; sed 's/^/posted: /' \"$last\"");
    let tokens = [("planner", "network=plan"), ("deployer", "network=apply")];
    let [plan_token, apply_token] = tokens.map(|(name, right)| site.user_with(name, right));
    let root = site.scratch.root().display();
    let job = |name: &str, token: &str, run: &str| -> Finished {
        let mut shell = site.scratch.command("sh");
        shell.args(["-ec", &script_of(name)]).current_dir(site.scratch.path("repo")).envs([
            ("PATH", format!("{root}/bin:/usr/bin:/bin").as_str()),
            ("RUNNER_TEMP", &root.to_string()),
            ("GITHUB_OUTPUT", &format!("{root}/output")),
            ("GITHUB_STEP_SUMMARY", &format!("{root}/summary")),
            ("TFE_ADDRESS", &site.address),
            ("TFE_TOKEN", token),
            ("TF_WORKSPACE", "network"),
            ("TITLE", "--apply \"it\" $(now)\n\nA body."),
            ("RUN", run),
        ]);
        shell.finish().succeeds()
    };
    job("review", &plan_token, "").says("posted: ### Plan: 1 to add");
    job("plan", &plan_token, "");
    assert!(site.scratch.read("summary").contains("terraform_data.new"));
    let output = site.scratch.read("output");
    job("apply", &apply_token, output.trim().strip_prefix("run=").unwrap())
        .says("Applied: 1 added");
}
