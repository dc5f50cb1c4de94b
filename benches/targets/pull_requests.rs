//! From a pull request's webhook to the start of its one plan, in repositories of two sizes.

use std::cell::Cell;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::measure::{print_row, rounds, spread};
use crate::server::harness::{OWNER, Reply, Repo, Site, WebhookRelay, text};
use crate::support::poll;

const TARGET_SECONDS: f64 = 2.0;

pub fn webhook_to_plan() {
    for workspaces in [50, 500] {
        let [least, median, most] = spread(measure(workspaces));
        print_row(
            &format!(
                "From a webhook to the start of its plan, 1 of {workspaces} workspaces affected"
            ),
            "",
            &format!("{median:.2} s ({least:.2}–{most:.2})"),
            Some((format!("≤ {TARGET_SECONDS} s"), median <= TARGET_SECONDS)),
        );
    }
}

/// Each workspace has three files, and uses one of ten modules, which all use one more.
fn repository(workspaces: usize) -> Repo {
    let call = |source: &str| format!("module \"used\" {{\n  source = \"{source}\"\n}}\n");
    let mut files = vec![(
        "modules/label/main.tf".to_owned(),
        "variable \"unused\" { default = 1 }".to_owned(),
    )];
    files.extend((0..10).map(|index| (format!("modules/m{index}/main.tf"), call("../label"))));
    for index in 0..workspaces {
        let file = |name: &str, content| (format!("stacks/w{index}/{name}"), content);
        files.push(file("main.tf", call(&format!("../../modules/m{}", index % 10))));
        files.push(file("variables.tf", format!("variable \"size\" {{ default = {index} }}")));
        files.push(file("outputs.tf", format!("output \"w{index}\" {{ value = var.size }}")));
    }
    Repo::new(&Vec::from_iter(files.iter().map(|(path, content)| (&**path, &**content))))
}

fn measure(workspaces: usize) -> Vec<f64> {
    let (site, repo, relay) = (Site::start(&[]), repository(workspaces), WebhookRelay::to(&[]));
    site.connect_gitea(&[&relay.flag()]);
    let first =
        site.follow(&format!("gitea:{}", repo.name), "w0", &["--working-directory=stacks/w0"]);
    let link = site.api.get(&format!("workspaces/{first}")).attribute("vcs-repo");
    let link = json!({"identifier": repo.name, "oauth-token-id": link["oauth-token-id"]});
    let create = |index| {
        let (name, directory) = (format!("w{index}"), format!("stacks/w{index}"));
        let attributes = json!({"name": name, "working-directory": directory, "vcs-repo": link});
        site.api.create("organizations/default/workspaces", attributes).is(201).id()
    };
    Vec::from_iter((1..workspaces).map(create)).iter().for_each(|id| site.await_configuration(id));

    let number = Cell::new(0);
    let round = |round: usize| {
        let resource = format!("resource \"terraform_data\" \"r{round}\" {{}}");
        let head = repo.push("change", &[("stacks/w0/more.tf", &resource)]);
        if round == 0 {
            number.set(repo.open(&OWNER, "change"));
        }
        let webhook = relay.caught(&[&head, "\"pull_request\""], &site.address);
        let start = Instant::now();
        assert!(Reply::to(webhook).status < 300);
        let has_started = || {
            let run = site.api.get(&format!("workspaces/{first}/runs?page[size]=1")).json();
            let run = &run["data"][0]["attributes"];
            let waits = || ["pending", "plan_queued"].contains(&&*text(&run["status"]));
            (run["commit"] == *head && !waits()).then(|| start.elapsed())
        };
        let elapsed =
            poll(Duration::from_millis(10), has_started).expect("the plan has not started");
        repo.await_statuses(&head, &["outrider success", "outrider/w0 success"]);
        repo.await_comment(number.get(), &format!("terraform_data.r{round}"));
        elapsed.as_secs_f64()
    };
    // The first round warms the caches, and is not counted.
    Vec::from_iter((0..=rounds()).map(round)).split_off(1)
}
