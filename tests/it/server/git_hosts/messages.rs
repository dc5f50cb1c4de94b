//! Statuses and comments on Gitea: what they can become there, and how often they arrive.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::http::{HeaderMap, Uri};
use reqwest::Method;
use serde_json::{Value, json};

use super::harness::*;
use super::plan_next;
use crate::support::{External, Scratch, WebSite, eventually};

#[test]
fn plan_text_stays_text_in_the_one_comment_and_out_of_a_public_one() {
    let site = Site::without_agents(&[]);
    let repo = Repo::new(&[("main.tf", "#")]);
    site.connect_gitea(&[]);
    site.follow(&format!("gitea:{}", repo.name), "__app__", &[]);
    repo.push("change", &[("main.tf", "##")]);
    let number = repo.open(&OWNER, "change");
    let hostile = "@root1 #1 [link](http://x.test) ![](http://x.test/a.png) <h1>big</h1> **bold**";
    let long_fence = "`".repeat(300);
    let lines = ["```", hostile, &long_fence, "</details>", "/merge", "\r/close", "  ```", hostile];
    let lines = lines.join("\n");
    plan_next(&site, |_| &lines);
    let comment = repo.await_comment(number, "Plan: 1 to add");
    assert!(!comment.split(['\n', '\r']).any(|line| line.starts_with('/')), "{comment}");
    let as_html = |comment: &str| {
        let request =
            json!({"Text": comment, "Mode": "comment", "Context": format!("/{}", repo.name)});
        OWNER.call(Method::POST, "markdown", request).is(200).says("Outrider").text
    };
    let html = as_html(&comment);
    assert_eq!((html.matches("<a ").count(), html.matches("<pre").count()), (1, 1), "{html}");
    assert!(["<h1", "<img", "<strong"].iter().all(|tag| !html.contains(tag)), "{html}");
    assert!(
        html.contains("<table") && html.contains("__app__") && html.contains("<details"),
        "{html}"
    );

    // A comment that was deleted is written again. Another account's copy of it is not taken for it.
    let ids = || {
        let all = repo.call(Method::GET, &format!("issues/{number}/comments"), Value::Null).json();
        Vec::from_iter(all.as_array().unwrap().iter().map(|comment| comment["id"].to_string()))
    };
    repo.call(Method::DELETE, &format!("issues/comments/{}", ids()[0]), Value::Null).is(204);
    let stranger = GitAccount::new("stranger");
    repo.admit(&stranger, "read");
    let path = format!("repos/{}/issues/{number}/comments", repo.name);
    stranger.call(Method::POST, &path, json!({"body": comment})).is(201);
    OWNER.call(Method::PATCH, &format!("repos/{}", repo.name), json!({"private": false})).is(200);
    let await_own = |part: &str| {
        eventually(part, || match &repo.comments(number)[..] {
            [copy, own] if *copy == comment && own.contains(part) => Some(own.clone()),
            _ => None,
        })
    };
    repo.push("change", &[("main.tf", "###")]);
    plan_next(&site, |_| "  + private = true");
    let public = await_own("This repository is public");
    assert!(public.contains("Planned") && !public.contains("private"), "{public}");

    site.outrider_as(&site.api, "workspace update __app__ --plans-in-public-comments").succeeds();
    repo.push("change", &[("main.tf", "####")]);
    plan_next(&site, |_| "  + shown = true");
    await_own("+  + shown = true");

    // The names of files come from the pull request too.
    let file = "@root1 <h1> `a|b` **c** #1 www.x.test :smile:.tf";
    repo.push("main", &[(file, "# one")]);
    repo.push("change", &[(file, "# two")]);
    let html = as_html(&await_own("Nothing is planned"));
    assert!(["<a ", "<h1", "<strong", "emoji"].iter().all(|tag| !html.contains(tag)), "{html}");
}

/// Passes calls on to Gitea's API. It can keep back the answer to a POST that Gitea has carried out.
struct Interceptor {
    /// The part of the path to wait for, and whether such a call has come.
    trap: Arc<Mutex<(&'static str, bool)>>,
    site: WebSite,
}

impl Interceptor {
    fn start() -> Self {
        let trap = Arc::new(Mutex::new(("", true)));
        let (shared, gitea) = (trap.clone(), GITEA.address());
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let pass_on = async move |method: Method, uri: Uri, mut headers: HeaderMap, body: Bytes| {
            headers.remove("host");
            let request = client.request(method.clone(), format!("{gitea}{uri}"));
            let answer = request.headers(headers).body(body).send().await.unwrap();
            let is_trapped = {
                let (part, is_sprung) = &mut *shared.lock().unwrap();
                method == Method::POST
                    && uri.path().contains(*part)
                    && !std::mem::replace(is_sprung, true)
            };
            if is_trapped {
                std::future::pending::<()>().await;
            }
            let mut headers = answer.headers().clone();
            headers.remove("transfer-encoding");
            (answer.status(), headers, answer.bytes().await.unwrap())
        };
        Self { trap, site: WebSite::plain(Router::new().fallback(pass_on)) }
    }

    /// Does `cause`, and returns once the server waits for the answer to a POST with `part`.
    fn catch<T>(&self, part: &'static str, cause: impl FnOnce() -> T) -> T {
        *self.trap.lock().unwrap() = (part, false);
        let result = cause();
        eventually(part, || self.trap.lock().unwrap().1.then_some(()));
        result
    }
}

#[test]
fn a_message_arrives_once_although_its_sender_is_killed_before_it_hears_so() {
    let external = Arc::new(External::new());
    let replica = || {
        let mut site = Site::stopped(Scratch::new(), Some(external.clone()));
        site.set("TFE_OPERATIONAL_MODE", "active-active");
        site.set("TFE_RUN_PIPELINE_DRIVER", "none");
        site.set("OUTRIDER_POOL_TOKEN", POOL_TOKEN);
        site.set("OUTRIDER_ADMIN_TOKEN", ADMIN_TOKEN);
        site
    };
    let [mut first, mut second] = [replica(), replica()];
    first.resume();
    let (interceptor, repo) = (Interceptor::start(), Repo::new(&[("main.tf", "#")]));
    first.connect_gitea(&[&format!("--api-url=http://127.0.0.1:{}/api/v1", interceptor.site.port)]);
    first.follow(&format!("gitea:{}", repo.name), "app", &[]);
    let head = repo.push("change", &[("main.tf", "##")]);

    let number = interceptor.catch("/comments", || repo.open(&OWNER, "change"));
    second.resume();
    first.kill();
    // The plan ends while the comment is in doubt, and the newer text takes the older one's place.
    repo.await_comment(number, "app");
    interceptor.catch("/statuses/", || plan_next(&second, |_| "  + new = true"));
    second.kill();
    first.resume();
    second.resume();
    repo.await_comment(number, "new = true");
    repo.await_statuses(&head, &["outrider success", "outrider/app success"]);

    let all =
        repo.call(Method::GET, &format!("commits/{head}/statuses?limit=50"), Value::Null).json();
    let line =
        |it: &Value| ["context", "status", "description"].map(|name| text(&it[name])).join(" ");
    let mut lines = Vec::from_iter(all.as_array().unwrap().iter().map(line));
    lines.sort();
    assert!(lines.windows(2).all(|pair| pair[0] != pair[1]), "{lines:#?}");
    assert_eq!(repo.comments(number).len(), 1);
}
