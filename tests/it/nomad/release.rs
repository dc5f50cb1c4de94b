//! `scripts/release`, the Dockerfile's own build, and what ships beside the program.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::harness::*;
use crate::support::{Launch, Scratch, binary, repository, tools};

const PROGRAMS: [&str; 4] =
    ["/bin/sh", "/usr/bin/git", "/usr/bin/ssh", "/etc/ssl/certs/ca-certificates.crt"];

#[test]
fn one_script_makes_the_archive_its_checksums_the_notices_and_the_image_needs_docker() {
    let scratch = Scratch::new();
    let base = Image::base(&scratch, &PROGRAMS);
    let image = Image(format!("{}-release", base.0));
    // It keeps the caller's environment, in which cargo finds the crates.
    let mut release = Command::new(repository().join("scripts/release"));
    release
        .arg(&image.0)
        .env("OUTRIDER_RELEASE_DIR", scratch.path("out"))
        .env("OUTRIDER_BASE", &base.0);
    release
        .env("OUTRIDER_TEST_BINARY", binary())
        .env("OUTRIDER_TOOLS", tools())
        .env("OUTRIDER_ENGINES", "tofu");
    release.finish().succeeds();

    let script = "cd out && sha256sum --check SHA256SUMS && tar -xf outrider-*.tar.gz --strip-components=1 && \
                  bash -c '. completions/outrider.bash && complete -p outrider' && ./outrider --version";
    let unpacked = scratch.command("sh").args(["-c", script]).finish().succeeds();
    let version = unpacked.stdout.lines().last().unwrap();
    assert!(
        version.starts_with(concat!("outrider ", env!("CARGO_PKG_VERSION"), " (")),
        "{version}"
    );
    docker()
        .args(["run", "--rm", "--network", "none", &image.0, "--version"])
        .finish()
        .succeeds()
        .says(version);
    docker()
        .args(["run", "--rm", "--network", "none", "--entrypoint", "tofu", &image.0, "version"])
        .finish()
        .succeeds();
    let notices = scratch.read("out/outrider-third-party-notices.txt");
    assert!(
        ["===== tokio ", "===== aws-lc-sys ", "Permission is hereby granted"]
            .iter()
            .all(|it| notices.contains(it))
    );
    assert!(!notices.contains("===== proptest "));
    for file in [
        "apparmor/outrider",
        "monitoring/alerts.yml",
        "jobs/agent.nomad.hcl",
        "completions/outrider.zsh",
    ] {
        assert!(scratch.path("out").join(file).exists(), "{file}");
    }
}

/// Compiling again would take as long as all other tests. So this checks that each file which the
/// compiler has read for the binary is among those that Docker is given.
#[test]
fn docker_is_given_every_file_that_the_build_reads_needs_docker() {
    let scratch = Scratch::new();
    let base = Image::base(&scratch, &["/bin/sh", "/usr/bin/find"]);
    let image = Image(format!("{}-context", base.0));
    let dockerfile = scratch.write("Dockerfile", format!("FROM {}\nCOPY . /source\n", base.0));
    docker()
        .args(["build", "--force-rm", "--tag", &image.0, "--file"])
        .arg(dockerfile)
        .arg(repository())
        .finish()
        .succeeds();
    let given = docker()
        .args(["run", "--rm", "--network", "none", &image.0, "/usr/bin/find", "/source"])
        .finish()
        .succeeds()
        .stdout;

    // The compiler lists what it has read in a file beside each build of the library.
    let builds = Path::new(env!("CARGO_BIN_EXE_outrider")).with_file_name("deps");
    let list_of = |build: fs::DirEntry| {
        let name = build.file_name().into_string().ok()?;
        let hash = name.strip_prefix("liboutrider-")?.strip_suffix(".rlib")?;
        fs::read_to_string(builds.join(format!("outrider-{hash}.d"))).ok()
    };
    let read: String = builds.read_dir().unwrap().map(Result::unwrap).filter_map(list_of).collect();
    let inside = |file: &str| {
        Some(
            fs::canonicalize(repository().join(file))
                .ok()?
                .strip_prefix(repository())
                .ok()?
                .to_str()?
                .to_owned(),
        )
    };
    let mut needed: Vec<_> = read
        .split_whitespace()
        .skip(1)
        .filter_map(inside)
        .filter(|it| !it.starts_with(".git") && !it.starts_with("target/"))
        .collect();
    assert!(needed.len() > 100, "{read}");
    needed.extend(
        [
            "Cargo.lock",
            "build.rs",
            ".cargo/config.toml",
            "benches/targets/main.rs",
            "scripts/releases.txt",
        ]
        .map(String::from),
    );
    needed.retain(|file| !given.contains(&format!("/source/{file}\n")));
    assert_eq!(needed, [""; 0]);
    assert!(!given.contains("/source/target") && !given.contains(".git/config"));
}
