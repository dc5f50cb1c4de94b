//! `TFC_VAULT_*`, with a real Vault and its real provider.

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Method;
use serde_json::{Value, json};

use super::Outrider;
use super::issuer::verify;
use crate::server::harness::{Reply, Site};
use crate::support::{Launch, SLOW_POLL, Vault, eventually, poll};

impl Vault {
    pub(super) fn write(&self, path: &str, body: Value) -> Reply {
        let reply = Reply::to(self.request(Method::POST, path).json(&body));
        assert!(reply.status < 300, "{path}: {}", reply.text);
        reply
    }

    fn add_role(&self, name: &str, phase: &str, capabilities: &str) {
        let policy = format!(
            "path \"secret/*\" {{ capabilities = [{capabilities}] }}\n\
             path \"sys/mounts*\" {{ capabilities = [\"read\"] }}"
        );
        self.write(&format!("sys/policies/acl/{name}"), json!({"policy": policy}));
        let role = json!({
            "role_type": "jwt", "user_claim": "terraform_full_workspace",
            "bound_audiences": ["vault.workload.identity"],
            "bound_claims": {"terraform_workspace_name": "app", "terraform_run_phase": phase},
            "token_policies": [name], "token_ttl": "16s",
        });
        self.write(&format!("auth/jwt/role/{name}"), role);
    }

    /// The Vault tokens that jobs hold.
    fn tokens(&self) -> Vec<Value> {
        let accessors = self.read("auth/token/accessors?list=true")["keys"].take();
        let lookup = |accessor: &Value| {
            let body = json!({"accessor": accessor});
            self.write("auth/token/lookup-accessor", body).json()["data"].take()
        };
        let all = accessors.as_array().unwrap().iter().map(lookup);
        all.filter(|token| token["policies"] != json!(["root"])).collect()
    }
}

const MAIN: &str = r#"
data "vault_generic_secret" "seed" { path = "secret/seed" }
data "vault_generic_secret" "self" { path = "auth/token/lookup-self" }
output "planned_with" { value = nonsensitive(data.vault_generic_secret.self.data["policies"]) }

resource "terraform_data" "tell" {
  provisioner "local-exec" {
    command = "echo tokens: $VAULT_TOKEN $TFC_WORKLOAD_IDENTITY_TOKEN_OWN; printf %s $TFC_WORKLOAD_IDENTITY_TOKEN_OWN > IDENTITY"
  }
}
resource "vault_generic_secret" "copy" {
  depends_on = [terraform_data.wait]
  path       = "secret/copy"
  data_json  = data.vault_generic_secret.seed.data_json
}
"#;

#[test]
fn a_plan_reads_and_only_an_apply_writes() {
    let (site, vault) = (Site::start(&[]), Vault::start());
    vault.write("sys/auth/jwt", json!({"type": "jwt"}));
    let issuer = json!({"oidc_discovery_url": site.address, "bound_issuer": site.address});
    vault.write("auth/jwt/config", issuer);
    vault.add_role("reader", "plan", r#""read""#);
    vault.add_role("writer", "apply", r#""read", "create", "update""#);
    let identity_file = site.gate("identity");
    let main = MAIN.replace("> IDENTITY", &format!("> {}", identity_file.display()));
    site.scratch.write("app/main.tf", main + &site.gated_resource("wait", "terraform_data.tell"));
    site.ok("varset create vault --global");
    let variables = [
        ("TFC_VAULT_PROVIDER_AUTH", "true"),
        ("TFC_VAULT_ADDR", &format!("https://{}:18210", vault.0.host)),
        ("TFC_VAULT_ENCODED_CACERT", &BASE64_STANDARD.encode(vault.0.ca_pem())),
        ("TFC_VAULT_PLAN_ROLE", "reader"),
        ("TFC_VAULT_APPLY_ROLE", "writer"),
        ("TFC_WORKLOAD_IDENTITY_AUDIENCE_OWN", "ours"),
    ];
    site.set_all("--varset vault --env", &variables);
    site.ok("workspace create app");

    let mut submit = site.command("submit app -w app --apply").start();
    let log = submit.wait_for("at gate wait");
    assert!(log.contains(r#"+ "reader""#) && !log.contains("writer"), "{log}");
    // The plan's agent keeps its token while it makes the JSON plan, beside the apply.
    eventually("the plan's agent has exited", || (site.agent_pids().len() == 1).then_some(()));
    let renewed = poll(SLOW_POLL, || {
        let [token] = <[Value; 1]>::try_from(vault.tokens()).expect("the plan's token is revoked");
        Some(token).filter(|token| token["last_renewal_time"].is_number())
    });
    let renewed = renewed.expect("the apply's token is renewed");
    assert_eq!(renewed["policies"], json!(["default", "writer"]));
    site.open_gate("wait");
    let identity = std::fs::read_to_string(identity_file).unwrap();
    submit.wait().succeeds().says("tokens: ").never_says("hvs.").never_says(&identity);
    assert_eq!(vault.read("secret/data/copy")["data"]["word"], "from-vault");
    assert_eq!(vault.tokens(), [] as [Value; 0]);
    assert_eq!(verify(&site.address, "ours", &identity).unwrap()["terraform_run_phase"], "apply");

    site.ok("workspace create other");
    site.run("submit app -w other").exits(1).says("terraform_workspace_name");
    site.ok("variable set -w app --env TFC_VAULT_PLAN_ROLE writer");
    site.run("submit app -w app")
        .exits(1)
        .says("as the role \"writer\"")
        .says("terraform_run_phase");
}
