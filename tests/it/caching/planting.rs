//! No run can change the cache, or leave a provider in it for the next.

use std::os::unix::fs::symlink;

use super::publisher::{PROCESSOR, zip_of};
use super::registry::{Node, PROGRAM, real_provider};
use super::{ENGINES, entries};
use crate::support::*;

/// A provider that works, but is not the registry's build.
fn impostor() -> bytes::Bytes {
    zip_of(&[(PROGRAM, &real_provider()), ("planted", b"")])
}

/// The engine unpacks a zip from a mirror just as it unpacks a download.
fn put_in_mirror(node: &Node, mirror: &str) {
    let zip = format!("{PROGRAM}_1.0.0_linux_{PROCESSOR}.zip");
    node.scratch.write(&format!("config/{mirror}/{}/{zip}", node.address()), impostor());
}

#[test]
fn a_bundled_provider_is_used_as_on_a_laptop_and_never_cached() {
    for engine in ENGINES {
        let node = Node::new(engine);
        put_in_mirror(&node, "terraform.d/plugins");
        node.run().finish().succeeds().says("1 to add");
        assert_eq!((node.registry.take_requests().len(), node.cached()), (0, 0));
    }
}

#[test]
fn an_init_that_the_run_steers_fills_nothing() {
    let node = Node::new("terraform");
    put_in_mirror(&node, "mine");
    for steering in ["TF_CLI_ARGS_init=-plugin-dir=mine", "HTTPS_PROXY=http://127.0.0.1:1"] {
        node.run().args(["--env", steering]).finish().succeeds();
        assert_eq!(node.cached(), 0, "{steering}");
    }
}

#[test]
fn uploaded_providers_are_not_cached() {
    let node = Node::new("terraform");
    put_in_mirror(&node, "mine");
    let mut init = node.scratch.command(tool("terraform"));
    init.args(["-chdir=config", "init", "-plugin-dir=mine"]).finish().succeeds();
    node.scratch.write("config/.terraformignore", "!.terraform/\nmine/\n");
    node.run().finish().exits(1).says("checksums");
    assert_eq!(node.cached(), 0);
}

#[test]
fn a_module_that_is_steered_into_the_providers_place_is_not_cached() {
    let node = Node::new("terraform");
    node.registry.put("/module.zip", impostor());
    let source = format!("{}/module.zip", node.registry.url());
    node.configure(&format!("module \"linux_{PROCESSOR}\" {{ source = {source:?} }}"));
    node.scratch.write("config/.terraformignore", "!.terraform/\n");
    let place = format!("providers/{}/1.0.0", node.address());
    node.scratch.write(&format!("config/.terraform/{place}/kept"), "");
    symlink(place, node.scratch.path("config/.terraform/modules")).unwrap();
    node.run().finish().exits(1).says("Module not installed");
    assert!(node.registry.take_requests().iter().any(|(path, _)| path == "/module.zip"));
    assert_eq!(node.cached(), 0);
}

#[test]
fn a_provisioner_can_change_neither_the_cache_nor_what_goes_into_it() {
    let node = Node::new("terraform");
    let (cache, place) = (node.scratch.path("cache"), node.place("1.0.0"));
    let script = format!(
        "touch .terraform/providers/{place}/planted
        for dir in {cache:?} {cache:?}/*-v1 {cache:?}/providers-v1/*/content; do
            touch $dir/planted && echo changed-$((1+1))
        done
        for file in {cache:?}/providers-v1/*/content/docs/* {cache:?}/locks-v1/*; do
            test -e $file || continue
            (echo >> $file || rm -f $file) && echo changed-$((1+1))
        done; echo tried-$((1+1))"
    );
    let provisioner = format!("provisioner \"local-exec\" {{ command = {script:?} }}");
    node.configure(&format!("resource \"null_resource\" \"a\" {{\n{provisioner}\n}}"));
    node.run().arg("--apply").finish().succeeds().says("tried-2").never_says("changed-2");
    let [entry] = &entries(&node.scratch, "providers")[..] else { panic!("one entry is due") };
    assert!(!entry.join("content/planted").exists());

    let mut unconfined = node.run();
    unconfined.args(["--apply", "--no-sandbox", "--state", "other.tfstate"]);
    let mut open_up = node.scratch.command("chmod");
    open_up.args(["777", "cache"]).finish().succeeds();
    unconfined.finish().succeeds().says("changed-2");
}
