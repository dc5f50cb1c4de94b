//! Twenty VPCs with the AWS provider, which every side takes from the same unpacked mirror.

use std::cell::Cell;
use std::time::Duration;

use serde_json::json;

use crate::by_hand::{ByHand, INIT};
use crate::measure::{in_turns, rounds, to_exit, to_line};
use crate::nomad::harness::{Cluster, Options, Site, free_port};
use crate::support::*;

const PLANNED: &str = "20 to add";
const APPLIED: &str = "20 added";

struct Moto {
    address: String,
    _process: Running,
}

impl Moto {
    fn start() -> Self {
        let port = free_port().to_string();
        let mut command = clean_command(tools().join("python/bin/moto_server"));
        let mut process = command.args(["--host", "127.0.0.1", "--port", &port]).start();
        process.wait_for("Running on");
        Self { address: format!("http://127.0.0.1:{port}"), _process: process }
    }

    /// For an account that is empty again.
    fn configuration(&self) -> String {
        let reset = http().post(format!("{}/moto-api/reset", self.address)).send();
        reset.unwrap().error_for_status().unwrap();
        format!(
            r#"
provider "aws" {{
  region                      = "us-east-1"
  access_key                  = "bench"
  secret_key                  = "bench"
  skip_credentials_validation = true
  skip_metadata_api_check     = true
  skip_requesting_account_id  = true
  endpoints {{ ec2 = {:?} }}
}}

resource "aws_vpc" "this" {{
  count      = 20
  cidr_block = "10.${{count.index}}.0.0/16"
}}
"#,
            self.address
        )
    }
}

pub fn dry_run() {
    let configuration = Moto::start().configuration();
    let folder = Folder::with(&configuration);
    let plan = |bare: ByHand| bare.time(&[INIT]) + to_line(&mut bare.command("plan"), PLANNED);
    let [ours, bare, tuned] = in_turns(
        rounds(),
        [
            ("`outrider run`, 20 `aws_vpc`", &|| to_line(&mut folder.plan(), PLANNED)),
            ("`init`, `plan`", &|| plan(ByHand::with(&configuration))),
            ("the same with Go tuning", &|| plan(ByHand::with(&configuration).with_go_tuning())),
        ],
    );
    ours.against(&bare, Some(0.6));
    ours.against(&tuned, None);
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
    ours.against(&bare, Some(0.9));
    ours.against(&tuned, None);
}
