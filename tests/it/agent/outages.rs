//! Outrider's own server goes away during an apply, for a while or for too long.

use std::time::Duration;

use crate::server::harness::{Project, Site};
use crate::support::eventually;

/// Lets an apply finish while the server is down. Returns its run.
fn apply_into_an_outage(site: &mut Site) -> (Project, String) {
    let config = format!(
        "resource \"terraform_data\" \"first\" {{}}\n{}",
        site.gated_resource("second", "terraform_data.first")
    );
    let project = site.project("terraform", "app", &config);
    let mut cli = project.start(&["apply", "-auto-approve"]);
    cli.wait_for("at gate second");
    let run = site.api.runs(&site.api.workspace("app")).remove(0);
    site.kill();
    site.open_gate("second");
    (project, run)
}

/// `OUTRIDER_TEST_OUTAGE=10m` makes it the outage that the default settings promise to ride out.
#[test]
fn an_outage_longer_than_the_lease_costs_nothing() {
    let outage = std::env::var("OUTRIDER_TEST_OUTAGE")
        .map_or(Duration::from_secs(12), |text| humantime::parse_duration(&text).unwrap());
    let mut site = Site::start(&[("OUTRIDER_LEASE", "8s")]);
    let (project, run) = apply_into_an_outage(&mut site);

    std::thread::sleep(outage);
    site.resume();

    site.api.await_status(&run, "applied");
    assert_eq!(project.resources(), ["terraform_data.first", "terraform_data.second"]);
    let log = site.api.log(&run, "apply").text;
    assert_eq!(
        ["Creation complete", "Apply complete"].map(|line| log.matches(line).count()),
        [2, 1],
        "{log}"
    );
}

#[test]
fn after_too_long_an_outage_the_agents_last_words_restore_the_state() {
    let mut site = Site::start(&[("OUTRIDER_RETRY_FOR", "1s")]);
    let (project, run) = apply_into_an_outage(&mut site);
    eventually("the agent gives up", || site.agent_pids().is_empty().then_some(()));
    let records = site.data_dir().join("processes").read_dir().unwrap();
    let said: String =
        records.flat_map(|record| std::fs::read_to_string(record.unwrap().path())).collect();

    site.resume();
    site.api.await_status(&run, "errored");
    let advice = said
        .lines()
        .rfind(|line| line.starts_with("hint: in the configuration's directory"))
        .expect(&said);
    for command in advice.split('`').filter_map(|quoted| quoted.strip_prefix("terraform ")) {
        project.run(&command.split(' ').collect::<Vec<_>>()).succeeds();
    }

    project.run(&["apply", "-auto-approve"]).succeeds().says("No changes");
}
