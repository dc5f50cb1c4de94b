//! `TFC_AWS_*`, read by the AWS SDK inside the engine. S3 is real; a stand-in plays STS.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use axum::{Form, Router};

use super::Outrider;
use super::issuer::verify;
use super::s3_backend::S3_ELSEWHERE;
use crate::server::harness::{Site, state_file, text};
use crate::support::{Bucket, S3_KEY_ID, S3_SECRET_KEY, WebSite};

#[test]
fn each_phase_and_alias_assumes_its_own_role() {
    let requests = Arc::new(Mutex::new(Vec::new()));
    let seen = requests.clone();
    let assume = async move |Form(form): Form<HashMap<String, String>>| {
        seen.lock().unwrap().push(form);
        format!(
            "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>\
             <AccessKeyId>{S3_KEY_ID}</AccessKeyId><SecretAccessKey>{S3_SECRET_KEY}</SecretAccessKey>\
             <SessionToken></SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration>\
             </Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>"
        )
    };
    let sts = WebSite::plain(Router::new().fallback(assume));
    let (site, bucket) = (Site::start(&[]), Bucket::new());
    let (sts_url, s3_url) = (format!("http://127.0.0.1:{}", sts.port), bucket.endpoint());
    bucket.put("other", state_file("l", 1, &[]).as_bytes());
    let place = format!(
        "{S3_ELSEWHERE}\nbucket = {:?}\nendpoints = {{ s3 = {s3_url:?}, sts = {sts_url:?} }}",
        bucket.name
    );
    let main = format!(
        r#"terraform {{
  backend "s3" {{
    key = "own"
    {place}
  }}
}}
resource "terraform_data" "kept" {{}}
"#
    );
    site.scratch.write("app/main.tf", main);
    site.ok("workspace create app --own-backend");
    let variables = [
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_ENDPOINT_URL", &sts_url),
        ("TFC_AWS_PROVIDER_AUTH", "true"),
        ("TFC_AWS_PLAN_ROLE_ARN", "arn:aws:iam::111111111111:role/reader"),
        ("TFC_AWS_APPLY_ROLE_ARN", "arn:aws:iam::111111111111:role/writer"),
    ];
    site.set_all("-w app --env", &variables);
    let assumed = || -> BTreeSet<String> {
        let describe = |form: HashMap<String, String>| {
            let role = form["RoleArn"].rsplit('/').next().unwrap();
            let audience = if role == "visitor" { "eu" } else { "aws.workload.identity" };
            let claims = verify(&site.address, audience, &form["WebIdentityToken"]).unwrap();
            let session = format!("terraform-{}", text(&claims["terraform_run_id"]));
            assert_eq!(form["RoleSessionName"], session);
            format!("{} as {role}", text(&claims["terraform_run_phase"]))
        };
        requests.lock().unwrap().drain(..).map(describe).collect()
    };
    site.ok("submit app -w app --apply");
    assert_eq!(Vec::from_iter(assumed()), ["apply as writer", "plan as reader"]);
    assert!(bucket.get("own").is_some());

    let alias = format!(
        r#"variable "tfc_aws_dynamic_credentials" {{
  type = object({{ aliases = map(object({{ shared_config_file = string }})) }})
}}
data "terraform_remote_state" "other" {{
  backend = "s3"
  config = {{
    key = "other"
    shared_config_files = [var.tfc_aws_dynamic_credentials.aliases["EU"].shared_config_file]
    {place}
  }}
}}
"#
    );
    site.scratch.write("app/alias.tf", alias);
    let variables = [
        ("TFC_AWS_PROVIDER_AUTH_EU", "true"),
        ("TFC_AWS_RUN_ROLE_ARN_EU", "arn:aws:iam::222222222222:role/visitor"),
        ("TFC_AWS_WORKLOAD_IDENTITY_AUDIENCE_EU", "eu"),
    ];
    site.set_all("-w app --env", &variables);
    site.ok("submit app -w app");
    assert_eq!(Vec::from_iter(assumed()), ["plan as reader", "plan as visitor"]);
}
