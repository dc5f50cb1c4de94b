//! Gives the identity to the Kubernetes and Helm providers. A cluster verifies it directly.

use serde_json::json;

use super::installer::{Installer, identity};
use crate::problem::Result;
use crate::protocol::Service;

const RIVALS: [&str; 5] =
    ["KUBE_CLIENT_CERT_DATA", "KUBE_CLIENT_KEY_DATA", "KUBE_PASSWORD", "KUBE_TOKEN", "KUBE_USER"];

pub fn install(installer: &mut Installer<'_>) -> Result<()> {
    let (job, mut described) = (installer.context.job, Vec::new());
    for login in job.logins(Service::Kubernetes) {
        if login.tag().is_none() {
            installer.refuse_rivals(&login, &RIVALS)?;
            installer.export("KUBE_TOKEN", identity(job, &login.token_audience())?.expose())?;
        }
        let token_file = installer.write_identity(&login, "kubernetes-identity")?;
        described.push((login, json!({"token_path": token_file})));
    }
    installer.describe(Service::Kubernetes, described)
}
