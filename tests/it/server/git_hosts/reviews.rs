//! Whom Gitea's API makes out to be a reviewer, or to have the right to push.

use reqwest::Method;
use serde_json::json;

use super::harness::*;

#[test]
fn only_a_standing_approval_of_the_head_counts_and_a_pull_request_without_a_branch_is_a_fork() {
    let site = Site::start(&[]);
    let (api, repo) = (&site.api, Repo::new(&[("README.md", "#")]));
    site.connect_gitea(&[]);
    let app = site.follow(&format!("gitea:{}", repo.name), "app", &["--auto-apply"]);
    let team = api.team("ops");
    api.create(&format!("workspaces/{app}/approval-rules"), json!({"teams": ["ops"]})).is(201);
    let [early, dismissed, doubtful, steady] =
        ["early", "dismissed", "doubtful", "steady"].map(|name| {
            let account = GitAccount::new(name);
            api.user(name, json!({"*": "apply"}));
            api.join(&team, name);
            repo.admit(&account, "read");
            let link = format!("git link gitea --user {name} --account {}", account.name);
            site.outrider_as(api, &link).succeeds();
            account
        });
    repo.push("change", &[("main.tf", "#")]);
    let number = repo.open(&OWNER, "change");
    let review = |account: &GitAccount, event: &str| {
        let path = format!("repos/{}/pulls/{number}/reviews", repo.name);
        account.call(Method::POST, &path, json!({"event": event, "body": "Seen"})).is(200).json()
    };
    review(&early, "APPROVED");
    let head = repo.push("change", &[("main.tf", "resource \"terraform_data\" \"a\" {}")]);
    repo.await_statuses(&head, &["outrider success", "outrider/app success Planned"]);
    let path =
        format!("pulls/{number}/reviews/{}/dismissals", review(&dismissed, "APPROVED")["id"]);
    repo.call(Method::POST, &path, json!({"message": "No"})).is(200);
    review(&doubtful, "APPROVED");
    // What follows is on the second page, to which Gitea gives no link.
    for _ in 0..47 {
        review(&steady, "COMMENT");
    }
    review(&doubtful, "REQUEST_CHANGES");
    review(&steady, "APPROVED");
    review(&steady, "COMMENT");
    let run = site.await_run_of(&app, &repo.merge(number, "merge"));
    let approvals = api.await_status(&run, "applied").attribute("approvals");
    assert_eq!(approvals[0]["approved-by"], json!(["steady"]));

    repo.check_out("unpushed");
    let head = repo.commit(&[("main.tf", "##")]);
    let login = format!("://{}:{}@", early.name, early.token);
    let url = format!("{}/{}.git", GITEA.address().replace("://", &login), repo.name);
    repo.git(&["push", "-q", &url, "HEAD:refs/for/main/topic"]);
    repo.await_comment(number + 1, &format!("allow `{head}`"));
    assert!(site.runs_of_commit(&app, &head).is_empty());
}
