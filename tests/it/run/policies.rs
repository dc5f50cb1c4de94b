//! `outrider run --policy`, and through it the evaluator that every agent has.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::*;

type Messages = BTreeMap<String, BTreeSet<String>>;

/// Writes a set with one mandatory policy for each of `rules`, which are of the package `p`.
fn write_set(folder: &Folder, rules: &[&str], rego: &str) {
    let policy = |rule: &&str| {
        format!(
            "policy \"{rule}\" {{\n  query = \"data.p.{rule}\"\n  enforcement_level = \"mandatory\"\n}}\n"
        )
    };
    folder.write("set/policies.hcl", rules.iter().map(policy).collect::<String>());
    folder.write("set/p.rego", format!("package p\n{rego}\n"));
}

/// Puts `script` before each `show` of the engine, where a provider would run.
fn before_show(folder: &Folder, command: &mut Command, script: &str) {
    let engine = tool("terraform");
    let script =
        format!("if [ \"$1\" = show ]; then {script}; fi\nexec {} \"$@\"", engine.display());
    folder.write_script("gates/terraform", &folder.with_gates(&script));
    command.arg("--engine").arg(folder.path("gates/terraform")).arg("--allow-read").arg(engine);
}

/// The messages of each policy that has some, as the log shows them.
fn shown(log: &str) -> Messages {
    let (mut messages, mut policy) = (Messages::new(), "");
    for line in log.lines().skip_while(|line| !line.starts_with("Policies: ")) {
        if let Some(message) = line.strip_prefix("    - ") {
            messages.entry(policy.to_owned()).or_default().insert(message.to_owned());
        } else if line.contains(" (set ") {
            policy = line.split_whitespace().next().unwrap();
        }
    }
    messages
}

