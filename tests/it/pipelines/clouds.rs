//! `TFC_GCP_*`, `TFC_AZURE_*` and `TFC_KUBERNETES_*`, read by the real providers. Stand-ins play the
//! token services and the cluster, and take an identity only if the server's keys vouch for it.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use axum::{Form, Json, Router};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use super::Outrider;
use super::issuer::verify;
use crate::server::harness::{Site, text};
use crate::support::{Proxy, WebSite, on_loopback_alone};

const HOSTS: [&str; 4] =
    ["azure.invalid", "cluster.invalid", "iamcredentials.google.invalid", "sts.google.invalid"];
const POOL: &str = "projects/42/locations/global/workloadIdentityPools/pool/providers";

type Answer = Result<Json<Value>, StatusCode>;
type Fields = Form<HashMap<String, String>>;

#[derive(Clone)]
struct Clouds {
    issuer: String,
    logins: Arc<Mutex<BTreeSet<String>>>,
}

impl Clouds {
    /// The phase that the identity names.
    async fn verify(&self, audience: &str, identity: &str) -> Result<String, StatusCode> {
        let [issuer, audience, identity] = [&self.issuer, audience, identity].map(str::to_owned);
        let claims = tokio::task::spawn_blocking(move || verify(&issuer, &audience, &identity));
        let claims = claims.await.unwrap().ok_or(StatusCode::UNAUTHORIZED)?;
        Ok(text(&claims["terraform_run_phase"]))
    }

    fn note(&self, login: String) {
        self.logins.lock().unwrap().insert(login);
    }

    fn take_logins(&self) -> Vec<String> {
        std::mem::take(&mut *self.logins.lock().unwrap()).into_iter().collect()
    }

    fn router(&self) -> Router {
        Router::new()
            .route("/v1/token", post(google_exchange))
            .route("/v1/projects/-/serviceAccounts/{call}", post(google_impersonation))
            .route("/metadata/endpoints", get(azure_endpoints))
            .route("/tenant/oauth2/v2.0/token", post(azure_exchange))
            .route("/{cluster}/version", get(cluster_version))
            .with_state(self.clone())
    }
}

fn bearer(headers: &HeaderMap) -> &str {
    headers["authorization"].to_str().unwrap().trim_start_matches("Bearer ")
}

async fn google_exchange(State(clouds): State<Clouds>, Form(form): Fields) -> Answer {
    let phase = clouds.verify(&form["audience"], &form["subject_token"]).await?;
    let provider = form["audience"].strip_prefix(&format!("//iam.googleapis.com/{POOL}/")).unwrap();
    let token = format!("{phase}-through-{provider}");
    clouds.note(format!("google {token}"));
    Ok(Json(json!({"access_token": token, "token_type": "Bearer", "expires_in": 3600})))
}

async fn google_impersonation(
    State(clouds): State<Clouds>,
    Path(call): Path<String>,
    headers: HeaderMap,
) -> Json<Value> {
    let account = call.strip_suffix("@x.iam.gserviceaccount.com:generateAccessToken").unwrap();
    clouds.note(format!("google {} as {account}", bearer(&headers)));
    Json(json!({"accessToken": "granted", "expireTime": "2999-01-01T00:00:00Z"}))
}

async fn azure_endpoints() -> Json<Value> {
    let url = "https://azure.invalid";
    Json(json!({
        "name": "StandIn", "resourceManager": url, "microsoftGraphResourceId": url,
        "suffixes": {"storage": "azure.invalid", "keyVaultDns": "azure.invalid"},
        "authentication": {
            "loginEndpoint": url, "audiences": [url], "tenant": "common", "identityProvider": "AAD",
        },
    }))
}

async fn azure_exchange(State(clouds): State<Clouds>, Form(form): Fields) -> Answer {
    let client = &form["client_id"];
    let audience = if client == "ccc" { "other" } else { "api://AzureADTokenExchange" };
    let phase = clouds.verify(audience, &form["client_assertion"]).await?;
    clouds.note(format!("azure {phase} as {client}"));
    let claims = json!({"oid": "object", "tid": "tenant", "appid": client}).to_string();
    let token = format!("e30.{}.", BASE64_URL_SAFE_NO_PAD.encode(claims));
    Ok(Json(json!({"access_token": token, "token_type": "Bearer", "expires_in": 3600})))
}

