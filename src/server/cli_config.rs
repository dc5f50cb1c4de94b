//! `cli.tfrc`: the CLI configuration that the server writes, and the only copy of the admin token.

use std::io::ErrorKind;
use std::path::Path;

use hcl::Expression;

use super::data_dir::write_private_file;
use super::store::Store;
use crate::problem::Result;
use crate::protocol::Secret;

pub const HOSTNAME: &str = "outrider.internal";
pub const ORGANIZATION: &str = "default";
pub(super) const SERVICES: [&str; 3] = ["tfe.v2", "tfe.v2.1", "state.v2"];

pub(super) async fn ensure(store: &Store, path: &Path, address: &str, reset: bool) -> Result<()> {
    let old = match fs_err::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        read => String::from_utf8_lossy(&read?).into_owned(),
    };
    let token = match token_in(&old) {
        Some(token) if !reset && store.read().is_admin_token(token.expose()).await? => token,
        _ => new_admin_token(store, reset).await?,
    };
    let new = render(address, &token);
    if new == old {
        return Ok(());
    }
    write_private_file(path, &new)
}

async fn new_admin_token(store: &Store, revoke_others: bool) -> Result<Secret> {
    let token = Secret::random();
    let mut db = store.write().await?;
    if revoke_others {
        db.revoke_admin_tokens().await?;
    }
    db.add_admin_token(&token).await?;
    db.commit().await?;
    tracing::info!("made a new admin token, which is in cli.tfrc and nowhere else");
    Ok(token)
}

fn token_in(text: &str) -> Option<Secret> {
    let body = hcl::parse(&text.trim_start_matches('\u{feff}').replace("\r\n", "\n")).ok()?;
    let ours = |block: &&hcl::Block| {
        block.identifier() == "credentials"
            && block.labels().first().is_some_and(|label| label.as_str() == HOSTNAME)
    };
    let mut attributes = body.blocks().find(ours)?.body().attributes();
    match attributes.find(|attribute| attribute.key() == "token")?.expr() {
        Expression::String(token) => Some(token.as_str().into()),
        _ => None,
    }
}

fn render(address: &str, token: &Secret) -> String {
    let api = Expression::String(format!("{address}/api/v2/"));
    let services = SERVICES.map(|id| format!("    {:10} = {api}\n", format!("{id:?}"))).concat();
    format!(
        "host \"{HOSTNAME}\" {{\n  services = {{\n{services}  }}\n}}\n\n\
         credentials \"{HOSTNAME}\" {{\n  token = \"{}\"\n}}\n",
        token.expose()
    )
}
