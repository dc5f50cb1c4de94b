//! Finds modules and their versions. The caller has checked the right to read them.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::aliases::require_namespace;
use crate::server::base::{
    Context, Db, Download, Failure, Listing, ModuleId, ModuleVersionId, Page, Result,
};
use crate::server::features::registry::queries::{self, Search};
use crate::server::features::registry::records::{Manual, Module, Version, address_of, number_of};

/// A module with its versions, the highest first.
pub struct Entry {
    pub module: Module,
    pub versions: Vec<Version>,
}

impl Entry {
    pub fn published(&self) -> impl Iterator<Item = &Version> {
        self.versions.iter().filter(|version| version.package.is_some())
    }

    /// The version that a call without a constraint gets, or else the highest pre-release.
    pub fn latest(&self) -> Option<&Version> {
        self.published().find(|it| !it.number().contains('-')).or_else(|| self.published().next())
    }

    pub fn version(&self, version: &str) -> Result<&Version> {
        let found = self.versions.iter().find(|it| it.number() == number_of(version));
        found.ok_or_else(|| Failure::not_found("version"))
    }

    pub fn published_version(&self, version: &str) -> Result<&Version> {
        let found = Some(self.version(version)?).filter(|it| it.package.is_some());
        found.ok_or_else(|| Failure::not_found("published version"))
    }
}

pub(super) async fn entries(db: &mut Db, modules: Vec<Module>) -> Result<Vec<Entry>> {
    let mut all = queries::versions(db, modules.iter().map(|module| &module.id)).await?;
    all.sort_by_cached_key(|it| Reverse(semver::Version::parse(&it.version).ok()));
    let mut of_module = HashMap::<_, Vec<_>>::new();
    for version in all {
        of_module.entry(version.module.clone()).or_default().push(version);
    }
    let entry = |module: Module| Entry {
        versions: of_module.remove(&module.id).unwrap_or_default(),
        module,
    };
    Ok(modules.into_iter().map(entry).collect())
}

async fn entry(db: &mut Db, module: Option<Module>) -> Result<Entry> {
    entries(db, Vec::from_iter(module)).await?.pop().ok_or_else(|| Failure::not_found("module"))
}

pub async fn list_modules(
    context: &Context,
    search: &Search<'_>,
    page: Page,
) -> Result<Listing<Entry>> {
    let db = &mut context.store.read();
    let Listing { items, total } = queries::modules(db, search, page).await?;
    Ok(Listing { items: entries(db, items).await?, total })
}

pub async fn get_module(context: &Context, id: &ModuleId) -> Result<Entry> {
    let db = &mut context.store.read();
    let module = queries::module(db, id).await?;
    entry(db, Some(module)).await
}

pub async fn find_module(
    context: &Context,
    namespace: &str,
    name: &str,
    provider: &str,
) -> Result<Entry> {
    require_namespace(context, namespace).await?;
    let db = &mut context.store.read();
    let module = queries::module_at(db, &address_of(name, provider)).await?;
    entry(db, module).await
}

/// The modules of this name, for every provider. Fails if there is none.
pub async fn modules_named(context: &Context, namespace: &str, name: &str) -> Result<Vec<Module>> {
    require_namespace(context, namespace).await?;
    let search = Search { name: Some(name), ..Search::default() };
    let found = queries::modules(&mut context.store.read(), &search, Page::ALL).await?.items;
    if found.is_empty() { Err(Failure::not_found("module")) } else { Ok(found) }
}

pub async fn manual_of(context: &Context, version: &Version) -> Result<Manual> {
    queries::manual(&mut context.store.read(), &version.id).await
}

pub async fn open_archive(context: &Context, id: &ModuleVersionId) -> Result<Download> {
    let package = queries::version(&mut context.store.read(), id).await?.package;
    context.store.blobs().get(&package.ok_or_else(|| Failure::not_found("version"))?.archive).await
}
