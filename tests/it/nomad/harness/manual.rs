//! An operator who follows the guide to deploying by hand, in a copy of the shipped files.

use std::fs;

use super::{Cluster, Site, free_port, write_certificates};
use crate::support::{External, Finished, Launch, Scratch, repository};

pub const ADMIN_TOKEN: &str = "first-admin-0123456789abcdef0123456789abcdef";
/// A password with every character that is special to HCL, templates, environment files or Nomad.
pub const PASSWORD: &str = r#"a "long" pass\word with ${NOMAD_DC}, {{ x }}, # and é <&>"#;

/// The blocks of code in `language` between `heading` and the next heading.
pub fn manual(heading: &str, language: &str) -> String {
    let page = fs::read_to_string(repository().join("docs/guides/deploy-by-hand.md")).unwrap();
    let (_, rest) = page.split_once(&format!("# {heading}\n")).expect(heading);
    let (section, fence) = (rest.split("\n#").next().unwrap(), format!("```{language}\n"));
    let blocks = section.split(&fence).skip(1);
    let code: String = blocks.map(|block| block.split("```").next().unwrap()).collect();
    assert!(!code.is_empty(), "{heading} has no {language}");
    code
}

pub fn copy_shipped_files(scratch: &Scratch) {
    let folders = ["jobs", "nomad-pack"].map(|name| repository().join(name));
    scratch.command("cp").arg("-r").args(folders).arg(".").finish().succeeds();
}

pub struct Operator<'a> {
    cluster: &'a Cluster,
    pub hostname: String,
    /// What `NOMAD_VAR_*` are set to.
    pub values: Vec<(&'static str, String)>,
}

impl<'a> Operator<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        copy_shipped_files(&cluster.scratch);
        Self { cluster, hostname: format!("localhost:{}", free_port()), values: Vec::new() }
    }

    #[track_caller]
    pub fn follow(&self, heading: &str) -> Finished {
        let mut shell = self.cluster.with_management_token("bash");
        shell.envs(self.values.iter().map(|(name, value)| (format!("NOMAD_VAR_{name}"), value)));
        shell.args(["-euxc", &manual(heading, "sh")]).finish().succeeds()
    }

    /// Follows every step of the manual before "Run the jobs".
    pub fn prepare(&mut self, external: &External) {
        let scratch = &*self.cluster.scratch;
        write_certificates(scratch, "tls");
        self.values.push(("hostname", self.hostname.clone()));
        self.values.push(("ca", scratch.read("tls/ca.pem")));

        let mut secrets = external.settings();
        secrets.push(("TFE_ENCRYPTION_PASSWORD".to_owned(), PASSWORD.to_owned()));
        secrets.push(("OUTRIDER_ADMIN_TOKEN".to_owned(), ADMIN_TOKEN.to_owned()));
        let mut file = hcl::parse(&manual("Name your values", "hcl")).unwrap();
        for item in file.blocks_mut().next().unwrap().body.attributes_mut() {
            let secret = secrets.iter().rfind(|(name, _)| name == item.key());
            let (_, value) = secret.unwrap_or_else(|| panic!("no value for {}", item.key()));
            item.expr = value.as_str().into();
        }
        // Nomad reads this file as HCL 1, in which `${` needs no escape.
        scratch.write("secrets.hcl", hcl::to_string(&file).unwrap().replace("$${", "${"));

        self.follow("Create the namespaces and the policy");
        self.follow("Store the secrets").never_says(ADMIN_TOKEN);
        let stored = self.cluster.get("var/nomad/jobs/outrider-server?namespace=outrider");
        assert_eq!(stored["Items"]["TFE_ENCRYPTION_PASSWORD"], PASSWORD);
        self.store_certificate("server");
    }

    /// Stores the certificate and key that `write_certificates` made under `name`.
    pub fn store_certificate(&self, name: &str) {
        let scratch = &*self.cluster.scratch;
        scratch.write("cert.pem", scratch.read(&format!("tls/{name}.pem")));
        scratch.write("key.pem", scratch.read(&format!("tls/{name}.key")));
        self.follow("Store the certificate").never_says("PRIVATE KEY");
    }

    pub fn sign_in(&self) -> Site<'a> {
        Site::with_tls(&self.cluster.scratch, &self.hostname, ADMIN_TOKEN)
    }
}
