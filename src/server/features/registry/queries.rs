//! Reads and writes modules, their versions, their uses and the registry's aliases.

use sqlx::{Row, query};

use super::records::{Manual, Module, Use, Version};
use crate::protocol::WorkspaceId;
use crate::server::base::{
    Db, Failure, Filter, Listing, ModuleId, ModuleVersionId, Page, RepositoryId, Result, from_body,
    from_column, like_literal, like_part, to_body,
};
use crate::server::model::{Scope, Workspace};

#[derive(Default)]
pub struct Search<'a> {
    /// A part of `NAME/PROVIDER`.
    pub text: &'a str,
    pub name: Option<&'a str>,
    pub provider: Option<&'a str>,
}

pub async fn modules(db: &mut Db, search: &Search<'_>, page: Page) -> Result<Listing<Module>> {
    let mut filter = Filter::default();
    let name = search.name.map(|name| format!("{}/%", like_literal(name)));
    let provider = search.provider.map(|provider| format!("%/{}", like_literal(provider)));
    for pattern in [like_part(search.text)].into_iter().chain(name).chain(provider) {
        let pattern = filter.text(pattern);
        filter.and(format!("address LIKE {pattern} ESCAPE '!'"));
    }
    db.filtered_page("registry_modules", &filter, "address", page).await
}

pub async fn count_modules(db: &mut Db) -> Result<i64> {
    Ok(db.number(query("SELECT COUNT(*) FROM registry_modules")).await?.unwrap_or(0))
}

pub async fn module(db: &mut Db, id: &ModuleId) -> Result<Module> {
    let select = query("SELECT body FROM registry_modules WHERE id = $1").bind(id.as_str());
    db.first(select).await?.ok_or_else(|| Failure::not_found("module"))
}

pub async fn module_at(db: &mut Db, address: &str) -> Result<Option<Module>> {
    db.first(query("SELECT body FROM registry_modules WHERE address = $1").bind(address)).await
}

pub async fn modules_of_repository(db: &mut Db, id: &RepositoryId) -> Result<Vec<Module>> {
    let select =
        query("SELECT body FROM registry_modules WHERE repository_id = $1 ORDER BY address");
    db.all(select.bind(id.as_str())).await
}

pub async fn save_module(db: &mut Db, module: &Module) -> Result<()> {
    let upsert = query(
        "INSERT INTO registry_modules (id, address, repository_id, body) VALUES ($1, $2, $3, $4)
         ON CONFLICT (id) DO UPDATE SET repository_id = excluded.repository_id, body = excluded.body",
    );
    let repository = module.source.as_ref().map(|source| source.repository.id().to_string());
    let upsert = upsert.bind(module.id.as_str()).bind(module.address()).bind(repository);
    db.execute(upsert.bind(to_body(module)?)).await
}

pub async fn delete_module(db: &mut Db, id: &ModuleId) -> Result<()> {
    db.execute(query("DELETE FROM registry_modules WHERE id = $1").bind(id.as_str())).await
}

pub async fn versions(db: &mut Db, of: impl Iterator<Item = &ModuleId>) -> Result<Vec<Version>> {
    let mut filter = Filter::default();
    filter.and_in("module_id", of);
    db.all(filter.query("SELECT body FROM registry_versions", "")).await
}

pub async fn count_versions(db: &mut Db, module: &ModuleId) -> Result<i64> {
    let select = query("SELECT COUNT(*) FROM registry_versions WHERE module_id = $1");
    Ok(db.number(select.bind(module.as_str())).await?.unwrap_or(0))
}

pub async fn version(db: &mut Db, id: &ModuleVersionId) -> Result<Version> {
    let select = query("SELECT body FROM registry_versions WHERE id = $1").bind(id.as_str());
    db.first(select).await?.ok_or_else(|| Failure::not_found("version"))
}

pub async fn version_numbered(
    db: &mut Db,
    module: &ModuleId,
    number: &str,
) -> Result<Option<Version>> {
    let select = query("SELECT body FROM registry_versions WHERE module_id = $1 AND number = $2");
    db.first(select.bind(module.as_str()).bind(number)).await
}

