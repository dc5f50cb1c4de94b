//! GitLab's REST API, version 4.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::records::{AUTHOR, BOT, Call, Pull, Records, TOKEN};
use crate::support::text;

fn user(id: u64) -> Value {
    json!({"id": id, "username": format!("user-{id}")})
}

fn merge_request(number: u64, pull: &Pull) -> Value {
    json!({
        "id": 1000 + number,
        "iid": number,
        "title": "A change",
        "web_url": format!("https://gitlab.test/acme/infra/-/merge_requests/{number}"),
        "state": if pull.merged_as.is_some() { "merged" } else { "opened" },
        "author": user(AUTHOR),
        "sha": pull.head(),
        "target_branch": pull.base,
        "source_project_id": if pull.is_fork { 8 } else { 7 },
        "target_project_id": 7,
        "merge_commit_sha": pull.merged_as,
        "squash_commit_sha": null,
    })
}

pub fn answer(records: &mut Records, call: &Call) -> (u16, Value) {
    let path = Vec::from_iter(call.path.split('/').skip(1));
    match (call.method.as_str(), &path[..]) {
        _ if call.token != TOKEN => (401, json!({"message": "401 Unauthorized"})),
        ("GET", ["user"]) => (200, user(BOT)),
        ("GET", ["users"]) => {
            (200, json!([user(call.query["username"]["user-".len()..].parse().unwrap())]))
        }
        (_, ["projects", "acme%2Finfra", rest @ ..]) => of_project(records, call, rest),
        _ => (404, json!({"message": "404 Not Found"})),
    }
}

fn of_project(records: &mut Records, call: &Call, path: &[&str]) -> (u16, Value) {
    let (body, number) = (&call.body, |text: &str| text.parse::<u64>().unwrap());
    match (call.method.as_str(), path) {
        ("GET", []) => {
            let (name, url) = ("acme/infra", "https://gitlab.test/acme/infra");
            (
                200,
                json!({"path_with_namespace": name, "web_url": url, "default_branch": "main", "visibility": "private"}),
            )
        }
        ("GET", ["hooks"]) => {
            let show = |(id, hook): (&u64, &Value)| json!({"id": id, "url": hook["url"], "alert_status": "executable"});
            (200, records.hooks.iter().map(show).collect())
        }
        ("POST", ["hooks"]) => (201, json!({"id": records.add_hook(body)})),
        ("DELETE", ["hooks", id]) => {
            (records.hooks.remove(&number(id)).map_or(404, |_| 204), Value::Null)
        }
        ("GET", ["merge_requests"]) if call.query["state"] == "opened" => {
            (200, records.pulls_where(|it| it.merged_as.is_none(), merge_request))
        }
        (_, ["merge_requests", id, rest @ ..]) => of_merge_request(records, call, number(id), rest),
        ("GET", ["repository", "commits", commit, "merge_requests"]) => {
            let has = |it: &Pull| it.merged_as.as_deref() == Some(*commit) || it.head() == *commit;
            (200, records.pulls_where(has, merge_request))
        }
        ("GET", ["repository", "commits", commit, "statuses"]) => {
            let of_name =
                records.statuses_of(commit).filter(|(_, it)| it["name"] == call.query["name"]);
            let show = |(id, it): (usize, &Value)| json!({"id": id, "status": it["state"], "description": it["description"], "target_url": it["target_url"]});
            (200, of_name.last().map(show).into_iter().collect())
        }
        ("POST", ["statuses", commit]) => {
            let last =
                records.statuses_of(commit).filter(|(_, it)| it["name"] == body["name"]).last();
            let is_of_fork = records.pulls.values().any(|it| it.is_fork && it.head() == *commit);
            let has_pipeline = records.statuses_of(commit).next().is_some();
            if !["pending", "running", "success", "failed", "canceled"]
                .contains(&&*text(&body["state"]))
            {
                (400, json!({"error": "state does not have a valid value"}))
            } else if is_of_fork && !has_pipeline && body["ref"].is_null() {
                (404, json!({"message": "404 References for commit Not Found"}))
            } else if body["state"] == "pending"
                && last.is_some_and(|(_, it)| it["state"] == "pending")
            {
                (400, json!({"message": "Cannot transition status via :enqueue from :pending"}))
            } else {
                records.statuses.push((commit.to_string(), body.clone()));
                (201, json!({"id": records.statuses.len() - 1}))
            }
        }
        _ => (404, json!({"message": "404 Not Found"})),
    }
}

fn of_merge_request(
    records: &mut Records,
    call: &Call,
    number: u64,
    path: &[&str],
) -> (u16, Value) {
    let pull = &records.pulls[&number];
    let note = |id: usize, by: u64, text: &str, time: Timestamp| json!({"id": id, "author": user(by), "body": text, "system": by != BOT, "created_at": time});
    match (call.method.as_str(), path) {
        ("GET", []) => (200, merge_request(number, pull)),
        // An approval outlasts a push.
        ("GET", ["approvals"]) => {
            let approvers = pull.approvals.iter().map(|(by, ..)| json!({"user": user(*by)}));
            (200, json!({"approved_by": Value::from_iter(approvers)}))
        }
        ("GET", ["versions"]) => {
            let version = |(id, (head, time)): (usize, &(String, Timestamp))| json!({"id": id, "head_commit_sha": head, "created_at": time});
            (200, pull.heads.iter().enumerate().rev().map(version).collect())
        }
        ("GET", ["notes"]) => {
            let approvals = pull.approvals.iter();
            let approvals =
                approvals.map(|(by, _, time)| note(999, *by, "approved this merge request", *time));
            let own =
                records.comments_on(number).map(|(id, text)| note(id, BOT, text, pull.heads[0].1));
            (200, own.chain(approvals).collect())
        }
        ("POST", ["notes"]) => {
            records.comments.push((number, text(&call.body["body"])));
            (201, json!({"id": records.comments.len() - 1}))
        }
        ("PUT", ["notes", id]) => {
            let id: usize = id.parse().unwrap();
            records.comments[id].1 = text(&call.body["body"]);
            (200, json!({"id": id}))
        }
        _ => (404, json!({"message": "404 Not Found"})),
    }
}
