//! Repositories on the one Gitea that all tests share, and a site's connection to it.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::http::{HeaderMap, Uri};
use reqwest::Method;
use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

use super::{Reply, Site, text};
use crate::support::{
    GITEA_PASSWORD, Gitea, Launch, SLOW_POLL, Scratch, WebSite, eventually, http, poll,
};

pub static GITEA: LazyLock<Gitea> = LazyLock::new(Gitea::start);
/// The administrator, who owns the repositories and as whom Outrider connects.
pub static OWNER: LazyLock<GitAccount> = LazyLock::new(|| GitAccount::signed_in("root1"));

fn unique(prefix: &str) -> String {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    format!("{prefix}{}", COUNT.fetch_add(1, Ordering::SeqCst))
}

#[derive(Clone)]
pub struct GitAccount {
    pub name: String,
    pub token: String,
}

impl GitAccount {
    pub fn new(prefix: &str) -> Self {
        let name = unique(prefix);
        let user = json!({"username": name, "email": format!("{name}@example.com"),
            "password": GITEA_PASSWORD, "must_change_password": false});
        OWNER.call(Method::POST, "admin/users", user).is(201);
        Self::signed_in(&name)
    }

    fn signed_in(name: &str) -> Self {
        let token = json!({"name": unique("test"), "scopes": ["all"]});
        let token = GITEA.call(Method::POST, &format!("users/{name}/tokens"), token);
        Self { name: name.to_owned(), token: text(&token["sha1"]) }
    }

    #[track_caller]
    pub fn call(&self, method: Method, path: &str, body: Value) -> Reply {
        let request = http().request(method, format!("{}/api/v1/{path}", GITEA.address()));
        Reply::to(request.header("authorization", format!("token {}", self.token)).json(&body))
    }
}

/// A private repository, with a clone in which commits are made.
pub struct Repo {
    /// `OWNER/REPO`
    pub name: String,
    owner: GitAccount,
    pub clone: Scratch,
}

impl Repo {
    /// Its branch `main` has one commit, with these files.
    pub fn new(files: &[(&str, &str)]) -> Self {
        let settings = json!({"name": unique("infra"), "private": true, "default_branch": "main"});
        let repo = Self::cloned(&OWNER, OWNER.call(Method::POST, "user/repos", settings).is(201));
        repo.git(&["checkout", "-q", "-B", "main"]);
        repo.commit(files);
        repo.git(&["push", "-q", "origin", "main"]);
        repo
    }

    fn cloned(owner: &GitAccount, made: Reply) -> Self {
        let name = text(&made.json()["full_name"]);
        let repo = Self { name, owner: owner.clone(), clone: Scratch::new() };
        let login = format!("://{}:{}@", owner.name, owner.token);
        repo.git(&["init", "-q", "."]);
        let url = format!("{}/{}.git", GITEA.address().replace("://", &login), repo.name);
        repo.git(&["remote", "add", "origin", &url]);
        repo
    }

    /// Lets `account` read or write it.
    pub fn admit(&self, account: &GitAccount, permission: &str) {
        let path = format!("collaborators/{}", account.name);
        self.call(Method::PUT, &path, json!({"permission": permission})).is(204);
    }

    pub fn fork(&self, account: &GitAccount) -> Self {
        self.admit(account, "read");
        let path = format!("repos/{}/forks", self.name);
        Self::cloned(account, account.call(Method::POST, &path, json!({})).is(202))
    }

    #[track_caller]
    pub fn call(&self, method: Method, path: &str, body: Value) -> Reply {
        self.owner.call(method, &format!("repos/{}/{path}", self.name), body)
    }

