//! `outrider runs`, `outrider output` and `outrider drift check`.

use serde_json::json;

use super::Outrider;
use crate::server::harness::{Site, text};
use crate::support::Launch;

const MAIN: &str = r#"
variable "size" {}
resource "terraform_data" "a" { input = var.size }
output "plain" { value = "two words" }
output "list" { value = [1, 2] }
output "hidden" {
  value     = "open-sesame"
  sensitive = true
}
"#;

#[test]
fn a_run_is_found_read_confirmed_and_checked_from_the_shell() {
    let site = Site::start(&[]);
    site.scratch.write("app/main.tf", MAIN);
    let git = |words: &str| {
        let mut git = site.scratch.command("git");
        git.args(["-C", "app", "-c", "user.name=test", "-c", "user.email=test@example.com"]);
        git.args(words.split(' ')).finish().succeeds().stdout
    };
    git("init");
    git("add .");
    git("commit -m first");
    site.ok("workspace create app-one --engine terraform");
    site.ok("workspace create app-two");
    site.pipe("1", "variable set size -w app-one").succeeds();
    site.ok("submit app -w app-one --save-plan -m first");

    assert_eq!(site.json("runs list -w app-two"), json!([]));
    site.run("runs list -w none-*").exits(1).says("no workspace matches");
    let listed = site.json("runs list -w app-* --status planned_and_saved")[0].take();
    assert_eq!(listed["workspace"], "app-one");
    assert_eq!(listed["commit"], git("rev-parse HEAD").trim());
    let run = text(&listed["id"]);
    site.ok(&format!("runs logs {run}")).says("will be created").never_says("Apply complete");
    site.ok(&format!("runs comment {run} fine-by-me"));
    site.ok(&format!("runs confirm {run} -m go"));
    site.ok(&format!("runs logs {run}")).says("Apply complete");
    let shown = site.json(&format!("runs show {run}"));
    assert_eq!(shown["comments"], json!(["admin: fine-by-me", "admin: go"]));
    assert_eq!((&shown["status"], &shown["resource-additions"]), (&json!("applied"), &json!(1)));
    site.run(&format!("runs discard {run}")).exits(1).says("cannot discard");

    site.ok("output -w app-one").says("two words").never_says("open-sesame");
    assert_eq!(site.ok("output -w app-one plain").stdout, "two words\n");
    assert_eq!(site.ok("output -w app-one hidden").stdout, "open-sesame\n");
    assert_eq!(site.json("output -w app-one list"), json!([1, 2]));
    site.run("output -w app-one absent").exits(1).says("has no output");

    site.ok("drift check app-one --wait").says("in sync");
    site.pipe("2", "variable set size -w app-one").succeeds();
    site.run("drift check app-* --wait")
        .exits(1)
        .says("app-one: it has drifted")
        .says("apply one first");
}

#[test]
fn a_run_is_discarded_or_canceled() {
    let site = Site::without_agents(&[]);
    let (api, app) = (&site.api, site.api.workspace("app"));
    let [first, second] = [(); 2].map(|()| api.queue(&app, json!({})));
    site.run(&format!("runs confirm {first}")).exits(1).says("cannot apply");
    site.ok(&format!("runs discard {second}"));
    site.ok(&format!("runs cancel {first}"));
    assert_eq!([api.status(&first), api.status(&second)], ["canceled", "discarded"]);
    site.ok(&format!("runs logs {first}")).says("canceled before its plan began");
    assert_eq!(site.json("runs list --limit 1")[0]["id"], second);
    site.run(&format!("runs comment {first} {}", "x".repeat(1001))).exits(1).says("1 to 1000");
}
