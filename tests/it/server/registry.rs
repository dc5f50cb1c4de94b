//! The module registry's API: publishing, rights, and what never changes.

use std::io::Read;

use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use super::harness::*;

pub const ALL: &str = "organizations/default/registry-modules";
pub const NET: &str = "organizations/default/registry-modules/private/default/net/aws";

/// A tar.gz. A content that begins with `->` makes a link.
fn archive(files: &[(&str, &str)]) -> Vec<u8> {
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Default::default()));
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o644);
        header.set_mtime(rand::random::<u16>().into());
        if let Some(target) = content.strip_prefix("->") {
            header.set_entry_type(tar::EntryType::Symlink);
            header.set_size(0);
            tar.append_link(&mut header, path, target).unwrap();
        } else {
            header.set_size(content.len() as u64);
            tar.append_data(&mut header, path, content.as_bytes()).unwrap();
        }
    }
    tar.into_inner().unwrap().finish().unwrap()
}

#[track_caller]
fn announce(api: &Api, version: &str) -> Value {
    let created = api.create(&format!("{NET}/versions"), json!({"version": version})).is(201);
    created.json()["data"]["links"]["upload"].take()
}

fn protocol(site: &Site, api: &Api, path: &str) -> reqwest::blocking::RequestBuilder {
    let url = format!("{}/api/registry/v1/modules/{path}", site.address);
    api.http.get(url).bearer_auth(&api.token)
}

/// Each file of a version as `PATH: CONTENT`, fetched as an engine does.
pub fn files_of(site: &Site, version: &str) -> Vec<String> {
    let found = protocol(site, &site.api, &format!("default/net/aws/{version}/download"));
    let url = found.send().unwrap().headers()["x-terraform-get"].to_str().unwrap().to_owned();
    let mut tar = tar::Archive::new(GzDecoder::new(site.api.http.get(url).send().unwrap()));
    let entries = tar.entries().unwrap().map(|entry| {
        let (mut entry, mut content) = (entry.unwrap(), String::new());
        entry.read_to_string(&mut content).unwrap();
        format!("{}: {content}", entry.path().unwrap().display())
    });
    entries.collect()
}

