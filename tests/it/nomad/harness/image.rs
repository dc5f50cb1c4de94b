//! Root file systems and Docker images, made from this machine's own programs. Nothing is pulled.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Launch, Scratch, binary, clean_command, repository, tool};

const DOCKER_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

pub fn docker() -> Command {
    let mut command = clean_command("docker");
    command.env("PATH", DOCKER_PATH);
    command
}

/// A Docker image, which is removed when this is dropped.
pub struct Image(pub String);

impl Image {
    fn unbuilt() -> Self {
        Self(format!("outrider-test/image:{:x}", rand::random::<u64>()))
    }

    /// An image of `files`, each at its own path, with the libraries that they need.
    pub fn base(scratch: &Scratch, files: &[&str]) -> Self {
        let (image, root) = (Self::unbuilt(), scratch.path("base"));
        fill_root(&root, files.iter().map(|file| (file.into(), &file[1..])));
        let script = r#"mkdir -pm 1777 base/tmp && tar -C base -c . | docker import - "$1""#;
        let mut import = scratch.command("sh");
        import.env("PATH", DOCKER_PATH).args(["-c", script, "sh", &image.0]).finish().succeeds();
        image
    }

    /// The shipped Dockerfile, with the binary under test and Terraform, on a base that has nginx too.
    pub fn shipped(scratch: &Scratch) -> Self {
        let base = Self::base(
            scratch,
            &[
                "/bin/sh",
                "/usr/bin/cat",
                "/usr/bin/git",
                "/usr/bin/id",
                "/usr/bin/sleep",
                "/usr/bin/ssh",
                "/usr/sbin/nginx",
                "/etc/group",
                "/etc/ssl/certs/ca-certificates.crt",
            ],
        );
        let context = scratch.path("context");
        copy(&binary(), &context.join("dist/outrider"));
        copy(&tool("terraform"), &context.join("dist/terraform"));
        for file in ["Dockerfile", ".dockerignore"] {
            copy(&repository().join(file), &context.join(file));
        }
        let image = Self::unbuilt();
        let mut build = docker();
        build.args(["build", "--force-rm", "--network", "none", "--tag", &image.0]);
        build.arg(format!("--build-arg=BASE={}", base.0)).arg(context).finish().succeeds();
        image
    }

    /// The same image by another name.
    pub fn retagged(&self) -> Self {
        let image = Self::unbuilt();
        docker().args(["tag", &self.0, &image.0]).finish().succeeds();
        image
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        docker().args(["image", "rm", "--force", &self.0]).finish();
    }
}

/// Copies each file to its place under `root`, and adds `/etc/passwd` and the libraries that the
/// files and the binary under test need.
pub(super) fn fill_root<'a>(root: &Path, files: impl IntoIterator<Item = (PathBuf, &'a str)>) {
    let mut ldd = clean_command("ldd");
    for (file, inside) in files {
        copy(&file, &root.join(inside));
        ldd.arg(file);
    }
    let linked = ldd.args([binary(), tool("terraform")]).finish().stdout;
    let is_library = |word: &&str| word.starts_with('/') && !word.ends_with(':');
    let libraries: BTreeSet<_> = linked.split_whitespace().filter(is_library).collect();
    for file in libraries.into_iter().chain(["/etc/passwd"]) {
        copy(Path::new(file), &root.join(&file[1..]));
    }
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to.parent().unwrap()).unwrap();
    fs::copy(from, to).unwrap();
}
