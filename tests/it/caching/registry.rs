//! A provider registry that serves the real `null` provider, and a node that uses it.

use std::process::Command;
use std::sync::LazyLock;

use bytes::Bytes;
use serde_json::json;

use super::publisher::{PROCESSOR, Signer, sha256, zip_of};
use super::site::Site;
use crate::support::*;

pub const PROGRAM: &str = "terraform-provider-null";

pub fn real_provider() -> Vec<u8> {
    let versions = tools().join("plugins/registry.terraform.io/hashicorp/null");
    let only_child =
        |dir: std::path::PathBuf| dir.read_dir().unwrap().next().unwrap().unwrap().path();
    std::fs::read(only_child(only_child(only_child(versions)))).unwrap()
}

/// The provider's zip, and its SHA-256.
pub static ZIP: LazyLock<(Bytes, String)> = LazyLock::new(|| {
    let zip = zip_of(&[(PROGRAM, &real_provider()), ("docs/LICENSE.txt", b"text")]);
    (zip.clone(), sha256(&zip))
});

pub struct Node {
    pub scratch: Scratch,
    pub registry: Site,
    engine: &'static str,
}

impl Node {
    /// A node whose registry has version 1.0.0 of the provider, which the folder `config` needs.
    pub fn new(engine: &'static str) -> Self {
        let node = Self { scratch: Scratch::new(), registry: Site::https(), engine };
        node.scratch.write("home/.terraformrc", "provider_installation {\n direct {}\n}\n");
        node.scratch.write("ca.pem", &node.registry.ca);
        node.registry.put("/.well-known/terraform.json", r#"{"providers.v1": "/v1/"}"#);
        node.publish(&["1.0.0"]);
        node.configure(r#"resource "null_resource" "a" {}"#);
        node
    }

    pub fn address(&self) -> String {
        format!("{}/acme/null", self.registry.address)
    }

    /// Where a version lies in an unpacked mirror.
    pub fn place(&self, version: &str) -> String {
        format!("{}/{version}/linux_{PROCESSOR}", self.address())
    }

    pub fn publish(&self, versions: &[&str]) {
        let (site, signer, (zip, checksum)) = (&self.registry, Signer::new(), &*ZIP);
        let platforms = json!([{"os": "linux", "arch": PROCESSOR}]);
        let listed =
            |version| json!({"version": version, "protocols": ["5.0"], "platforms": platforms});
        let listed: Vec<_> = versions.iter().map(listed).collect();
        site.put("/v1/acme/null/versions", json!({"versions": listed}).to_string());
        for version in versions {
            let file = format!("{PROGRAM}_{version}_linux_{PROCESSOR}.zip");
            let for_laptops =
                format!("{}  {PROGRAM}_{version}_darwin_arm64.zip", sha256(b"laptop"));
            let sums = format!("{for_laptops}\n{checksum}  {file}\n");
            site.put(&format!("/{file}"), zip.clone());
            site.put(&format!("/{version}.sig"), signer.sign(&sums));
            site.put(&format!("/{version}.sums"), sums);
            let download = json!({
                "protocols": ["5.0"], "os": "linux", "arch": PROCESSOR,
                "filename": file, "download_url": format!("/{file}"), "shasum": checksum,
                "shasums_url": format!("/{version}.sums"),
                "shasums_signature_url": format!("/{version}.sig"),
                "signing_keys": {"gpg_public_keys": [{"ascii_armor": signer.public_key()}]},
            });
            let path = format!("/v1/acme/null/{version}/download/linux/{PROCESSOR}");
            site.put(&path, download.to_string());
        }
    }

    pub fn configure(&self, resources: &str) {
        let needs =
            format!("required_providers {{\n null = {{ source = {:?} }}\n}}", self.address());
        self.scratch.write("config/main.tf", format!("terraform {{\n{needs}\n}}\n{resources}\n"));
    }

    pub fn lock(&self, version: &str, hashes: &[&str]) {
        let body = format!("  version = {version:?}\r\n  hashes = {hashes:?}\r\n");
        let lock =
            format!("# Saved on Windows.\r\nprovider {:?} {{\r\n{body}}}\r\n", self.address());
        self.scratch.write("config/.terraform.lock.hcl", lock);
    }

    pub fn run(&self) -> Command {
        let mut command = super::run(&self.scratch);
        command.args(["--ca-file", "ca.pem", "--engine", self.engine]);
        command
    }

    pub fn cached(&self) -> usize {
        super::entries(&self.scratch, "providers").len()
    }

    /// The provider's `h1:` hash, as the engine itself works it out.
    pub fn h1(&self) -> String {
        let main = self.scratch.read("config/main.tf");
        self.scratch.write("laptop/main.tf", main);
        let mut init = self.scratch.command(tool(self.engine));
        init.env("SSL_CERT_FILE", self.scratch.path("ca.pem"));
        init.args(["-chdir=laptop", "init"]).finish().succeeds();
        self.registry.take_requests();
        let lock = self.scratch.read("laptop/.terraform.lock.hcl");
        lock.split('"').find(|text| text.starts_with("h1:")).unwrap().to_owned()
    }
}
