//! Engines by version and by URL.

use std::process::Command;

use bytes::Bytes;
use serde_json::{Value, json};

use super::publisher::{PROCESSOR, Signer, sha256, zip_of};
use super::site::{Fault, Site};
use super::{ENGINES, entries, on_small_disk, words_of};
use crate::support::*;

const PLANNED: &str = "Changes to Outputs";
const FROM_THE_ZIP: &str = "the downloaded engine runs";

/// A release site with one release, and a node that trusts its key.
struct Releases {
    scratch: Scratch,
    site: Site,
    signer: Signer,
    engine: &'static str,
    version: String,
}

impl Releases {
    fn of(engine: &'static str) -> Self {
        let (scratch, site, signer) = (Scratch::new(), Site::http(), Signer::new());
        let about = scratch.command(tool(engine)).args(["version", "-json"]).finish().succeeds();
        let about: Value = serde_json::from_str(&about.stdout).unwrap();
        let version = about["terraform_version"].as_str().unwrap().to_owned();
        scratch.write("config/main.tf", "output \"a\" { value = 1 }");
        scratch.write("keys.asc", Signer::new().public_key() + &signer.public_key());
        let releases = Self { scratch, site, signer, engine, version };
        releases.publish(releases.launcher(0));
        releases
    }

    /// A zip with a script that starts the real engine, which is quicker to move than the engine.
    fn launcher(&self, padding: usize) -> Bytes {
        let announce = format!("[ \"$1\" != plan ] || echo {FROM_THE_ZIP}");
        let script = format!("#!/bin/sh\n{announce}\nexec {:?} \"$@\"\n", tool(self.engine));
        zip_of(&[("LICENSE.txt", b""), (self.engine, (script + &"#".repeat(padding)).as_bytes())])
    }

    fn path(&self, suffix: &str) -> String {
        let prefix = if self.engine == "tofu" { "v" } else { "" };
        format!("/{prefix}{0}/{1}_{0}_{suffix}", self.version, self.engine)
    }

    fn zip_path(&self) -> String {
        self.path(&format!("linux_{PROCESSOR}.zip"))
    }

    fn sums_for(&self, zip: &[u8]) -> String {
        let name = self.zip_path().rsplit('/').next().unwrap().to_owned();
        format!("{}  {name}.sbom\n{}  {name}\n", sha256(b""), sha256(zip))
    }

    fn publish(&self, zip: Bytes) {
        let sums = self.sums_for(&zip);
        let signature = if self.engine == "tofu" { "SHA256SUMS.gpgsig" } else { "SHA256SUMS.sig" };
        self.site.put(&self.path(signature), self.signer.sign(&sums));
        self.site.put(&self.path("SHA256SUMS"), sums);
        self.site.put(&self.zip_path(), zip);
    }

    fn run_with(&self, arguments: &[&str]) -> Command {
        let mut command = super::run(&self.scratch);
        command.args([format!("--{}-mirror", self.engine), self.site.url()]);
        // An installed engine of the right version would be used instead.
        command.env("PATH", "/nowhere").arg("--allow-read").arg(tools()).args(arguments);
        command
    }

    fn run_with_built_in_keys(&self) -> Command {
        self.run_with(&["--engine", self.engine, "--engine-version", &self.version])
    }

    fn run(&self) -> Command {
        let mut command = self.run_with_built_in_keys();
        command.args(["--signing-keys", "keys.asc"]);
        command
    }

    /// Runs a job that names `zip` by a signed URL.
    fn run_job(&self, zip: &Bytes, checksum: &str) -> Command {
        self.site.put("/SIGNATURE/engine.zip", zip.clone());
        let job = json!({"type": "plan", "data": {
            "run_id": "run-0123456789abcdef", "operation": "plan",
            "organization_name": "acme", "workspace_name": "app",
            "terraform_url": format!("{}/SIGNATURE/engine.zip", self.site.url()),
            "terraform_checksum": checksum,
        }});
        self.scratch.write("job.json", job.to_string());
        self.run_with(&["--job", "job.json"])
    }

    fn cached(&self) -> usize {
        entries(&self.scratch, "engines").len()
    }
}

#[test]
fn a_real_release_is_downloaded_once_and_outlives_its_key() {
    for engine in ENGINES {
        let releases = Releases::of(engine);
        releases.publish(zip_of(&[(engine, &std::fs::read(tool(engine)).unwrap())]));
        releases.run().finish().succeeds().says(PLANNED);
        assert_eq!(releases.site.take_requests().len(), 3);
        releases.run_with_built_in_keys().finish().succeeds().says(PLANNED);
        assert_eq!(releases.site.take_requests(), []);
    }
}

