//! Clean-up that happens only after a long time. The tests age the rows directly in the database.

use serde_json::json;

use super::harness::*;
use crate::support::eventually;

fn await_rows(site: &Site, select: &str, expected: &str) {
    eventually(&format!("`{select}` gives {expected}"), || {
        (site.sql(select) == expected).then_some(())
    });
}

#[test]
fn an_agent_is_forgotten_after_a_day_of_silence_unless_its_job_is_open() {
    // The server tidies up as often as its shortest retention.
    let site = Site::without_agents(&[("OUTRIDER_LOG_RETENTION", "1s"), ("OUTRIDER_LEASE", "1h")]);
    let workspace = site.api.workspace("app");
    let claim = || {
        let run = site.api.queue(&workspace, json!({"plan-only": true}));
        site.pool_agent().claim(&run, "plan")
    };
    let (done, working, idle, gone) = (claim(), claim(), site.pool_agent(), site.pool_agent());
    done.finish();
    await_rows(&site, "SELECT COUNT(seen_at) FROM agents", "4");

    site.sql(&format!("UPDATE agents SET seen_at = 2 WHERE id = '{}'", gone.id));
    await_rows(&site, "SELECT COUNT(*) FROM agents", "3");
    let seen = || site.sql(&format!("SELECT seen_at FROM agents WHERE id = '{}'", idle.id));
    let before = seen();
    idle.poll(0).is(204);
    eventually("the call is on record", || (seen() != before).then_some(()));
    eventually("only the idle and the working one are left", || {
        let left = site.sql("SELECT COUNT(*) FROM agents") == "2";
        site.sql(&format!("UPDATE agents SET seen_at = 2 WHERE id <> '{}'", idle.id));
        left.then_some(())
    });
    await_rows(&site, "SELECT COUNT(*) FROM agents WHERE seen_at > 2", "2");

    working.heartbeat().is(200);
    idle.poll(0).is(204);
    gone.poll(0).is(401);
}

#[test]
fn a_message_that_cannot_even_be_sent_is_dropped_after_a_day() {
    let (mut site, receiver) = (Site::without_agents(&[]), Receiver::start());
    let workspace = site.api.workspace("app");
    let webhook = receiver.subscribe(&site.api, &workspace, json!({"triggers": ["run:created"]}));
    let path = format!("notification-configurations/{}", webhook.is(201).id());
    site.sql(r#"UPDATE webhooks SET body = REPLACE(body, '"token":"', '"token":"AAAA')"#);
    site.api.queue(&workspace, json!({}));
    site.server().wait_for("a message will be tried again: it could not be sent");
    // The server logs a failed attempt before it stores it.
    eventually("the webhook shows the failure", || {
        site.api.get(&path).is(200).text.contains("it could not be sent").then_some(())
    });

    site.sql(r#"UPDATE deliveries SET body = REPLACE(body, '"created_at":"2', '"created_at":"1')"#);
    await_rows(&site, "SELECT COUNT(*) FROM deliveries", "0");
    site.server().wait_for("a message is dropped");
}

#[test]
fn a_workspace_with_a_long_history_can_be_deleted() {
    let site = Site::without_agents(&[]);
    let workspace = site.api.workspace("app");
    let run = site.api.queue(&workspace, json!({"auto-apply": true}));
    for phase in ["plan", "apply"] {
        site.pool_agent().claim(&run, phase).finish();
    }
    // Deleting these changes more pages than SQLite keeps of a statement's journal in memory.
    site.sql(
        "WITH RECURSIVE copies (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < 2000)
         INSERT INTO runs (id, workspace_id, position, created_at, is_final, queues, body)
         SELECT id || n, workspace_id, -n, created_at, 1, 0, body FROM runs, copies",
    );

    site.api.delete(&format!("workspaces/{workspace}")).is(204);
    assert_eq!(site.sql("SELECT COUNT(*) FROM runs"), "0");
}