pub async fn manual(db: &mut Db, id: &ModuleVersionId) -> Result<Manual> {
    let select = query("SELECT manual FROM registry_versions WHERE id = $1 AND manual IS NOT NULL");
    let rows = db.rows(select.bind(id.as_str())).await?;
    from_column(rows.first().ok_or_else(|| Failure::not_found("version"))?, "manual")
}

pub async fn save_version(db: &mut Db, version: &Version, manual: Option<&Manual>) -> Result<()> {
    let upsert = query(
        "INSERT INTO registry_versions (id, module_id, number, body, manual)
         VALUES ($1, $2, $3, $4, $5)
         ON CONFLICT (id) DO UPDATE SET body = excluded.body, manual = excluded.manual",
    );
    let upsert = upsert.bind(version.id.as_str()).bind(version.module.as_str());
    let manual = manual.map(to_body).transpose()?;
    db.execute(upsert.bind(version.number()).bind(to_body(version)?).bind(manual)).await
}

pub async fn delete_version(db: &mut Db, id: &ModuleVersionId) -> Result<()> {
    db.execute(query("DELETE FROM registry_versions WHERE id = $1").bind(id.as_str())).await
}

/// Records `digest` for this number unless it has one, and returns the one that it then has.
pub async fn settle_digest(
    db: &mut Db,
    address: &str,
    number: &str,
    digest: &str,
) -> Result<String> {
    let upsert = query(
        "INSERT INTO registry_digests (address, number, digest) VALUES ($1, $2, $3)
         ON CONFLICT (address, number) DO UPDATE SET digest = registry_digests.digest
         RETURNING digest",
    );
    let rows = db.rows(upsert.bind(address).bind(number).bind(digest)).await?;
    Ok(rows.first().ok_or(sqlx::Error::RowNotFound)?.try_get(0)?)
}

pub async fn replace_uses(db: &mut Db, workspace: &WorkspaceId, uses: &[Use]) -> Result<()> {
    let delete = query("DELETE FROM registry_uses WHERE workspace_id = $1");
    db.execute(delete.bind(workspace.as_str())).await?;
    for (address, number) in uses {
        let insert =
            query("INSERT INTO registry_uses (workspace_id, address, number) VALUES ($1, $2, $3)");
        db.execute(insert.bind(workspace.as_str()).bind(address.as_str()).bind(number.as_str()))
            .await?;
    }
    Ok(())
}

/// The workspaces in `scope` that use the module, by name, each with a version's number.
pub async fn users_of(
    db: &mut Db,
    address: &str,
    scope: &Scope,
) -> Result<Vec<(Workspace, String)>> {
    let mut filter = Filter::default();
    filter.and_in("u.address", [address]);
    scope.restrict(&mut filter, "u.workspace_id");
    let select = filter.query(
        "SELECT w.body, u.number FROM registry_uses u JOIN workspaces w ON w.id = u.workspace_id",
        "ORDER BY w.name, u.number",
    );
    let rows = db.rows(select).await?;
    rows.iter().map(|row| Ok((from_body(row)?, row.try_get("number")?))).collect()
}

pub async fn aliases(db: &mut Db) -> Result<Vec<String>> {
    let rows = db.rows(query("SELECT name FROM registry_aliases ORDER BY name")).await?;
    rows.iter().map(|row| Ok(row.try_get(0)?)).collect()
}

pub async fn add_alias(db: &mut Db, name: &str) -> Result<()> {
    let insert = query("INSERT INTO registry_aliases (name) VALUES ($1) ON CONFLICT DO NOTHING");
    db.execute(insert.bind(name)).await
}

/// Returns whether there was such an alias.
pub async fn delete_alias(db: &mut Db, name: &str) -> Result<bool> {
    let delete = query("DELETE FROM registry_aliases WHERE name = $1 RETURNING name");
    Ok(!db.rows(delete.bind(name)).await?.is_empty())
}
