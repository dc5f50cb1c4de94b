//! A real Vault, whose root token is `root`.

use reqwest::Method;
use serde_json::{Value, json};

use super::{Daemon, http};

/// A running Vault, which also listens with TLS on port 18210.
pub struct Vault(pub Daemon);

impl Vault {
    pub fn start() -> Self {
        let script = r#"printf 'listener "tcp" {\naddress="%s:18210"\ntls_cert_file="tls.pem"\ntls_key_file="tls.key"\n}\n' "$HOST" >tls.hcl
            exec vault server -dev -dev-listen-address="$HOST:18200" -dev-root-token-id=root -dev-no-store-token -config=tls.hcl"#;
        let vault = Self(Daemon::start(script, "KILL"));
        let seed = json!({"data": {"word": "from-vault"}});
        vault.0.wait_until(|| {
            let written = vault.request(Method::POST, "secret/data/seed").json(&seed).send();
            written.is_ok_and(|answer| answer.status().is_success())
        });
        vault
    }

    pub fn request(&self, method: Method, path: &str) -> reqwest::blocking::RequestBuilder {
        let url = format!("{}/v1/{path}", self.plain_address());
        http().request(method, url).header("x-vault-token", "root")
    }

    pub fn plain_address(&self) -> String {
        format!("http://{}:18200", self.0.host)
    }

    pub fn read(&self, path: &str) -> Value {
        let answer = self.request(Method::GET, path).send().unwrap().error_for_status();
        answer.unwrap().json::<Value>().unwrap()["data"].take()
    }
}
