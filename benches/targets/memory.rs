//! The agent's own peak memory, as the kernel counts it, without the engine's.

use std::collections::BTreeMap;
use std::io::Read;
use std::process::Command;
use std::time::Duration;

use outrider::sandbox::SUPERVISOR_ARGUMENT;

use crate::agent::other_plane::OtherPlane;
use crate::measure::print_row;
use crate::nomad::harness::ONE_RESOURCE;
use crate::processes::{descendants, status};
use crate::support::*;

const PROVIDER: &str = "registry.terraform.io/hashicorp/random";

/// A limit in MiB. Resident memory includes the mapped program, which a node's agents share.
enum Target {
    PrivateUnder(f64),
    ResidentAtMost(f64),
}

pub fn peaks() {
    report("a small run", &OtherPlane::with(ONE_RESOURCE), Target::PrivateUnder(5.0));
    let address = |port| format!("https://127.0.0.1:{port}");
    report(
        "a small run over HTTPS",
        &OtherPlane::start(ONE_RESOURCE, WebSite::with_tls, address),
        Target::PrivateUnder(5.0),
    );

    let plane = OtherPlane::with(
        r#"
resource "random_id" "first" { byte_length = 4 }
resource "terraform_data" "large" {
  count            = 4
  triggers_replace = sensitive(join("", [for part in range(25) : format("%1000000s", count.index)]))
}"#,
    );
    offer_large_provider(&plane.folder);
    plane.planned().finish().succeeds();
    assert!(plane.books().files["state"].len() >= 100_000_000);

    // The measured run changes that state, on nodes whose caches are cold again.
    for cache in ["plan/cache", "apply/cache"] {
        std::fs::remove_dir_all(plane.folder.path(cache)).unwrap();
    }
    let flood = "yes 'a line of output, much as a provisioner might print it' | head -c 1000000000";
    plane.folder.write_script("apply/hooks/terraform-pre-apply", flood);
    plane.folder.configure("more.tf", ONE_RESOURCE);
    plane.upload("tar -C app -czf upload.tgz .");
    report("a 1 GB log, a 1 GB provider and a 100 MB state", &plane, Target::ResidentAtMost(32.0));
}

/// The random provider with 1 GB beside it, zipped, so that the agent has to hash and cache it.
fn offer_large_provider(folder: &Folder) {
    let version =
        tools().join("plugins").join(PROVIDER).read_dir().unwrap().flatten().next().unwrap();
    let platform = version.path().read_dir().unwrap().flatten().next().unwrap();
    let program = platform.path().read_dir().unwrap().flatten().next().unwrap();
    let (version, platform) = (version.file_name(), platform.file_name());
    let name =
        format!("terraform-provider-random_{}_{}.zip", version.display(), platform.display());
    let path = folder.write(&format!("mirror/{PROVIDER}/{name}"), "");
    let mut zip = zip::ZipWriter::new(std::fs::File::create(path).unwrap());
    let options = zip::write::SimpleFileOptions::default().unix_permissions(0o755);
    zip.start_file(program.file_name().to_str().unwrap(), options).unwrap();
    std::io::copy(&mut std::fs::File::open(program.path()).unwrap(), &mut zip).unwrap();
    zip.start_file("padding", options).unwrap();
    std::io::copy(&mut std::io::repeat(0).take(1_000_000_000), &mut zip).unwrap();
    zip.finish().unwrap();
    let mirror = format!("filesystem_mirror {{ path = {:?} }}", folder.path("mirror"));
    folder.write("home/.terraformrc", format!("provider_installation {{\n{mirror}\n}}\n"));
}

fn report(work: &str, plane: &OtherPlane, target: Target) {
    let [plan, apply] = ["plan", "apply"].map(|phase| {
        let mut agent = plane.agent(&plane.job(phase));
        if !plane.site.ca.is_empty() {
            agent.env("OUTRIDER_CA_FILE", plane.folder.write("ca.pem", &plane.site.ca));
        }
        let peaks = watch(&mut agent);
        assert_eq!(plane.result()["status"], "finished", "{}", plane.result());
        peaks
    });
    let [agent, private, supervisor] = [0, 1, 2].map(|index| plan[index].max(apply[index]));
    print_row(
        &format!("The agent's peak memory in plan and apply, with {work}"),
        "",
        &format!("{agent:.1} MiB, of which {private:.1} private; its supervisor {supervisor:.1}"),
        Some(match target {
            Target::PrivateUnder(limit) => (format!("< {limit} MiB private"), private < limit),
            Target::ResidentAtMost(limit) => (format!("≤ {limit} MiB"), agent <= limit),
        }),
    );
}

/// The agent's highest `VmHWM` and `RssAnon`, and its supervisor's highest `VmHWM`.
fn watch(command: &mut Command) -> [f64; 3] {
    let mut agent = command.start();
    let (mut peaks, mut private) = (BTreeMap::new(), None);
    while agent.is_running() {
        let family = descendants(agent.pid()).into_iter();
        let ours = family.filter(|pid| *pid == agent.pid() || is_supervisor(*pid));
        peaks.extend(ours.filter_map(|pid| Some((pid, status(pid, "VmHWM:")?))));
        private = private.max(status(agent.pid(), "RssAnon:"));
        // The kernel keeps no peak of `RssAnon`, so it is sampled.
        std::thread::sleep(Duration::from_millis(1));
    }
    agent.wait().succeeds();
    [peaks.remove(&agent.pid()), private, peaks.into_values().max()]
        .map(|kib| f64::from(kib.unwrap()) / 1024.0)
}

fn is_supervisor(pid: u32) -> bool {
    let words = std::fs::read_to_string(format!("/proc/{pid}/cmdline"));
    words.is_ok_and(|words| words.contains(SUPERVISOR_ARGUMENT))
}