/// Each cluster's name is the audience that it expects.
async fn cluster_version(
    State(clouds): State<Clouds>,
    Path(cluster): Path<String>,
    headers: HeaderMap,
) -> Answer {
    let phase = clouds.verify(&cluster, bearer(&headers)).await?;
    clouds.note(format!("cluster {phase} at {cluster}"));
    Ok(Json(json!({"major": "1", "minor": "33", "gitVersion": "v1.33.0"})))
}

/// Each data source that waits for the resource is read by the apply.
const MAIN: &str = r#"
provider "google" { universe_domain = "google.invalid" }
provider "azurerm" {
  features {}
}
provider "kubernetes" { host = "https://cluster.invalid/kubernetes" }

resource "terraform_data" "first" {}
data "google_client_config" "plan" {}
data "google_client_config" "apply" { depends_on = [terraform_data.first] }
data "azurerm_client_config" "apply" { depends_on = [terraform_data.first] }
data "kubernetes_server_version" "plan" {}
data "kubernetes_server_version" "apply" { depends_on = [terraform_data.first] }
"#;

const ALIASES: &str = r#"
variable "tfc_gcp_dynamic_credentials" {
  type = object({ aliases = map(object({ credentials = string })) })
}
variable "tfc_azure_dynamic_credentials" {
  type = object({ aliases = map(object({ client_id_file_path = string, oidc_token_file_path = string })) })
}
variable "tfc_kubernetes_dynamic_credentials" {
  type = object({ default = object({ token_path = string }), aliases = map(object({ token_path = string })) })
}
provider "google" {
  alias           = "eu"
  universe_domain = "google.invalid"
  credentials     = var.tfc_gcp_dynamic_credentials.aliases["EU"].credentials
}
provider "azurerm" {
  alias                = "eu"
  client_id_file_path  = var.tfc_azure_dynamic_credentials.aliases["EU"].client_id_file_path
  oidc_token_file_path = var.tfc_azure_dynamic_credentials.aliases["EU"].oidc_token_file_path
  features {}
}
provider "kubernetes" {
  alias = "eu"
  host  = "https://cluster.invalid/eu"
  token = file(var.tfc_kubernetes_dynamic_credentials.aliases["EU"].token_path)
}
data "google_client_config" "eu" { provider = google.eu }
data "azurerm_client_config" "eu" { provider = azurerm.eu }
data "kubernetes_server_version" "eu" { provider = kubernetes.eu }
"#;

