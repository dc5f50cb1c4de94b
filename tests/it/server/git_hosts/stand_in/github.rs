//! GitHub's REST API, version 2022-11-28. `github_schemas.py` holds each call to GitHub's description.

use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde_json::{Value, json};
use sha2::Sha256;

use super::records::{AUTHOR, BOT, Call, Pull, Records, TOKEN};
use crate::support::text;

pub const APP_ID: u64 = 77;

pub fn signature(secret: &str, body: &str) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).unwrap().chain_update(body);
    format!("sha256={}", hex::encode(mac.finalize().into_bytes()))
}

fn user(id: u64) -> Value {
    json!({"id": id, "login": format!("user-{id}")})
}

fn pull(number: u64, pull: &Pull) -> Value {
    let owner = if pull.is_fork { "someone" } else { "acme" };
    json!({
        "number": number,
        "title": "A change",
        "html_url": format!("https://github.test/acme/infra/pull/{number}"),
        "state": if pull.merged_as.is_some() { "closed" } else { "open" },
        "user": user(AUTHOR),
        "head": {"sha": pull.head(), "ref": "change", "repo": {"full_name": format!("{owner}/infra")}},
        "base": {"sha": "0".repeat(40), "ref": pull.base, "repo": {"full_name": "acme/infra"}},
        "merged_at": pull.merged_as.as_ref().map(|_| "2030-01-01T00:00:00Z"),
        // An open pull request names a trial merge.
        "merge_commit_sha": pull.merged_as.clone().unwrap_or("1".repeat(40)),
    })
}

fn is_app(records: &Records, token: &str) -> bool {
    let mut rules = Validation::new(Algorithm::RS256);
    rules.set_issuer(&[APP_ID]);
    let key = DecodingKey::from_rsa_der(&records.app_key);
    jsonwebtoken::decode::<Value>(token, &key, &rules).is_ok_and(|token| {
        let (now, time) = (Timestamp::now().as_second(), |name: &str| token.claims[name].as_i64());
        time("iat").is_some_and(|issued| issued <= now) && time("exp") <= Some(now + 600)
    })
}

pub fn answer(records: &mut Records, call: &Call) -> (u16, Value) {
    let path = Vec::from_iter(call.path.split('/').skip(1));
    match (call.method.as_str(), &path[..]) {
        ("GET", ["app"]) if is_app(records, &call.token) => {
            (200, json!({"id": APP_ID, "slug": "outrider"}))
        }
        ("GET", ["repos", "acme", "infra", "installation"]) if is_app(records, &call.token) => {
            (200, json!({"id": 5}))
        }
        ("POST", ["app", "installations", "5", "access_tokens"])
            if is_app(records, &call.token) =>
        {
            (201, json!({"token": TOKEN, "expires_at": "2100-01-01T00:00:00Z"}))
        }
        _ if call.token != TOKEN => (401, json!({"message": "Bad credentials"})),
        // An installation's token is no user's.
        ("GET", ["user"]) if records.app_key.is_empty() => (200, user(BOT)),
        ("GET", ["users", name]) => (200, user(name["user-".len()..].parse().unwrap())),
        (_, ["repos", "acme", "infra", rest @ ..]) => of_repository(records, call, rest),
        _ => (404, json!({"message": "Not Found"})),
    }
}

fn of_repository(records: &mut Records, call: &Call, path: &[&str]) -> (u16, Value) {
    let (body, number) = (&call.body, |text: &str| text.parse::<u64>().unwrap());
    let is_too_long =
        |name: &str, limit| body[name].as_str().is_some_and(|it| it.chars().count() > limit);
    let app = (!records.app_key.is_empty()).then(|| json!({"id": APP_ID}));
    let comment = |id: usize, text: &str| json!({"id": id, "body": text, "user": user(BOT), "performed_via_github_app": app});
    match (call.method.as_str(), path) {
        _ if is_too_long("body", 65_536) || is_too_long("description", 140) => {
            (422, json!({"message": "Validation Failed"}))
        }
        ("GET", []) => {
            let url = "https://github.test/acme/infra";
            let name = "acme/infra";
            (
                200,
                json!({"full_name": name, "html_url": url, "default_branch": "main", "private": true}),
            )
        }
        ("GET", ["hooks"]) => {
            let show = |(id, hook): (&u64, &Value)| json!({"id": id, "active": hook["active"], "config": {"url": hook["config"]["url"]}});
            (200, records.hooks.iter().map(show).collect())
        }
        ("POST", ["hooks"]) => (201, json!({"id": records.add_hook(body)})),
        ("DELETE", ["hooks", id]) => {
            (records.hooks.remove(&number(id)).map_or(404, |_| 204), Value::Null)
        }
        ("GET", ["pulls"]) => (200, records.pulls_where(|it| it.merged_as.is_none(), pull)),
        ("GET", ["pulls", id]) => (200, pull(number(id), &records.pulls[&number(id)])),
        ("GET", ["pulls", id, "reviews"]) => {
            let review = |(id, (by, commit, _)): (usize, &(u64, String, Timestamp))| json!({"id": id, "user": user(*by), "state": "APPROVED", "commit_id": commit});
            (200, records.pulls[&number(id)].approvals.iter().enumerate().map(review).collect())
        }
        ("GET", ["commits", commit, "pulls"]) => {
            let has = |it: &Pull| it.merged_as.as_deref() == Some(*commit) || it.head() == *commit;
            (200, records.pulls_where(has, pull))
        }
        ("GET", ["commits", commit, "statuses"]) => {
            let mut all = Vec::from_iter(records.statuses_of(commit).map(|(id, status)| {
                let mut status = status.clone();
                status["id"] = json!(id);
                status
            }));
            all.reverse();
            (200, all.into())
        }
        ("POST", ["statuses", commit]) => {
            records.statuses.push((commit.to_string(), body.clone()));
            (201, body.clone())
        }
        ("GET", ["issues", id, "comments"]) => {
            (200, records.comments_on(number(id)).map(|(id, text)| comment(id, text)).collect())
        }
        ("POST", ["issues", id, "comments"]) => {
            records.comments.push((number(id), text(&body["body"])));
            (201, comment(records.comments.len() - 1, &text(&body["body"])))
        }
        ("PATCH", ["issues", "comments", id]) => {
            records.comments[number(id) as usize].1 = text(&body["body"]);
            (200, comment(number(id) as usize, &text(&body["body"])))
        }
        _ => (404, json!({"message": "Not Found"})),
    }
}
