//! Twenty VPCs with the AWS provider, which every side takes from the same unpacked mirror.

use std::cell::Cell;
use std::time::Duration;

use serde_json::json;

use crate::agent::other_plane::OtherPlane;
use crate::by_hand::{ByHand, INIT};
use crate::measure::{in_turns, rounds, to_exit, to_line};
use crate::nomad::harness::{Cluster, Options, Site};
use crate::support::*;

const PLANNED: &str = "20 to add";
const APPLIED: &str = "20 added";

const VPCS: &str = r#"
resource "aws_vpc" "this" {
  count      = 20
  cidr_block = "10.${count.index}.0.0/16"
}
"#;

impl Moto {
    fn start() -> Self {
        Self::start_on("127.0.0.1")
    }

    /// For an account that is empty again.
    fn configuration(&self) -> String {
        let reset = http().post(format!("{}/moto-api/reset", self.address)).send();
        reset.unwrap().error_for_status().unwrap();
        aws_provider(&self.address) + VPCS
    }
}

pub fn dry_run() {
    let configuration = Moto::start().configuration();
    let folder = Folder::with(&configuration);
    let unrelayed = || to_line(folder.plan().args(["--env", "OUTRIDER_NO_RELAY=1"]), PLANNED);
    let [ours, bare, tuned, unrelayed] = in_turns(
        rounds(),
        [
            ("`outrider run`, 20 `aws_vpc`", &|| to_line(&mut folder.plan(), PLANNED)),
            ("`init`, `plan`", &|| plan(ByHand::with(&configuration))),
            ("the same with Go tuning", &|| plan(ByHand::with(&configuration).with_go_tuning())),
            ("`outrider run` without the relay", &unrelayed),
        ],
    );
    ours.against(&bare, Some(0.6));
    ours.against(&tuned, None);
    ours.against(&unrelayed, None);
    require_identical_plans(&Moto::start());
}

/// What network rules cost: for the plan, and with an apply, which makes the calls.
pub fn under_network_rules() {
    let moto = Moto::start();
    let folder = Folder::with(&moto.configuration());
    let rules = ["--network", "enforce", "--allow-host", &moto.address["http://".len()..]];
    let plan = |flags: &[&str]| to_line(folder.plan().args(flags), PLANNED);
    let apply = |flags: &[&str]| {
        folder.configure("main.tf", &moto.configuration());
        let elapsed = to_exit(folder.apply().args(flags), APPLIED);
        folder.command("sh").args(["-c", "rm app/terraform.tfstate*"]).finish().succeeds();
        elapsed
    };
    let [planned, open_plan, applied, open_apply] = in_turns(
        rounds(),
        [
            ("`outrider run --network enforce`, 20 `aws_vpc`", &|| plan(&rules)),
            ("with an open network", &|| plan(&[])),
            ("the same with `--apply`", &|| apply(&rules)),
            ("with an open network", &|| apply(&[])),
        ],
    );
    planned.against(&open_plan, Some(1.05));
    applied.against(&open_apply, Some(1.05));
}

/// The first run on a node, which has yet to hash the provider and to note it in its cache.
pub fn on_a_cold_node() {
    let configuration = Moto::start().configuration();
    let [ours, bare] = in_turns(
        rounds(),
        [
            ("`outrider run` with an empty cache, 20 `aws_vpc`", &|| {
                to_line(&mut Folder::with(&configuration).plan(), PLANNED)
            }),
            ("`init`, `plan`", &|| plan(ByHand::with(&configuration))),
        ],
    );
    ours.against(&bare, Some(0.8));
}

fn plan(bare: ByHand) -> Duration {
    bare.time(&[INIT]) + to_line(&mut bare.command("plan"), PLANNED)
}

/// With the relay and without, for new VPCs and for changes to those that exist.
fn require_identical_plans(moto: &Moto) {
    let configuration = moto.configuration();
    let plane = OtherPlane::with(&configuration);
    let run = |phase, no_relay: &str| {
        let mut job = plane.job(phase);
        job["data"]["environment"] = json!({"OUTRIDER_NO_RELAY": no_relay});
        job["data"]["json_plan_url"] = format!("{}/files/json", plane.address).into();
        let mut agent = plane.agent(&job);
        agent.env("TFC_AGENT_CACHE_DIR", plane.folder.path("cache")).finish().succeeds();
        assert_eq!(plane.result()["status"], "finished", "{}", plane.result());
    };
    let compare = || {
        // The first fills the cache.
        let [plain, relayed] = ["1", ""].map(|no_relay| {
            run("plan", no_relay);
            let mut plan = plane.json("json");
            plan["timestamp"].take();
            plan
        });
        assert!(plain["resource_changes"][19].is_object() && plain == relayed, "the plans differ");
    };
    compare();
    run("apply", "");
    let changed = "count = 10\ntags = { a = \"b\" }";
    plane.folder.configure("main.tf", &configuration.replace("count      = 20", changed));
    plane.upload("tar -C app -czf upload.tgz .");
    compare();
}

pub fn through_nomad() {
    let (moto, cluster) = (Moto::start(), Cluster::start(Options::default()));
    let mirror = cluster.scratch.path("home/.terraformrc");
    cluster.run_shipped("agent", json!({"settings": {"TF_CLI_CONFIG_FILE": mirror}}));
    let (site, count) = (Site::deploy(&cluster, json!({})), Cell::new(0));
    let steps = [INIT, ("apply -auto-approve", APPLIED)];
    // The CLI's own `init` is counted, since the baseline's is.
    let remote = || -> Duration {
        let name = format!("aws-{}", count.replace(count.get() + 1));
        let workspace = site.bare_workspace("terraform", &name, &moto.configuration());
        steps.iter().map(|(words, proof)| to_exit(&mut workspace.command(words), proof)).sum()
    };
    let [ours, bare, tuned] = in_turns(
        rounds(),
        [
            ("Stock `init` and `apply` through Nomad, 20 `aws_vpc`", &remote),
            ("`init`, `apply`", &|| ByHand::with(&moto.configuration()).time(&steps)),
            ("the same with Go tuning", &|| {
                ByHand::with(&moto.configuration()).with_go_tuning().time(&steps)
            }),
        ],
    );
    ours.against(&bare, Some(0.6));
    ours.against(&tuned, None);
}
