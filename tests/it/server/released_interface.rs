//! Every command, flag, variable and route of the released build is still there (`tests/released`).

use std::collections::BTreeSet;
use std::fs;

use super::harness::*;
use crate::support::{Finished, Launch, Scratch, repository};

fn help(scratch: &Scratch, words: &str) -> Finished {
    scratch.outrider().args(words.split(' ').skip(1)).arg("--help").finish()
}

/// What follows each `opening` in `text`, up to the end of its bracket.
fn notes<'a>(text: &'a str, opening: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(opening).skip(1).filter_map(|rest| rest.split(']').next())
}

/// Adds what the help of `command` shows, and that of the commands beneath it.
fn describe(scratch: &Scratch, command: &str, lines: &mut BTreeSet<String>) {
    let text = help(scratch, command).succeeds().stdout;
    lines.insert(format!("command {command}"));
    lines.extend(notes(&text, "[env: ").map(|name| format!("variable {command} {name}")));
    let (mut section, mut flag) = ("", "");
    for line in text.lines() {
        let words = line.trim_start();
        let indent = line.len() - words.len();
        let first = words.split([' ', ':']).next().unwrap();
        match indent {
            0 if !line.is_empty() => section = first,
            2 if section == "Commands" && first != "help" => {
                describe(scratch, &format!("{command} {first}"), lines);
            }
            2..=6 if words.starts_with('-') => {
                for name in words.split([' ', ',', '[', '=']).filter(|it| !it.is_empty()).take(2) {
                    if name.starts_with('-') && !["-h", "--help"].contains(&name) {
                        flag = name;
                        lines.insert(format!("flag {command} {name}"));
                    }
                }
            }
            _ => {}
        }
        let listed = words.strip_prefix("- ").and_then(|item| item.split(':').next());
        let values = notes(line, "[possible values: ").flat_map(|list| list.split(", "));
        lines.extend(values.chain(listed).map(|value| format!("value {command} {flag} {value}")));
    }
}

fn interface(site: &Site) -> BTreeSet<String> {
    let mut lines = BTreeSet::new();
    describe(&site.scratch, "outrider", &mut lines);
    for route in site.api.get("meta/routes").is(200).json()["data"].as_array().unwrap() {
        // A client never sees a parameter's name.
        let path = text(&route["path"]);
        let parts = path.split('/').map(|part| if part.starts_with('{') { "*" } else { part });
        lines.insert(format!(
            "route {} {}",
            text(&route["method"]),
            Vec::from_iter(parts).join("/")
        ));
    }
    lines
}

#[test]
fn nothing_that_the_help_and_the_list_of_routes_showed_is_gone() {
    let file = repository().join("tests/released/interface.txt");
    let present = interface(&Site::without_agents(&[]));
    if std::env::var_os("OUTRIDER_RECORD_INTERFACE").is_some() {
        fs::write(&file, String::from_iter(present.iter().map(|it| format!("{it}\n")))).unwrap();
    }
    let released = fs::read_to_string(file).unwrap();
    let gone: Vec<_> = released.lines().filter(|line| !present.contains(*line)).collect();
    assert!(released.contains("flag outrider server --lease") && gone.is_empty(), "{gone:#?}");
}

#[test]
fn nothing_that_the_help_left_out_is_gone() {
    let scratch = Scratch::new();
    let run = |words: &str, settings: &[(&str, &str)]| {
        scratch.outrider().args(words.split(' ')).envs(settings.iter().copied()).finish()
    };
    for alias in
        ["workspaces", "var", "variables", "varsets", "webhooks", "users", "tokens", "pools"]
    {
        help(&scratch, &format!("outrider {alias}")).succeeds();
    }
    help(&scratch, "outrider state list").succeeds();
    help(&scratch, "outrider agent --no-such-flag").exits(2);
    help(&scratch, "outrider agent --auto-update=disabled").succeeds();
    let hooks = ["pre-plan", "post-plan", "pre-apply", "post-apply"];
    let switches = ["single", "request-forwarding", "hyok", "otlp-forward-spans"];
    let timeouts = hooks.map(|hook| (format!("hook-{hook}-timeout"), "60"));
    for (flag, value) in timeouts.into_iter().chain(switches.map(|flag| (flag.into(), "true"))) {
        help(&scratch, &format!("outrider agent --{flag}={value}")).succeeds();
        let variable = format!("TFC_AGENT_{}", flag.to_uppercase().replace('-', "_"));
        run("agent", &[(&variable, "nonsense")]).exits(2).says(&format!("came from {variable}"));
    }

    // A secret has no flag. What is said of it shows that it was read.
    let bucket = ("TFE_OBJECT_STORAGE_S3_BUCKET", "b");
    let keys = [
        bucket,
        ("TFE_OBJECT_STORAGE_S3_ACCESS_KEY_ID", "x"),
        ("TFE_OBJECT_STORAGE_S3_SECRET_ACCESS_KEY", "x"),
        ("TFE_OPERATIONAL_MODE", "external"),
    ];
    for (settings, words) in [
        (&[("OUTRIDER_ADMIN_TOKEN", "x")][..], "OUTRIDER_ADMIN_TOKEN is not 16"),
        (&[("OUTRIDER_POOL_TOKEN", "x")], "OUTRIDER_POOL_TOKEN is not 16"),
        (&[("OUTRIDER_DATABASE_URL", "x")], "not a PostgreSQL URL"),
        (&[("TFE_DATABASE_PASSWORD", "x")], "TFE_DATABASE_HOST is missing"),
        (&[bucket], "no credentials for the bucket"),
        (&keys, "needs both PostgreSQL and S3"),
    ] {
        run("check --driver none", settings).exits(1).says(words);
    }
    let mut site = Site::without_agents(&[("TFE_ENCRYPTION_PASSWORD", "old")]);
    site.set("TFE_ENCRYPTION_PASSWORD", "new");
    site.set("OUTRIDER_PREVIOUS_ENCRYPTION_PASSWORD", "old");
    site.restart();
    site.server().wait_for("changing the encryption password");
    run("user list", &[("TF_CLOUD_HOSTNAME", &site.address), ("TFE_TOKEN", &site.api.token)])
        .succeeds();
}
