//! The agent's own overhead, on the smallest job.

use crate::agent::other_plane::OtherPlane;
use crate::by_hand::{ByHand, INIT};
use crate::measure::{in_turns, rounds, to_exit};
use crate::nomad::harness::ONE_RESOURCE;

pub fn plan_job() {
    let plane = OtherPlane::with(ONE_RESOURCE);
    // The baseline makes a JSON plan, so the job asks for one.
    let mut job = plane.job("plan");
    job["data"]["json_plan_url"] = format!("{}/files/json-plan", plane.address).into();
    let agent = || {
        plane.books().files.remove("json-plan");
        let elapsed = to_exit(&mut plane.agent(&job), "");
        assert_eq!(plane.result()["status"], "finished");
        assert_eq!(plane.json("json-plan")["resource_changes"][0]["name"], "one");
        elapsed
    };
    let steps = [INIT, ("plan -out=saved", "1 to add"), ("show -json saved", "resource_changes")];
    let [ours, bare] = in_turns(
        rounds() * 3,
        [
            ("Agent process, plan job for one `terraform_data`", &agent),
            ("`init`, `plan -out`, `show -json`", &|| ByHand::with(ONE_RESOURCE).time(&steps)),
        ],
    );
    ours.against(&bare, Some(1.25));
}
