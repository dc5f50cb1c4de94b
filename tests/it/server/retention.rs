//! What the server deletes with time, and what it never does.

use serde_json::json;

use super::harness::*;
use crate::support::eventually;

#[test]
fn old_logs_and_uploads_go_but_states_and_what_is_still_needed_stay() {
    let mut site = Site::without_agents(&[]);
    let api = site.api.clone();
    let [app, lost] = ["app", "lost"].map(|name| api.workspace(name));
    let states = [2, 1].map(|serial| state_file("lineage", serial, &["a"]));
    states.iter().rev().for_each(|state| drop(api.write_state(&app, state, false).is(200)));
    let work = |run: &str, phase| {
        let agent = site.pool_agent().claim(run, phase);
        agent.log(Some(0), "the engine's words\n").is(200);
        agent
    };
    let stranded = api.queue(&lost, json!({"auto-apply": true}));
    work(&stranded, "plan").finish();
    work(&stranded, "apply").status(json!({"status": "exited"}), 0).is(200);
    let ended = api.queue(&app, json!({"auto-apply": true}));
    ["plan", "apply"].into_iter().for_each(|phase| work(&ended, phase).finish());
    let open = api.queue(&app, json!({}));
    work(&open, "plan").finish();
    let current = api.new_configuration(&app).is(201);
    api.upload(&current.attribute("upload-url"), "the newest archive").is(200);

    site.set("OUTRIDER_LOG_RETENTION", "1s");
    site.set("OUTRIDER_CONFIGURATION_RETENTION", "1s");
    site.restart();

    let is_deleted = |run| api.log(run, "plan").text.contains("This log was deleted 1s after");
    eventually("the log is deleted", || is_deleted(&ended).then_some(()));
    assert!(!api.log(&ended, "apply").text.contains("words"));
    assert_eq!(api.status(&ended), "applied");
    // Two states, two current uploads, the last applied one, and the open run's upload and snapshot.
    eventually("the old upload is deleted", || (site.blob_names().len() == 7).then_some(()));
    api.log(&open, "plan").says("words");
    api.log(&stranded, "apply").says("words");

    api.act(&open, "discard").is(202);
    api.locking(&lost, "force-unlock").is(200);
    eventually("the rest is deleted", || {
        (is_deleted(&open) && is_deleted(&stranded) && site.blob_names().len() == 5).then_some(())
    });
    assert_eq!(api.states(&app, "finalized"), states);
    let kept = api.get(&format!("configuration-versions/{}", current.id()));
    assert_eq!(kept.attribute("status"), "uploaded");
}