#[test]
fn each_phase_and_alias_logs_in_to_google_azure_and_kubernetes() {
    on_loopback_alone(|| {
        let site = Site::start(&[]);
        let clouds = Clouds { issuer: site.address.clone(), logins: Arc::default() };
        let web = WebSite::with_tls_for(&HOSTS, clouds.router());
        let proxy = Proxy::to(web.port);
        site.scratch.write("app/ca.pem", &web.ca);
        site.scratch.write("app/main.tf", MAIN);
        site.ok("workspace create app");
        let stand_ins = [
            ("HTTPS_PROXY", proxy.url.as_str()),
            ("SSL_CERT_FILE", "ca.pem"),
            ("GCE_METADATA_HOST", proxy.url.trim_start_matches("http://")),
            ("TFC_DEFAULT_GCP_UNIVERSE_DOMAIN", "google.invalid"),
            ("ARM_METADATA_HOSTNAME", "azure.invalid"),
            ("ARM_RESOURCE_PROVIDER_REGISTRATIONS", "none"),
            ("ARM_PROVIDER_ENHANCED_VALIDATION", "false"),
            ("ARM_USE_CLI", "false"),
            ("ARM_USE_MSI", "false"),
        ];
        site.set_all("-w app --env", &stand_ins);
        let variables = [
            ("TFC_GCP_PROVIDER_AUTH", "true"),
            ("TFC_DEFAULT_GCP_WORKLOAD_PROVIDER_NAME", &format!("{POOL}/main")),
            ("TFC_GCP_PLAN_SERVICE_ACCOUNT_EMAIL", "reader@x.iam.gserviceaccount.com"),
            ("TFC_GCP_RUN_SERVICE_ACCOUNT_EMAIL", "writer@x.iam.gserviceaccount.com"),
            ("TFC_AZURE_PROVIDER_AUTH", "true"),
            ("TFC_AZURE_PLAN_CLIENT_ID", "aaa"),
            ("TFC_AZURE_APPLY_CLIENT_ID", "bbb"),
            ("ARM_TENANT_ID", "tenant"),
            ("ARM_SUBSCRIPTION_ID", "00000000-0000-0000-0000-000000000000"),
            ("TFC_KUBERNETES_PROVIDER_AUTH", "true"),
        ];
        site.set_all("-w app --env", &variables);
        site.ok("submit app -w app --apply");
        let of_plan = [
            "azure plan as aaa",
            "cluster plan at kubernetes",
            "google plan-through-main",
            "google plan-through-main as reader",
        ];
        let of_apply = [
            "azure apply as bbb",
            "cluster apply at kubernetes",
            "google apply-through-main",
            "google apply-through-main as writer",
        ];
        let with_plan =
            |more: &[&'static str]| Vec::from_iter(BTreeSet::from_iter([&of_plan, more].concat()));
        assert_eq!(clouds.take_logins(), with_plan(&of_apply));

        site.scratch.write("app/aliases.tf", ALIASES);
        let variables = [
            ("TFC_GCP_PROVIDER_AUTH_EU", "true"),
            ("TFC_GCP_PRINCIPAL_TYPE_EU", "workload_pool"),
            ("TFC_DEFAULT_GCP_PROJECT_NUMBER", "42"),
            ("TFC_DEFAULT_GCP_WORKLOAD_POOL_ID", "pool"),
            ("TFC_GCP_WORKLOAD_PROVIDER_ID_EU", "eu"),
            ("TFC_AZURE_PROVIDER_AUTH_EU", "true"),
            ("TFC_DEFAULT_AZURE_RUN_CLIENT_ID", "ccc"),
            ("TFC_AZURE_WORKLOAD_IDENTITY_AUDIENCE_EU", "other"),
            ("TFC_KUBERNETES_PROVIDER_AUTH_EU", "true"),
            ("TFC_KUBERNETES_WORKLOAD_IDENTITY_AUDIENCE_EU", "eu"),
        ];
        site.set_all("-w app --env", &variables);
        site.ok("submit app -w app");
        let of_aliases = ["azure plan as ccc", "cluster plan at eu", "google plan-through-eu"];
        assert_eq!(clouds.take_logins(), with_plan(&of_aliases));
        assert_eq!(proxy.tunnels(), HOSTS.map(|host| format!("{host}:443")));
    });
}

#[test]
fn google_is_given_its_public_endpoints_by_default() {
    let site = Site::start(&[]);
    let main = "variable \"tfc_gcp_dynamic_credentials\" { type = any }\n\
                output \"it\" { value = file(var.tfc_gcp_dynamic_credentials.default.credentials) }";
    site.scratch.write("app/main.tf", main);
    site.ok("workspace create app");
    let variables = [
        ("TFC_GCP_PROVIDER_AUTH", "true"),
        ("TFC_GCP_WORKLOAD_PROVIDER_NAME", &format!("//iam.googleapis.com/{POOL}/main\r\n")),
        ("TFC_GCP_RUN_SERVICE_ACCOUNT_EMAIL", "a@b.test"),
    ];
    site.set_all("-w app --env", &variables);
    site.ok("submit app -w app")
        .says(&format!("\"//iam.googleapis.com/{POOL}/main\""))
        .says("\"https://sts.googleapis.com/v1/token\"")
        .says("//iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/a@b.test:generateAccessToken");
}