fn by_opa(folder: &Folder, set: &Path, flags: &[&str], plan: &str) -> Messages {
    let run = json!({"workspace": {"name": "default"}, "speculative": true, "commit_sha": null});
    let input = folder.write("input.json", format!(r#"{{"plan": {plan}, "run": {run}}}"#));
    let mut opa = folder.command(tool("opa"));
    opa.args(["eval", "--format", "raw", "data"])
        .args(flags)
        .arg("-b")
        .arg(set)
        .arg("-i")
        .arg(input);
    let data: Value = serde_json::from_str(&opa.finish().succeeds().stdout).unwrap();
    let policies: Value =
        hcl::from_str(&std::fs::read_to_string(set.join("policies.hcl")).unwrap()).unwrap();
    let messages = policies["policy"].as_object().unwrap().iter().map(|(name, policy)| {
        let found = data.pointer(&text(&policy["query"])["data".len()..].replace('.', "/"));
        let as_text = |it: &Value| it.as_str().map_or_else(|| it.to_string(), str::to_owned);
        (name.clone(), BTreeSet::from_iter(found.unwrap().as_array().unwrap().iter().map(as_text)))
    });
    messages.filter(|(_, messages)| !messages.is_empty()).collect()
}

#[test]
fn the_examples_and_both_versions_of_rego_give_the_messages_that_opa_gives() {
    let folder = Folder::with(&provisioned("a", None, "true"));
    let examples = repository().join("examples/policies");
    folder.hook("post-plan", "terraform show -json ../plan/tfplan > GATES/real.json");
    let real = folder.apply().arg("--policy").arg(&examples).finish().exits(1);
    let real = real.says("Policies: 4 passed, 1 failed").never_says("Creating");
    assert_eq!(
        shown(&real.stdout),
        by_opa(&folder, &examples, &[], &folder.read("gates/real.json"))
    );

    // This plan stands in for one of the AWS provider, which the tests do not have.
    let plan = include_str!("policies/aws-plan.json");
    folder.write("gates/plan.json", plan);
    folder.hook("post-plan", "true");
    let dialects = repository().join("tests/it/run/policies/dialects");
    for (set, flags, code, counts) in [
        (&examples, &[][..], 1, &[1, 1, 2, 1, 1][..]),
        (&dialects, &["--v0-compatible"], 0, &[14, 2, 9, 12, 4, 2]),
    ] {
        let mut command = folder.plan();
        before_show(&folder, &mut command, "exec cat GATES/plan.json");
        let run = command.arg("--policy").arg(set).finish().exits(code);
        let expected = by_opa(&folder, set, flags, plan);
        assert_eq!(shown(&run.stdout), expected);
        assert_eq!(Vec::from_iter(expected.values().map(BTreeSet::len)), counts, "{expected:?}");
    }
}

#[test]
fn a_policy_that_cannot_answer_blocks_the_apply_and_the_others_still_answer() {
    let folder = Folder::with("resource \"terraform_data\" \"a\" {}");
    let rego = r#"
        undefined := [] if input.plan.nothing
        boolean := false
        conflict := [change] if some change in [1, 2]
        pattern contains "x" if regex.match("(?<=a)", "a")
        slow contains a if { some a in numbers.range(1, 9999); some b in numbers.range(1, 9999); a + b == 0 }
        greedy contains "x" if regex.replace(sprintf("%060000d", [0]), "0", sprintf("%060000d", [0]))
        fine contains "x" if { print("printed"); false }"#;
    let rules = ["undefined", "boolean", "conflict", "pattern", "slow", "greedy", "fine"];
    write_set(&folder, &rules, rego);
    let advisory = folder.read("set/policies.hcl").replace("mandatory", "advisory");
    folder.write("set/policies.hcl", format!("\u{feff}{}", advisory.replace('\n', "\r\n")));
    let run = folder.apply().args(["--policy", "set", "--policy-timeout", "6s"]).finish().exits(1);
    let run =
        run.says("Policies: 1 passed, 6 errored").never_says("Creating").never_says("printed");
    let shown = shown(&run.stdout);
    for (policy, cause) in [
        ("undefined", "the query `data.p.undefined` is undefined"),
        ("boolean", "something other than one array or set"),
        ("conflict", "p.rego:5"),
        ("pattern", "cannot use the pattern \"(?<=a)\""),
        ("slow", "took longer than 6s"),
        ("greedy", "it may use 512 MiB"),
    ] {
        assert!(shown[policy].first().unwrap().contains(cause), "{shown:#?}");
    }

    write_set(&folder, &["fine"], rego);
    for (script, cause) in [("exit 1", "need the JSON plan"), ("exec echo {}", "no JSON plan")] {
        let mut command = folder.apply();
        before_show(&folder, &mut command, script);
        command.args(["--policy", "set"]).finish().exits(1).says(cause).never_says("Creating");
    }
}

#[test]
fn a_set_that_cannot_be_evaluated_is_refused_before_the_plan() {
    let folder = Folder::with("");
    let refused = |cause: &str| {
        folder.plan().args(["--policy", "set"]).finish().exits(1).says(cause).never_says("Engine:");
    };
    for (rego, cause) in [
        ("deny[m] {\n  m := [x | x := http.send({}).body]\n}", "`http.send` at p.rego:3"),
        ("deny contains 1 if every x in [] { io.jwt.decode(x) }", "`io.jwt.decode` at p.rego:2"),
        ("deny[m] { m := 1 }\n\nother[m] { m := }", "p.rego:4:"),
        ("deny contains m if { m := 1 }\n\nother contains m if { m := }", "p.rego:4:"),
        ("deny contains 1 if unset > 1", "p.rego:2:"),
        ("denial := []", "the query `data.p.deny`: no file of the set has that rule"),
    ] {
        write_set(&folder, &["deny"], rego);
        refused(cause);
    }
    for (policies, cause) in [
        ("", "it defines 0 policies"),
        ("policy \"a\" {}", "the policy \"a\": it has no `query`"),
        ("policy \"a\" {\n source = \"a.sentinel\"\n}", "`source` is unknown"),
        ("policy \"a\" {\n enforcement_level = \"Mandatory\"\n}", "no `enforcement_level`"),
        ("module \"a\" {}", "`module` is not a `policy` block"),
    ] {
        folder.write("set/policies.hcl", policies);
        refused(cause);
    }
}

#[test]
fn messages_are_masked_and_run_code_changes_neither_the_plan_that_is_judged_nor_its_json() {
    let folder = Folder::with(
        r#"variable "password" { sensitive = true }
        resource "terraform_data" "a" {
          input = { given = var.password, made = sensitive(join("", ["hunter", "two"])), open = "plain" }
        }"#,
    );
    let rego = r#"deny contains sprintf("%v\n\u001b[2J", [input.plan.resource_changes[_].change.after.input])
        deny contains input.plan.variables.password"#;
    write_set(&folder, &[], rego);
    folder.write("set/policies.hcl", "policy \"quotes\" { query = \"data.p.deny\" }");
    let attempts = r#"for last; do :; done
        (echo x > "$last" || rm "$last" || mv "${last%/*}" elsewhere) 2>/dev/null && touch GATES/swapped
        (echo x > /proc/$$/fd/1 || exec 3< /proc/$$/fd/1 || exec 3<> /proc/$$/mem) 2>/dev/null && touch GATES/forged
        echo x > ../plan/tfplan"#;
    let mut command = folder.apply();
    before_show(&folder, &mut command, attempts);
    let run = command.args(["--policy", "set", "--var", "password=\"sesame\"-street"]).finish();
    let run = run.succeeds().says("1 warned").never_says("sesame").never_says("\u{1b}[2J");
    let quoted = [r#"{"given": "***", "made": "***", "open": "plain"}  [2J"#, r#"{"value":"***"}"#];
    assert_eq!(shown(&run.stdout)["quotes"], quoted.map(str::to_owned).into());
    assert!(!folder.path("gates/swapped").exists() && !folder.path("gates/forged").exists());
    assert_eq!(resources(&folder.state()), ["a"]);
}
