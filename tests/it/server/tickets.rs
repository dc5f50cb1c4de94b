//! Jobs that the dispatcher launches: their tickets, and agents that never come or die.

use rustix::process::{Signal, kill_process, test_kill_process};
use serde_json::json;

use super::harness::*;
use crate::support::eventually;

#[test]
fn a_ticket_admits_one_process_once() {
    let mut site = Site::with_stand_ins(&[]);
    let run = site.api.queue(&site.api.workspace("app"), json!({}));
    let (ticket, _) = site.next_ticket();

    let rivals = [(); 8].map(|()| Agent::new(&site.address, &ticket));
    let statuses = std::thread::scope(|scope| {
        rivals
            .each_ref()
            .map(|rival| scope.spawn(|| rival.register().status))
            .map(|race| race.join().unwrap())
    });
    assert_eq!(statuses.iter().filter(|&&status| status == 401).count(), 7, "{statuses:?}");
    let winner =
        rivals[statuses.iter().position(|&status| status == 200).unwrap()].clone().registered();

    site.restart();
    assert_eq!(winner.clone().registered().id, winner.id);
    let mut twin = Agent::new(&site.address, &ticket);
    twin.id = winner.id.clone();
    twin.poll(0).is(401);
    Agent::base(&site.address, &ticket).register().is(401).says("already used");
    let winner = winner.claim(&run, "plan");
    assert_eq!(winner.clone().claim(&run, "plan").job, winner.job);

    winner.finish();
    site.api.act(&run, "apply").is(202);
    winner.poll(0).is(204);
    assert_eq!(site.api.status(&run), "apply_queued");
    assert!(!site.stored_bytes().contains(&ticket));
}

#[test]
fn unused_tickets_expire_and_the_wait_for_an_agent_ends() {
    let site = Site::with_stand_ins(&[
        ("OUTRIDER_TICKET_LIFETIME", "1s"),
        ("OUTRIDER_QUEUE_TIMEOUT", "6s"),
    ]);
    let workspace = site.api.workspace("app");
    let run = site.api.queue(&workspace, json!({}));
    let (ticket, _) = site.next_ticket();

    site.api.await_status(&run, "errored").says("no agent took the plan within 6s");

    Agent::new(&site.address, &ticket).register().is(401).says("has expired");
    site.api.log(&run, "plan").says("Error: no agent took the plan").says("\nhint: ");
    assert_eq!(site.api.lock_reason(&workspace), None);
}

#[test]
fn an_expired_ticket_is_replaced() {
    let site = Site::with_stand_ins(&[("OUTRIDER_TICKET_LIFETIME", "2s")]);
    let run = site.api.queue(&site.api.workspace("app"), json!({}));
    let (first, _) = site.next_ticket();

    let agent = eventually("a later ticket works", || {
        let agent = Agent::new(&site.address, &site.next_ticket().0);
        (agent.register().status == 200).then(|| agent.registered())
    });

    Agent::new(&site.address, &first).register().is(401);
    agent.claim(&run, "plan");
    site.api.log(&run, "plan").says("none used its ticket within 2s");
}

#[test]
fn a_job_that_finds_no_room_says_why_once_and_times_out_with_the_reason() {
    let site =
        Site::with_stand_ins(&[("OUTRIDER_MAX_AGENTS", "1"), ("OUTRIDER_QUEUE_TIMEOUT", "8s")]);
    let first = site.api.queue(&site.api.workspace("first"), json!({}));
    Agent::new(&site.address, &site.next_ticket().0).registered().claim(&first, "plan");

    let run = site.api.queue(&site.api.workspace("second"), json!({}));

    let log = site.api.log(&run, "plan").says("Waiting: ").text;
    let reason = log.lines().next().unwrap().split_once("Waiting: ").unwrap().1;
    let error = text(&site.api.await_status(&run, "errored").attribute("error"));
    assert!(error.contains(reason), "{error}");
    assert_eq!(site.api.log(&run, "plan").text.matches("Waiting: ").count(), 1);
}

#[test]
fn an_agent_that_cannot_be_launched_fails_the_run_in_the_cli() {
    let site = Site::start(&[("OUTRIDER_LOCAL_AGENT_COMMAND", "/no/such/agent")]);
    let project = site.project("terraform", "app", "");
    project.run(&["plan"]).exits(1).says("Error: ").says("/no/such/agent").says("hint: ");
}

#[test]
fn a_plan_is_tried_a_bounded_number_of_times() {
    let site = Site::with_stand_ins(&[("OUTRIDER_ATTEMPTS", "2")]);
    let workspace = site.api.workspace("app");
    let run = site.api.queue(&workspace, json!({}));

    let attempts = ["first", "second"].map(|name| {
        let (ticket, process) = site.next_ticket();
        let agent = Agent::new(&site.address, &ticket).registered().claim(&run, "plan");
        agent.log(Some(0), &format!("the {name} attempt")).is(200);
        kill_process(process, Signal::KILL).unwrap();
        agent
    });

    site.api.await_status(&run, "errored").says("killed by signal 9");
    site.api
        .log(&run, "plan")
        .says("the first attempt\n\nStarting the plan again")
        .says("the second attempt\n\nError: ");
    attempts[0].report("finished", None, json!({})).is(409);
    assert_eq!(site.api.lock_reason(&workspace), None);
}

#[test]
fn an_apply_is_relaunched_only_until_it_is_claimed() {
    let site = Site::with_stand_ins(&[]);
    let workspace = site.api.workspace("app");
    let run = site.api.queue(&workspace, json!({"auto-apply": true}));
    let next_agent = || {
        let (ticket, process) = site.next_ticket();
        (Agent::new(&site.address, &ticket).registered(), process)
    };
    let (planner, process) = next_agent();
    planner.claim(&run, "plan").finish();
    // A child that ends after its result changes nothing.
    kill_process(process, Signal::KILL).unwrap();

    let (unclaimed, process) = next_agent();
    kill_process(process, Signal::KILL).unwrap();
    let (applier, process) = next_agent();
    unclaimed.poll(0).is(409);
    applier.claim(&run, "apply");
    kill_process(process, Signal::KILL).unwrap();

    site.api.await_status(&run, "errored").says("the agent was lost");
    assert!(!site.api.log(&run, "plan").text.contains("lost"));
    assert_eq!(site.api.log(&run, "apply").text.matches("Starting the apply again").count(), 1);
    assert!(site.api.lock_reason(&workspace).unwrap().contains(&run));
    site.api.act(&run, "apply").is(409);
}

#[test]
fn force_unlock_stops_the_lost_child_first() {
    let site = Site::with_stand_ins(&[]);
    let workspace = site.api.workspace("app");
    let run = site.api.queue(&workspace, json!({"auto-apply": true}));
    Agent::new(&site.address, &site.next_ticket().0).registered().claim(&run, "plan").finish();
    let (ticket, process) = site.next_ticket();
    let applier = Agent::new(&site.address, &ticket).registered().claim(&run, "apply");
    site.api.locking(&workspace, "force-unlock").is(409).says("its apply is under way");
    applier.status(json!({"status": "exited"}), 0).is(200);
    site.api.await_status(&run, "errored").says("left without a result");
    assert!(test_kill_process(process).is_ok());

    site.api.locking(&workspace, "force-unlock").is(200);

    assert!(!site.agent_pids().contains(&process));
    assert_eq!(site.api.lock_reason(&workspace), None);
}
