//! Tells which clouds must learn to trust this server's identities.

use std::collections::BTreeMap;

use serde_json::Value;

use super::pass::Pass;
use super::report::Section;
use super::scope::{Places, applies_to};
use crate::client::Resource;
use crate::net::{read_body, send};
use crate::problem::Result;
use crate::protocol::asks_for_identity;

/// Parts of the keys whose values name what trusts an identity.
const TRUSTING: [&str; 7] = [
    "_ROLE",
    "_ACCOUNT_EMAIL",
    "_CLIENT_ID",
    "_WORKLOAD_PROVIDER",
    "_ADDR",
    "_AUDIENCE",
    "_AUTH_PATH",
];

pub(super) async fn list_trusts(
    pass: &Pass<'_>,
    places: &Places<'_>,
    sets: &[Resource],
    workspaces: &[&Resource],
) -> Result<()> {
    let organization = pass.api.own_organization().await?;
    let (old, new) = (&pass.source.organization, organization.text("name"));
    let settings = std::mem::take(&mut pass.notes().identity_settings);
    let mut issuer = None;
    for workspace in workspaces {
        let owners = sets.iter().filter(|set| applies_to(set, workspace)).chain([*workspace]);
        let all = owners.filter_map(|owner| settings.get(&owner.id)).flatten();
        let all = BTreeMap::from_iter(all.map(|(key, value)| (key.as_str(), value.as_str())));
        if !all.iter().any(|(key, value)| asks_for_identity(key) && *value != "false") {
            continue;
        }
        let project = places.projects.iter().find(|it| it.id == workspace.related("project"));
        let (name, project) =
            (workspace.text("name"), project.map_or("Default Project", |it| it.text("name")));
        let mut remark = format!(
            "{name}: `sub` is organization:{new}:project:{project}:workspace:{name}:run_phase:*"
        );
        for (key, value) in all.iter().filter(|(key, _)| TRUSTING.iter().any(|it| key.contains(it)))
        {
            remark += &format!(", {key}={}", if value.is_empty() { "(sensitive)" } else { value });
        }
        pass.note(Section::Trusts, remark, "");
        if issuer.is_none() {
            issuer = Some(read_issuer(pass).await?);
        }
    }
    if let Some(issuer) = issuer {
        let source = pass.source.url.origin().ascii_serialization();
        let remark = format!(
            "(all) trust the issuer {issuer} beside {source}. The claims with the ids of the \
             organization, the project and the workspace have new values"
        );
        pass.note(Section::Trusts, remark, "");
    }
    if old != new {
        let remark = format!(
            "`outrider organization rename {old}` keeps the name that `cloud` blocks and each \
             identity's `sub` have; here it is `{new}`"
        );
        pass.note(Section::Next, remark, "");
    }
    Ok(())
}

async fn read_issuer(pass: &Pass<'_>) -> Result<String> {
    let url = format!("{}/.well-known/openid-configuration", pass.api.address);
    let body =
        read_body(send(pass.api.http.get(url).timeout(pass.api.patience)).await?, 1 << 20).await?;
    let document: Value = serde_json::from_slice(&body)?;
    Ok(document["issuer"].as_str().unwrap_or(&pass.api.address).to_owned())
}