    /// Runs Git in the clone, and returns what it prints.
    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        let mut git = self.clone.command("git");
        git.args(["-c", "user.name=Test", "-c", "user.email=test@example.com"]);
        git.args(["-c", "safe.directory=*"]).args(arguments);
        git.finish().succeeds().stdout.trim().to_owned()
    }

    /// Commits what is staged, and these files. An empty one is deleted.
    #[track_caller]
    pub fn commit(&self, files: &[(&str, &str)]) -> String {
        for (path, content) in files {
            if content.is_empty() {
                std::fs::remove_file(self.clone.path(path)).unwrap();
            } else {
                self.clone.write(path, content);
            }
        }
        self.git(&[&["add", "--"], &*Vec::from_iter(files.iter().map(|(path, _)| *path))].concat());
        self.git(&["commit", "-q", "--allow-empty", "-m", &unique("Change ")]);
        self.git(&["rev-parse", "HEAD"])
    }

    /// Checks out the host's `branch`, or `main` if that is new.
    #[track_caller]
    pub fn check_out(&self, branch: &str) {
        self.git(&["fetch", "-q", "origin"]);
        let is_known =
            !self.git(&["branch", "-r", "--list", &format!("origin/{branch}")]).is_empty();
        let start = format!("origin/{}", if is_known { branch } else { "main" });
        self.git(&["checkout", "-q", "-B", branch, &start]);
    }

    /// Pushes a commit with these files, and returns its hash.
    #[track_caller]
    pub fn push(&self, branch: &str, files: &[(&str, &str)]) -> String {
        self.check_out(branch);
        let commit = self.commit(files);
        self.git(&["push", "-q", "origin", branch]);
        commit
    }

    /// Opens a pull request to `main`. A fork's branch is written as `OWNER:BRANCH`.
    #[track_caller]
    pub fn open(&self, author: &GitAccount, branch: &str) -> u64 {
        let pull = json!({"title": format!("Merge {branch}"), "head": branch, "base": "main"});
        let path = format!("repos/{}/pulls", self.name);
        // Gitea learns of a branch a moment after its push.
        let opened =
            || Some(author.call(Method::POST, &path, pull.clone())).filter(|it| it.status != 404);
        poll(SLOW_POLL, opened).expect("no such branch").is(201).json()["number"].as_u64().unwrap()
    }

    #[track_caller]
    pub fn approve(&self, reviewer: &GitAccount, number: u64) {
        let path = format!("repos/{}/pulls/{number}/reviews", self.name);
        reviewer.call(Method::POST, &path, json!({"event": "APPROVED"})).is(200);
    }

    /// Merges in the `style` `merge`, `squash` or `fast-forward-only`, and returns the new commit of `main`.
    #[track_caller]
    pub fn merge(&self, number: u64, style: &str) -> String {
        // Gitea refuses until it has checked for conflicts.
        let merged = || {
            let reply =
                self.call(Method::POST, &format!("pulls/{number}/merge"), json!({"Do": style}));
            (reply.status != 405).then_some(reply)
        };
        poll(SLOW_POLL, merged).expect("it cannot be merged").is(200);
        text(
            &self.call(Method::GET, &format!("pulls/{number}"), Value::Null).json()["merge_commit_sha"],
        )
    }

    #[track_caller]
    pub fn comments(&self, number: u64) -> Vec<String> {
        let all = self.call(Method::GET, &format!("issues/{number}/comments"), Value::Null).is(200);
        all.json().as_array().unwrap().iter().map(|comment| text(&comment["body"])).collect()
    }

    /// Waits until the pull request's one comment has `part`, and returns it.
    #[track_caller]
    pub fn await_comment(&self, number: u64, part: &str) -> String {
        let found = poll(SLOW_POLL, || self.comments(number).pop().filter(|it| it.contains(part)));
        let all = self.comments(number);
        assert!(found.is_some() && all.len() == 1, "{part:?} is not in the one comment: {all:#?}");
        found.unwrap()
    }

    /// The newest status of each name, as `NAME STATE DESCRIPTION`, sorted.
    #[track_caller]
    pub fn statuses(&self, commit: &str) -> Vec<String> {
        let all =
            self.call(Method::GET, &format!("commits/{commit}/status"), Value::Null).is(200).json();
        let line =
            |it: &Value| ["context", "status", "description"].map(|name| text(&it[name])).join(" ");
        let mut lines = Vec::from_iter(all["statuses"].as_array().into_iter().flatten().map(line));
        lines.sort();
        lines
    }

    /// Waits until the commit has just as many statuses, and each begins as expected.
    #[track_caller]
    pub fn await_statuses(&self, commit: &str, expected: &[&str]) {
        let are_there = || {
            let all = self.statuses(commit);
            let fits = all.iter().zip(expected).all(|(line, start)| line.starts_with(start));
            (fits && all.len() == expected.len()).then_some(())
        };
        let found = poll(SLOW_POLL, are_there);
        assert!(found.is_some(), "not {expected:#?}: {:#?}", self.statuses(commit));
    }
}

