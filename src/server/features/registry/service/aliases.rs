//! The hosts and namespaces by which a module's source may name this registry.

use serde_json::json;

use crate::cli_config::comparable;
use crate::protocol::{is_host, is_public_registry};
use crate::server::authz::{Action, Principal, Resource, authorize};
use crate::server::base::{
    AuditEntry, Context, Db, Failure, GENERIC_HOST, ORGANIZATION, Result, check_name,
};
use crate::server::features::registry::queries;

const MAX_ALIASES: usize = 100;

/// A host, which has a dot, or else a namespace.
pub struct Alias {
    pub name: String,
    pub is_built_in: bool,
}

/// The built-in names come first, and of those the ones that people should write.
pub async fn list_aliases(context: &Context) -> Result<Vec<Alias>> {
    let mut db = context.store.read();
    let mut built_in = context.settings.host_names();
    built_in.retain(|name| is_host(name));
    built_in.extend([GENERIC_HOST.into(), db.organization_name().await?, ORGANIZATION.into()]);
    built_in.dedup();
    let mut added = queries::aliases(&mut db).await?;
    added.retain(|name| !built_in.iter().any(|own| own.eq_ignore_ascii_case(name)));
    let built_in = built_in.into_iter().map(|name| Alias { name, is_built_in: true });
    Ok(built_in.chain(added.into_iter().map(|name| Alias { name, is_built_in: false })).collect())
}

/// The host and the namespace that people should write.
pub async fn own_names(context: &Context) -> Result<[String; 2]> {
    let all = list_aliases(context).await?;
    let first = |is_a_host| all.iter().find(|alias| is_host(&alias.name) == is_a_host);
    Ok([true, false].map(|kind| first(kind).map(|alias| alias.name.clone()).unwrap_or_default()))
}

pub async fn hosts(context: &Context) -> Result<Vec<String>> {
    let names = list_aliases(context).await?.into_iter().map(|alias| alias.name);
    Ok(names.filter(|name| is_host(name)).collect())
}

pub(super) async fn require_namespace(context: &Context, namespace: &str) -> Result<()> {
    let all = list_aliases(context).await?;
    if !is_host(namespace) && all.iter().any(|alias| alias.name.eq_ignore_ascii_case(namespace)) {
        return Ok(());
    }
    Err(Failure::not_found("namespace; `outrider module alias add` adds one"))
}

fn normalized(name: &str) -> String {
    if is_host(name) { comparable(name) } else { name.to_ascii_lowercase() }
}

/// Adding one that exists changes nothing.
pub async fn add_alias(context: &Context, principal: &Principal, name: &str) -> Result<Alias> {
    authorize(principal, Action::ManageProjects, Resource::Site)?;
    let name = normalized(name);
    if is_public_registry(&name) {
        return Err(Failure::invalid(format!(
            "with {name} as an alias, runs could fetch no public module; name your former server"
        )));
    }
    if !is_host(&name) {
        check_name("an alias is a host such as tfe.example.com, or a namespace, which", &name)?;
    }
    let mut db = context.store.write().await?;
    db.exclusive("registry aliases").await?;
    let known = queries::aliases(&mut db).await?;
    if !known.contains(&name) {
        if known.len() >= MAX_ALIASES {
            let detail =
                format!("there are {MAX_ALIASES} aliases, which is the limit; delete some");
            return Err(Failure::invalid(detail));
        }
        queries::add_alias(&mut db, &name).await?;
        db.audit(principal, AuditEntry::new("registry-alias.create", &name, json!({}))).await?;
    }
    db.commit().await.map(|()| Alias { name, is_built_in: false })
}

pub async fn delete_alias(context: &Context, principal: &Principal, name: &str) -> Result<()> {
    authorize(principal, Action::ManageProjects, Resource::Site)?;
    let (name, mut db) = (normalized(name), context.store.write().await?);
    if !queries::delete_alias(&mut db, &name).await? {
        return Err(Failure::not_found("alias that was added"));
    }
    db.audit(principal, AuditEntry::new("registry-alias.delete", &name, json!({}))).await?;
    db.commit().await
}

/// Keeps the sources that have the organization's former name working.
pub async fn keep_namespace(db: &mut Db, former: &str) -> Result<()> {
    queries::add_alias(db, &normalized(former)).await
}
