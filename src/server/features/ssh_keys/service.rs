//! Managing SSH keys.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::json;

use super::queries;
use super::records::SshKey;
use crate::protocol::Secret;
use crate::server::authz::{Action, Principal, Resource, authorize};
use crate::server::base::{
    AuditEntry, Context, Db, Failure, Listing, Page, Result, SshKeyId, check_label, name_taken,
};

const MAX_KEYS: usize = 1000;
const MAX_KEY_BYTES: usize = 64 << 10;

/// Changes to a key. A field that is unset keeps its value.
#[derive(Default, Deserialize)]
pub struct SshKeyChanges {
    name: Option<String>,
    value: Option<Secret>,
}

/// Holds off the deletion of any key until the transaction ends.
async fn hold_ssh_keys(db: &mut Db) -> Result<()> {
    db.exclusive("ssh keys").await
}

fn not_a_key() -> Failure {
    Failure::invalid(format!(
        "`value` is a private key without a passphrase, from its `-----BEGIN` line on, of at most \
         {} KiB",
        MAX_KEY_BYTES >> 10
    ))
}

fn has_passphrase(key: &str) -> bool {
    // OpenSSH's own format begins with its name, and then the length and name of its cipher.
    let names_cipher = |body: &str| {
        let start: String = body.chars().filter(|c| !c.is_whitespace()).take(32).collect();
        let start = BASE64_STANDARD.decode(start).unwrap_or_default();
        start
            .strip_prefix(b"openssh-key-v1\0")
            .is_some_and(|rest| !rest.starts_with(b"\0\0\0\x04none"))
    };
    key.contains("BEGIN ENCRYPTED PRIVATE KEY")
        || key.contains("4,ENCRYPTED")
        || key.split_once("OPENSSH PRIVATE KEY-----").is_some_and(|(_, body)| names_cipher(body))
}

async fn edit_ssh_keys(context: &Context, principal: &Principal) -> Result<Db> {
    authorize(principal, Action::ManageSshKeys, Resource::Site)?;
    let mut db = context.store.write().await?;
    hold_ssh_keys(&mut db).await.map(|()| db)
}

/// Changes the key, or creates one if there is no `id`.
pub async fn save_ssh_key(
    context: &Context,
    principal: &Principal,
    id: Option<&SshKeyId>,
    changes: SshKeyChanges,
) -> Result<SshKey> {
    let mut db = edit_ssh_keys(context, principal).await?;
    let (what, id, name, value) = match id {
        Some(id) => {
            let SshKey { id, name, value } = queries::ssh_key(&mut db, id).await?;
            ("ssh-key.update", id, name, Some(value))
        }
        None => ("ssh-key.create", SshKeyId::random(), String::new(), None),
    };
    let name = changes.name.unwrap_or(name);
    check_label("an SSH key's `name`", &name)?;
    let is_key = |text: &str| text.len() <= MAX_KEY_BYTES && text.contains("PRIVATE KEY-----");
    let value = match &changes.value {
        Some(new) if has_passphrase(new.expose()) => {
            return Err(Failure::invalid(
                "the key has a passphrase, which no run can enter; remove it from a copy with \
                 `ssh-keygen -p -N '' -f COPY`",
            ));
        }
        Some(new) => is_key(new.expose()).then(|| db.seal(id.as_str(), new)),
        None => value,
    };
    let key = SshKey { id, name, value: value.ok_or_else(not_a_key)? };
    let mut others = queries::ssh_keys(&mut db, Page::ALL).await?.items;
    others.retain(|other| other.id != key.id);
    if others.iter().any(|other| other.name == key.name) {
        return Err(name_taken(&key.name));
    }
    if others.len() >= MAX_KEYS {
        let detail = format!("there are {MAX_KEYS} SSH keys, which is the limit; delete some");
        return Err(Failure::invalid(detail));
    }
    queries::save_ssh_key(&mut db, &key).await?;
    db.audit(principal, AuditEntry::new(what, &key.id, json!({"name": key.name}))).await?;
    db.commit().await.map(|()| key)
}

pub async fn delete_ssh_key(context: &Context, principal: &Principal, id: &SshKeyId) -> Result<()> {
    let mut db = edit_ssh_keys(context, principal).await?;
    let key = queries::ssh_key(&mut db, id).await?;
    let workspaces = db.possible_users_of("ssh_key_id", id.as_str()).await?;
    if let Some(user) = workspaces.iter().find(|it| it.settings.ssh_key.as_ref() == Some(id)) {
        return Err(Failure::conflict(format!(
            "the workspace {} uses this key; give it another or none first",
            user.name
        )));
    }
    queries::delete_ssh_key(&mut db, id).await?;
    db.audit(principal, AuditEntry::new("ssh-key.delete", id, json!({"name": key.name}))).await?;
    db.commit().await
}

pub async fn get_key(context: &Context, id: &SshKeyId) -> Result<SshKey> {
    queries::ssh_key(&mut context.store.read(), id).await
}

pub async fn list_keys(context: &Context, page: Page) -> Result<Listing<SshKey>> {
    queries::ssh_keys(&mut context.store.read(), page).await
}

pub async fn private_key(context: &Context, id: &SshKeyId) -> Result<Secret> {
    let key = get_key(context, id).await?;
    context.store.read().unseal(id.as_str(), &key.value)
}

/// Fails unless the key exists, and keeps it from being deleted until the transaction ends.
pub async fn hold_key(db: &mut Db, id: &SshKeyId) -> Result<()> {
    hold_ssh_keys(db).await?;
    queries::ssh_key(db, id).await.map(drop)
}
