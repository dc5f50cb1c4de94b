//! The agent's own overhead, on the smallest job and on one with many files.

use std::time::Instant;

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

/// The agent ends when the job's files are gone. Its result must not wait for that.
pub fn many_files() {
    let plane = OtherPlane::with(ONE_RESOURCE);
    for number in 0..50_000 {
        plane.folder.write(&format!("app/{}/{number}", number / 100), "a file");
    }
    plane.upload("tar -C app -czf upload.tgz .");
    let to_result_and_exit = || {
        let start = Instant::now();
        let exit = to_exit(&mut plane.agent(&plane.job("plan")), "");
        let books = plane.books();
        let result = books.requests.iter().rfind(|it| it.body["job"]["status"] == "finished");
        (result.unwrap().at - start, exit)
    };
    let [result, exit] = in_turns(
        rounds(),
        [
            ("Plan job with 50,000 files, to its result", &|| to_result_and_exit().0),
            ("to the end of its clean-up", &|| to_result_and_exit().1),
        ],
    );
    result.against(&exit, None);
}
