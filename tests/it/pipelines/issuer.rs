//! The server as an OIDC issuer, seen by a verifier.

use jsonwebtoken::jwk::JwkSet;
use jsonwebtoken::{Algorithm, DecodingKey, Validation, decode, decode_header};
use serde_json::{Value, json};

use super::Outrider;
use crate::server::harness::{Site, text};
use crate::support::{Launch, http};

/// The claims, if the keys that `issuer` now publishes vouch for the identity.
pub fn verify(issuer: &str, audience: &str, identity: &str) -> Option<Value> {
    let get = |url: String| http().get(url).send().unwrap();
    let discovery: Value =
        get(format!("{issuer}/.well-known/openid-configuration")).json().unwrap();
    assert_eq!(discovery["issuer"], issuer);
    let keys: JwkSet = get(text(&discovery["jwks_uri"])).json().unwrap();
    let key = DecodingKey::from_jwk(keys.find(&decode_header(identity).unwrap().kid?)?).unwrap();
    let mut validation = Validation::new(Algorithm::RS256);
    validation.set_issuer(&[issuer]);
    validation.set_audience(&[audience]);
    validation.validate_nbf = true;
    decode(identity, &key, &validation).ok().map(|token| token.claims)
}

#[test]
fn an_identity_names_its_job_and_outlives_a_rotation() {
    let mut site = Site::without_agents(&[]);
    let workspace = text(&site.json("workspace create app --timeout 10m")["id"]);
    site.ok("variable set -w app --env TFC_WORKLOAD_IDENTITY_AUDIENCE cloud");
    let run = site.api.queue(&workspace, json!({"auto-apply": true}));
    let identity_of = |site: &Site, phase| {
        let agent = site.pool_agent().claim(&run, phase);
        agent.finish();
        text(&agent.job["outrider"]["identities"]["cloud"])
    };
    let key_id = |identity: &str| json!(decode_header(identity).unwrap().kid);

    let plan = identity_of(&site, "plan");
    let claims = verify(&site.address, "cloud", &plan).unwrap();
    let subject = "organization:default:project:Default Project:workspace:app:run_phase";
    assert_eq!(claims["sub"], format!("{subject}:plan"));
    assert_eq!(claims["terraform_workspace_id"], workspace);
    assert_eq!(claims["terraform_run_id"], run);
    assert_eq!(claims["terraform_project_id"], "prj-default");
    let lifetime = claims["exp"].as_i64().unwrap() - claims["iat"].as_i64().unwrap();
    assert!((600..=1500).contains(&lifetime), "{lifetime}");
    assert_eq!(verify(&site.address, "another", &plan), None);
    site.api.with_token(&plan).get("account/details").is(401);

    let before = site.json("identity-key list");
    assert_eq!((&before[0]["id"], &before[1]["status"]), (&key_id(&plan), &json!("next")));
    site.ok("identity-key rotate").says("retired");
    site.restart();
    let apply = identity_of(&site, "apply");
    assert_eq!(key_id(&apply), before[1]["id"], "the key was published before it signed");
    assert!(verify(&site.address, "cloud", &plan).is_some());
    site.ok("identity-key trim").never_says("retired");
    assert_eq!(verify(&site.address, "cloud", &plan), None);
    assert_eq!(verify(&site.address, "cloud", &apply).unwrap()["sub"], format!("{subject}:apply"));
    site.ok("audit").says("rotate").says("trim");
    assert!(!site.stored_bytes().contains("pkcs8"));

    let validation = site.api.queue(&workspace, json!({"validate-only": true, "auto-apply": true}));
    let job = site.pool_agent().claim(&validation, "plan").job;
    assert_eq!(job["outrider"]["identities"], json!({}));
    assert_eq!(site.api.run(&validation).attribute("plan-only"), true);
}

#[test]
fn a_job_that_cannot_get_what_it_asks_for_does_not_start() {
    let folder = crate::support::Folder::with("");
    for (variables, reason) in [
        (&["TFC_HCP_PROVIDER_AUTH=true"][..], "TFC_WORKLOAD_IDENTITY_TOKEN"),
        (&["TFC_GCP_PROVIDER_AUTH=true", "GOOGLE_CREDENTIALS={}"], "with GOOGLE_CREDENTIALS"),
        (
            &["TFC_GCP_PROVIDER_AUTH_EU=true", "TFC_GCP_WORKLOAD_PROVIDER_NAME_EU=pool"],
            "set TFC_GCP_WORKLOAD_PROVIDER_NAME_EU to projects/NUMBER",
        ),
        (
            &["TFC_AZURE_PROVIDER_AUTH_EU=true", "ARM_CLIENT_ID=a", "ARM_CLIENT_SECRET=b"],
            "with ARM_CLIENT_ID and ARM_CLIENT_SECRET",
        ),
        (&["TFC_AZURE_PROVIDER_AUTH=true", "ARM_USE_OIDC=false"], "with ARM_USE_OIDC"),
        (&["TFC_AZURE_PROVIDER_AUTH=true", "ARM_USE_OIDC=true"], "set TFC_AZURE_RUN_CLIENT_ID"),
        (&["TFC_KUBERNETES_PROVIDER_AUTH=true", "KUBE_TOKEN=t"], "with KUBE_TOKEN"),
        (&["TFC_AWS_PROVIDER_AUTH=true", "TFC_AWS_APPLY_ROLE_ARN=arn:x"], "this phase has no role"),
        (&["TFC_AWS_PROVIDER_AUTH=true", "TFC_AWS_RUN_ROLE_ARN=arn:x\nb = c"], "is not an ARN"),
        (&["TFC_WORKLOAD_IDENTITY_AUDIENCE=cloud"], "only Outrider's server mints"),
    ] {
        let flags = variables.iter().flat_map(|variable| ["--env", variable]);
        folder.plan().args(flags).finish().exits(1).says(reason).never_says("No changes");
    }
}

/// The harness uses PostgreSQL and S3 for a test with this in its name.
mod on_postgres {
    #[test]
    fn an_identity_names_its_job_and_outlives_a_rotation() {
        super::an_identity_names_its_job_and_outlives_a_rotation();
    }
}
