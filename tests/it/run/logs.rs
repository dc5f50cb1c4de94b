//! What reaches the log, and what must not.

use crate::support::*;

#[test]
fn secrets_are_masked_in_every_form_that_a_script_prints() {
    // The pause makes one secret arrive in two reads. The masker holds the first half back, so
    // there is no output to wait for.
    let script = r#"
        echo "plain $KEY"; printf %s "$KEY" | base64; printf 'user:%s' "$KEY" | base64
        python3 -c 'import os, json, urllib.parse as u; k = os.environ["KEY"]; print(u.quote(k, safe=""), json.dumps(k))'
        printf 'split hunter2'; sleep 0.3; echo '/"quoted"+tail'
        echo "$PEM"; echo "$DB_PASSWORD"; echo "$TF_VAR_declared"; echo "$VISIBLE""#;
    let folder = Folder::with(&format!(
        "variable \"declared\" {{ sensitive = true }}\n{}",
        provisioned("a", None, script)
    ));
    folder.hook("pre-plan", script);

    let run = folder
        .apply()
        .envs([
            ("KEY", "hunter2/\"quoted\"+tail"),
            ("PEM", "first-line-of-key\nsecond-line-of-key"),
        ])
        .args(["--secret", "KEY", "--secret", "PEM", "--env", "DB_PASSWORD=named-like-one"])
        .args(["--env", "TF_VAR_declared=declared-so", "--env", "VISIBLE=in-the-clear"])
        .finish();

    let run =
        run.succeeds().says("(local-exec): plain ***").says("\nsplit ***").says("in-the-clear");
    for leak in [
        "hunter2",
        "+tail",
        "aHVudGVyMi8i",
        "bnRlcjIvInF1b3Rl",
        "line-of-key",
        "named-like-one",
        "declared-so",
    ] {
        assert!(!run.output().contains(leak), "{leak} is in:\n{}", run.output());
    }
}

#[test]
fn a_sensitive_value_is_masked_in_the_engines_complaint_about_it() {
    let folder = Folder::with("variable \"a\" {\n  type = number\n  sensitive = true\n}");
    for flags in [["--var", "a=hunter2 \"é\"\n<b>"], ["--hcl-var", "a=[\"hunter2\"]"]] {
        folder
            .plan()
            .args(flags)
            .finish()
            .exits(1)
            .says("Invalid value for input variable")
            .never_says("hunter2");
    }
}

#[test]
fn a_secret_is_masked_wherever_the_engine_wraps_an_error() {
    let script = r#"for word in a b c d e f; do printf '%s %s ' "$word" "$KEY"; done; exit 1"#;
    let folder = Folder::with(&provisioned("a", None, script));
    let phrase = ["correct", "horses", "battery", "staple"];
    let run = folder.apply().env("KEY", phrase.join(" ")).args(["--secret", "KEY"]).finish();
    phrase.into_iter().fold(run.exits(1).says("Output: a ***"), Finished::never_says);
}

#[test]
fn a_step_that_ends_as_a_secret_begins_is_logged_whole_before_what_follows() {
    let folder = Folder::with("");
    // Part of a word, a line that the engine could have wrapped, and a URL that could get a password.
    for ending in ["corr", "correct horse\n", "https://host"] {
        for (code, next) in [(0, "Time: "), (1, "error: ")] {
            folder.hook("post-plan", &format!("printf 'last: {ending}'; exit {code}"));
            let mut plan = folder.plan();
            plan.env("KEY", "correct horse battery").args(["--secret", "KEY"]);
            let log = plan.finish().exits(code).stdout;
            assert!(log.contains(&format!("last: {}\n\n{next}", ending.trim_end())), "{log}");
            assert!(log.lines().last().unwrap().starts_with("Time: "), "{log}");
        }
    }
}

/// `OUTRIDER_TEST_FLOOD=1000MB` makes it a gigabyte.
#[test]
fn a_flood_keeps_its_head_and_its_tail_and_stays_out_of_memory() {
    let size = std::env::var("OUTRIDER_TEST_FLOOD").unwrap_or("100MB".into());
    let flood = format!("printf 'head \\377\\376\\n'; head -c {size} /dev/zero | tr '\\0' x >&2");
    let folder = Folder::with("resource {");
    let ready = format!("touch GATES/ready; {}", shell_until("[ -e GATES/flood ]"));
    folder.hook("pre-plan", &format!("{ready}; {flood}; {}", pause_at("flooded")));

    let mut run = folder.plan().env("TFC_AGENT_HOOK_TIMEOUT", "600").start();
    let peak_kb_at = |gate| {
        folder.await_gate(gate);
        let status = std::fs::read_to_string(format!("/proc/{}/status", run.pid())).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        peak.trim_end_matches("kB").trim().parse::<u32>().unwrap()
    };
    // The peak itself is mostly the program's own code, which grows with every feature.
    let before = peak_kb_at("ready");
    folder.open_gate("flood");
    let rise_kb = peak_kb_at("flooded").saturating_sub(before);
    folder.open_gate("go");
    let run = run.wait();

    assert!(rise_kb < 16 << 10, "{size} took {rise_kb} kB more");
    assert_eq!(run.status.code(), Some(1));
    assert!(run.stdout.len() <= 64 << 20, "{} bytes", run.stdout.len());
    assert!(run.stdout[..1000].contains("head \u{fffd}\u{fffd}\nxxx"));
    assert!(
        run.stdout.contains("bytes cut here")
            && run.stdout[run.stdout.len() - 2000..].contains("Unclosed configuration block")
    );
}

#[test]
fn a_reader_that_goes_away_does_not_disturb_the_apply() {
    let folder = Folder::with("resource \"terraform_data\" \"a\" {}");
    let mut pipeline = folder.command("sh");
    pipeline
        .args(["-c", "\"$@\" | head -n 1", "sh"])
        .arg(binary())
        .args(folder.apply().get_args())
        .finish()
        .succeeds();
    assert_eq!(resources(&folder.state()), ["a"]);
}