/// Stands between Gitea and a server, and delivers each webhook as often as it is told to.
pub struct WebhookRelay {
    /// Each delivery goes to every one of these addresses.
    targets: Arc<Mutex<Vec<String>>>,
    last: Arc<Mutex<Option<(Uri, HeaderMap, Bytes)>>>,
    site: WebSite,
}

impl WebhookRelay {
    pub fn to(addresses: &[&str]) -> Self {
        let targets = Arc::new(Mutex::new(Vec::<String>::new()));
        let last = Arc::new(Mutex::new(None));
        let (shared, kept) = (targets.clone(), last.clone());
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let pass_on = async move |uri: Uri, mut headers: HeaderMap, body: Bytes| {
            headers.remove("host");
            let targets = shared.lock().unwrap().clone();
            let deliveries = targets.iter().map(|target| {
                client
                    .post(format!("{target}{uri}"))
                    .headers(headers.clone())
                    .body(body.clone())
                    .send()
            });
            futures_util::future::join_all(deliveries).await;
            *kept.lock().unwrap() = Some((uri, headers, body));
        };
        let relay = Self { targets, last, site: WebSite::plain(Router::new().fallback(pass_on)) };
        relay.deliver_to(addresses);
        relay
    }

    /// With no address it drops webhooks, and with one address twice it doubles them.
    pub fn deliver_to(&self, addresses: &[&str]) {
        *self.targets.lock().unwrap() = addresses.iter().map(|it| it.to_string()).collect();
    }

    /// Waits for a webhook whose body has all of `parts`, and returns it as a request to `address`.
    pub fn caught(&self, parts: &[&str], address: &str) -> RequestBuilder {
        let (uri, headers, body) = eventually("the webhook comes", || {
            let has_all =
                |body: &Bytes| parts.iter().all(|it| String::from_utf8_lossy(body).contains(it));
            self.last.lock().unwrap().clone().filter(|(.., body)| has_all(body))
        });
        http().post(format!("{address}{uri}")).headers(headers).body(body)
    }

    /// The flag of `outrider git connect` that sends webhooks here.
    pub fn flag(&self) -> String {
        format!("--webhook-address=http://127.0.0.1:{}", self.site.port)
    }
}

impl Site {
    /// Makes the connection `gitea`.
    #[track_caller]
    pub fn connect_gitea(&self, flags: &[&str]) {
        let (url, file) = (GITEA.address(), self.scratch.write("gitea-token", &OWNER.token));
        let mut connect =
            self.client(&self.api.token, &["git", "connect", "gitea", "--kind=gitea"]);
        connect.args(["--url", &url, "--token-file"]).arg(file).args(flags).finish().succeeds();
    }

    /// Makes a workspace that follows `CONNECTION:OWNER/REPO`, and returns its id once it has the
    /// branch's code.
    #[track_caller]
    pub fn follow(&self, repository: &str, name: &str, flags: &[&str]) -> String {
        let id = self.api.workspace(name);
        let mut update = self.client(&self.api.token, &["workspace", "update", name]);
        update.args(["--repo", repository]).args(flags).finish().succeeds();
        self.await_configuration(&id);
        id
    }

    #[track_caller]
    pub fn await_configuration(&self, workspace: &str) {
        let has_one = || {
            let path = format!("workspaces/{workspace}?include=current_configuration_version");
            self.api.get(&path).is(200).json()["included"][0].is_object().then_some(())
        };
        let problems = || self.outrider_as(&self.api, "git repositories --json").stdout;
        assert!(poll(SLOW_POLL, has_one).is_some(), "it has no configuration: {}", problems());
    }

    /// The workspace's runs of a commit, newest first.
    #[track_caller]
    pub fn runs_of_commit(&self, workspace: &str, commit: &str) -> Vec<String> {
        let list =
            self.api.get(&format!("workspaces/{workspace}/runs?page[size]=100")).is(200).json();
        let runs = list["data"].as_array().unwrap().iter();
        runs.filter(|run| run["attributes"]["commit"] == commit)
            .map(|run| text(&run["id"]))
            .collect()
    }

    /// Waits until the workspace has a run of the commit, and returns the newest.
    #[track_caller]
    pub fn await_run_of(&self, workspace: &str, commit: &str) -> String {
        let newest = poll(SLOW_POLL, || self.runs_of_commit(workspace, commit).into_iter().next());
        let problems = || self.outrider_as(&self.api, "git repositories --json").stdout;
        newest.unwrap_or_else(|| panic!("{commit} has no run: {}", problems()))
    }
}
