//! One merge that affects several workspaces, with agents that the test plays.

use serde_json::json;

use super::harness::*;
use super::run_triggers::{claim, finish_apply, play};
use crate::support::eventually;

#[test]
fn a_merge_runs_in_order_and_side_by_side_and_stops_below_a_failure() {
    let mut site = Site::without_agents(&[("OUTRIDER_LEASE", "1h")]);
    let names = ["net", "db", "app", "dns"];
    let files = names.map(|name| format!("{name}/main.tf"));
    let repo = Repo::new(&files.each_ref().map(|file| (file.as_str(), "#")));
    site.connect_gitea(&["--poll-interval=1s"]);
    let [net, db, app, _] = names.map(|name| {
        let flags = ["--auto-apply", "--auto-apply-run-trigger", "--working-directory", name];
        site.follow(&format!("gitea:{}", repo.name), name, &flags)
    });
    site.api.add_trigger(&db, &net).is(201);
    site.api.add_trigger(&app, &db).is(201);
    let await_log = |site: &Site, run: &str, line: &str| {
        eventually(line, || site.api.log(run, "plan").text.contains(line).then_some(()));
    };

    // The merge leaves `db` alone, but the outputs that it changes do not.
    let commit = repo
        .push("main", &[("net/main.tf", "# 1"), ("app/main.tf", "# 1"), ("dns/main.tf", "# 1")]);
    let last = site.await_run_of(&app, &commit);
    claim(&site, "plan", 2).values().for_each(Agent::finish);
    let applies = claim(&site, "apply", 2);
    await_log(&site, &last, "has yet to end above db");
    let behind = site.api.queue(&app, json!({}));
    site.api.log(&behind, "plan").says("waits for a workspace that it depends on");
    site.api.act(&behind, "discard").is(202);
    site.restart();
    finish_apply(&applies["net"], "first");
    await_log(&site, &last, "has yet to end in db");
    play(&site, "db", "first");
    play(&site, "app", "first");
    site.api.await_status(&last, "applied");
    finish_apply(&applies["dns"], "first");

    let commit =
        repo.push("main", &[("net/main.tf", "# 2"), ("db/main.tf", "# 2"), ("app/main.tf", "# 2")]);
    let [middle, last] = [&db, &app].map(|workspace| site.await_run_of(workspace, &commit));
    claim(&site, "plan", 1)["net"].report("errored", Some("a typo"), json!({})).is(200);
    site.api.await_status(&middle, "errored").says("has failed in net");
    site.api.await_status(&last, "errored").says("nothing was planned");

    // The mend changes no output, and what was stopped is still planned again, but not applied unseen.
    repo.push("main", &[("net/main.tf", "# 3")]);
    play(&site, "net", "first");
    claim(&site, "plan", 1)["db"].finish();
    let again = site.api.runs(&db).remove(0);
    site.api.await_status(&again, "planned_and_saved");
    site.api.act(&again, "apply").is(202);
    finish_apply(&claim(&site, "apply", 1)["db"], "first");
    claim(&site, "plan", 1)["app"].finish();
    assert_eq!([&db, &app].map(|workspace| site.api.runs(workspace).len()), [3, 4]);
}