#[test]
fn a_release_that_cannot_be_verified_is_never_run() {
    let releases = Releases::of("terraform");
    let refused = |mut run: Command, why: &str| {
        let refusal = run.finish().says(why).says("hint: ").never_says(FROM_THE_ZIP);
        assert!(!refusal.status.success());
        assert_eq!(releases.cached() + entries(&releases.scratch, "staging").len(), 0);
    };
    refused(releases.run_with_built_in_keys(), "no trusted key made it");

    let other = releases.launcher(1);
    releases.site.put(&releases.zip_path(), other.clone());
    refused(releases.run(), "the zip's SHA-256 is");

    releases.site.put(&releases.path("SHA256SUMS"), releases.sums_for(&other));
    refused(releases.run(), "the checksums were changed");

    releases.site.remove(&releases.path("SHA256SUMS.sig"));
    refused(releases.run(), "SHA256SUMS.sig: HTTP 404");

    releases.scratch.write("keys.asc", "no key");
    refused(releases.run(), "holds no OpenPGP public key");

    for version in ["1.9", "../1.9.0"] {
        refused(releases.run_with(&["--engine-version", version]), "not an exact version");
    }
}

#[test]
fn a_jobs_url_needs_its_checksum_and_stays_out_of_errors() {
    let releases = Releases::of("terraform");
    let (zip, page, empty) = (releases.launcher(0), Bytes::from("<html>"), zip_of(&[("a", b"")]));
    for (zip, checksum, why) in [
        (&zip, String::new(), "checksum"),
        (&zip, sha256(b"other"), "the zip's SHA-256 is"),
        (&page, sha256(&page), "use a release zip"),
        (&empty, sha256(&empty), "holds no engine"),
    ] {
        let refusal = releases.run_job(zip, &checksum).finish().says(why).never_says("SIGNATURE");
        assert!(!refusal.status.success() && releases.cached() == 0);
    }
    releases.site.take_requests();
    for _ in 0..2 {
        releases.run_job(&zip, &sha256(&zip).to_uppercase()).finish().succeeds().says(FROM_THE_ZIP);
    }
    assert_eq!(releases.site.take_downloads(), 1);
}

#[test]
fn twenty_runs_share_one_download_after_the_first_is_killed_in_it() {
    let releases = Releases::of("terraform");
    releases.site.spoil_next_zip(Fault::Hang);
    let mut killed = releases.run().env("TMPDIR", releases.scratch.shared_dir("tmp")).start();
    eventually("the download starts", || (releases.site.take_downloads() == 1).then_some(()));
    let runs: Vec<_> = (0..20).map(|_| releases.run().start()).collect();
    killed.signal(rustix::process::Signal::KILL);
    for mut run in runs {
        run.wait().succeeds().says(FROM_THE_ZIP);
    }
    assert_eq!(releases.site.take_downloads(), 1);
    assert_eq!((releases.cached(), entries(&releases.scratch, "staging").len()), (1, 0));
}

#[test]
fn a_broken_download_is_tried_again_and_a_hung_one_can_be_interrupted() {
    let releases = Releases::of("terraform");
    releases.site.spoil_next_zip(Fault::Hang);
    let mut hung = releases.run().start();
    eventually("the download starts", || (releases.site.take_downloads() == 1).then_some(()));
    hung.signal(rustix::process::Signal::INT);
    hung.wait().exits(1).never_says(FROM_THE_ZIP);

    releases.site.spoil_next_zip(Fault::Disconnect);
    releases.run().finish().succeeds().says(FROM_THE_ZIP);
    assert_eq!(releases.site.take_downloads(), 2);
}

#[test]
fn a_full_disk_is_named_and_the_next_run_recovers() {
    let releases = Releases::of("terraform");
    releases.publish(releases.launcher(2 << 20));
    let script = r#"for taken in 7000 5000; do
            head -c ${taken}k /dev/zero > cache/other; if "$@"; then exit 9; fi
        done; rm cache/other; "$@""#;
    let runs = on_small_disk(&releases.scratch, &releases.run(), script).succeeds();
    assert!(runs.output().matches("No space left").count() >= 2, "{}", runs.output());
    runs.says("TFC_AGENT_CACHE_DIR").says(FROM_THE_ZIP);
}

#[test]
fn the_least_recently_used_engine_makes_way() {
    let releases = Releases::of("terraform");
    let [a, b, c] = [0, 1, 2].map(|n| releases.launcher(400_000 + n));
    for (zip, downloads) in [(&a, 1), (&b, 1), (&a, 0), (&c, 1), (&a, 0), (&b, 1)] {
        releases.run_job(zip, &sha256(zip)).args(["--cache-size", "1MiB"]).finish().succeeds();
        assert_eq!(releases.site.take_downloads(), downloads);
        assert!(releases.cached() <= 2);
    }
}

#[test]
fn progress_is_shown_on_a_terminal_only() {
    let releases = Releases::of("terraform");
    let bar = format!("Downloading Terraform {} ", releases.version);
    let line =
        words_of(&releases.run()).iter().map(|word| format!("{word:?} ")).collect::<String>();
    let mut terminal = releases.scratch.command("script");
    terminal.env("TERM", "xterm").args(["-qec", &line, "/dev/null"]);
    terminal.start().wait().succeeds().says(&bar).says(FROM_THE_ZIP);

    std::fs::remove_dir_all(releases.scratch.path("cache")).unwrap();
    releases.run().env("TERM", "xterm").finish().succeeds().never_says(&bar);
}