#[test]
fn a_version_is_published_once_and_only_those_with_a_right_fetch_it() {
    let site = Site::without_agents(&[]);
    let api = &site.api;
    let team = api.team("authors");
    let author = api.team_token(&team);
    let net = json!({"name": "net", "provider": "aws"});
    author.create(ALL, net.clone()).is(403).says("--manage-modules");
    site.outrider_as(api, "team update authors --manage-modules").succeeds();
    author.create(ALL, net.clone()).is(201);
    for (attributes, reason) in [
        (json!({"name": "NET", "provider": "aws"}), "already been taken"),
        (json!({"name": "-net", "provider": "aws"}), "`name`"),
        (json!({"name": "net", "provider": "AWS"}), "lower-case"),
        (json!({"name": "a", "provider": "aws", "registry-name": "public"}), "`registry-name`"),
    ] {
        author.create(ALL, attributes).is(422).says(reason);
    }
    author.create(&format!("{NET}/versions"), json!({"version": "1.0"})).is(422).says("semantic");

    let upload = announce(&author, "v1.0.0");
    for (bad, reason) in [
        (b"PK".to_vec(), "gzip"),
        (archive(&[("README.md", "")]), "no .tf file"),
        (archive(&[("net/main.tf", "")]), "tar -C"),
        (archive(&[("main.tf", "->../outside")]), "leads out"),
        (archive(&[("main.tf", ""), ("a/loop", "->..")]), "in a circle"),
    ] {
        api.upload(&upload, bad).is(422).says(reason);
    }
    api.get(NET).says("reg_ingress_failed").says("in a circle");
    let versions = |api: &Api, namespace: &str| {
        Reply::to(protocol(&site, api, &format!("{namespace}/NET/aws/versions")))
    };
    assert_eq!(versions(api, "default").json()["modules"][0]["versions"], json!([]));

    let first = [("main.tf", "# 1"), ("sub/same.tf", "->../main.tf"), (".git/config", "token")];
    api.upload(&upload, archive(&first)).is(200);
    api.upload(&upload, archive(&first)).is(200);
    api.upload(&upload, archive(&[("main.tf", "# 2")])).is(409).says("never changes");
    let again = json!({"version": "1.0.0+rebuilt"});
    author.create(&format!("{NET}/versions"), again).is(422).says("never changes");
    assert_eq!(files_of(&site, "1.0.0"), ["main.tf: # 1", "sub/same.tf: # 1"]);

    api.delete(NET).is(204);
    versions(api, "default").is(404);
    api.create(ALL, net).is(201);
    api.upload(&announce(api, "1.0.0"), archive(&[("main.tf", "# 2")])).is(409);
    for version in ["1.0.0", "1.10.0", "2.0.0-rc.1", "1.9.0"] {
        api.upload(&announce(api, version), archive(&first)).is(200);
    }
    assert_eq!(api.get(&format!("{ALL}?q=NET/")).each("latest-version"), ["1.10.0"]);
    assert!(api.get(&format!("{ALL}?filter[provider]=aw")).each("name").is_empty());
    let listed = api.get(&format!("{NET}/versions")).each("version");
    assert_eq!(listed, ["2.0.0-rc.1", "1.10.0", "1.9.0", "1.0.0"]);

    let reader = api.user("reader", json!({"app": "read"}));
    versions(&reader, "default").is(200).says("1.10.0");
    versions(&api.user("nobody", json!({})), "default").is(403);
    versions(&reader, "acme").is(404);
    for name in ["acme", "corp"] {
        api.update("organizations/default", json!({"name": name})).is(200);
    }
    versions(&reader, "Acme").is(200);
    let public = json!({"name": "Registry.Terraform.io:443"});
    api.create("organizations/default/registry-aliases", public).is(422).says("public module");
    let trail = api.audit_trail("");
    assert!(trail.contains(&"team:authors registry-module-version.publish".into()), "{trail:?}");

    let app = api.workspace("app");
    let apply = |version: &str, attributes: Value| {
        let run = api.queue(&app, attributes);
        let agent = site.pool_agent().claim(&run, "plan");
        let fetched = json!([
            {"source": "localterraform.com/acme/net/aws//sub", "version": version},
            {"source": "elsewhere.example/acme/net/aws", "version": "1.0.0"},
        ]);
        api.upload(&agent.job["module_list_url"], fetched.to_string()).is(200);
        agent.finish();
        run
    };
    let users = |api: &Api| json!(api.get(&format!("{NET}/versions")).each("used-by"));
    site.pool_agent().claim(&apply("1.9.0", json!({"auto-apply": true})), "apply").finish();
    apply("1.10.0", json!({}));
    assert_eq!(users(&reader), json!([[], [], ["app"], []]));
    assert_eq!(users(&author), json!([[], [], [], []]));
    site.outrider_as(api, "module delete net/aws 1.9.0").exits(1).says("is used by app");
    site.outrider_as(api, "module delete net/aws v1.9.0 --force").succeeds();
    versions(&reader, "corp").is(200);
    api.get(&format!("{NET}/version?module_version=1.9.0")).is(404);
}

#[test]
fn inputs_and_outputs_are_read_as_an_engine_reads_them() {
    let site = Site::without_agents(&[]);
    let files = [
        ("main.tf", "\u{feff}variable \"a\" { type = list(string) }\r\nvariable \"z\" {}\r\n"),
        ("a_override.tf", "variable \"a\" { default = [] }"),
        ("o.tf.json", r#"{"output": {"id": {"value": 1, "description": "Its id"}}}"#),
    ];
    site.api.create(ALL, json!({"name": "net", "provider": "aws"})).is(201);
    site.api.upload(&announce(&site.api, "1.0.0"), archive(&files)).is(200);
    let root =
        Reply::to(protocol(&site, &site.api, "default/net/aws")).is(200).json()["root"].take();
    let row = |input: &Value| json!(["name", "type", "default", "required"].map(|it| &input[it]));
    let inputs = Value::from_iter(root["inputs"].as_array().unwrap().iter().map(row));
    assert_eq!(inputs, json!([["z", "any", null, true], ["a", "list(string)", "[]", false]]));
    assert_eq!(root["outputs"], json!([{"name": "id", "description": "Its id"}]));
}
