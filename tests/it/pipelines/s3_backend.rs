//! A workspace whose state stays in a real S3 bucket.

use super::Outrider;
use crate::server::harness::{ENGINES, Site, state_file, text};
use crate::support::{Bucket, S3_KEY_ID, S3_SECRET_KEY, resources};

/// Backend settings that keep the engine from calling AWS itself.
pub const S3_ELSEWHERE: &str = r#"
    region                      = "us-east-1"
    use_path_style              = true
    skip_credentials_validation = true
    skip_requesting_account_id  = true
    skip_metadata_api_check     = true
    skip_s3_checksum            = true
"#;

#[test]
fn both_engines_keep_state_in_s3_and_refuse_a_stale_plan() {
    let (site, bucket) = (Site::start(&[]), Bucket::new());
    let main = format!(
        r#"terraform {{
  backend "s3" {{
    {S3_ELSEWHERE}
    use_lockfile         = true
    workspace_key_prefix = "spaces"
  }}
}}
resource "terraform_data" "kept" {{
  provisioner "local-exec" {{ command = "echo keys in the environment: $(env | grep -c AWS_.*KEY)" }}
}}
"#
    );
    site.scratch.write("app/main.tf", main);
    site.ok("varset create bucket --global");
    site.set_all("--varset bucket --env", &[("AWS_EC2_METADATA_DISABLED", "true")]);
    let flags = "--varset bucket --backend";
    site.set_all(flags, &[("bucket", &bucket.name), ("access_key", S3_KEY_ID)]);
    site.set_all(&format!("{flags} --sensitive"), &[("secret_key", S3_SECRET_KEY)]);
    let endpoints = format!("{{ s3 = {:?} }}", bucket.endpoint());
    site.set_all(&format!("{flags} --hcl"), &[("endpoints", &endpoints)]);

    for engine in ENGINES {
        site.ok(&format!("workspace create {engine} --engine {engine} --own-backend"));
        site.ok(&format!("variable set -w {engine} --backend key {engine}.tfstate"));
        let save = || text(&site.json(&format!("submit app -w {engine} --save-plan"))["run_id"]);
        let (first, second) = (save(), save());
        let applied = site.ok(&format!("submit --apply-run {first}"));
        applied.says("keys in the environment: 0").never_says(S3_SECRET_KEY);
        let state = bucket.get(&format!("{engine}.tfstate")).unwrap();
        assert_eq!(resources(&serde_json::from_slice(&state).unwrap()), ["kept"]);

        let stale = site.run(&format!("submit --apply-run {second}")).exits(1);
        stale.says("stale").never_says("Creating...");
        assert_eq!(bucket.get(&format!("{engine}.tfstate")).unwrap(), state);
    }

    bucket.put("spaces/blue/tofu.tfstate", state_file("l", 1, &["only_in_blue"]).as_bytes());
    site.ok("variable set -w tofu --env TF_WORKSPACE blue");
    site.ok("submit app -w tofu").says("only_in_blue will be destroyed");
}
