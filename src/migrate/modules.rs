//! Copies the private registry's modules, with every version, through the registry protocol.

use std::fs::File;

use reqwest::{Method, Response};
use serde_json::{Value, json};
use url::Url;

use super::files::upload;
use super::ledger::Record;
use super::pass::Pass;
use super::thing::{Fields, Thing, fields_of};
use crate::client::Resource;
use crate::problem::{Explain, Problem, Result};

const COPIED: [&str; 2] = ["name", "provider"];
const DERIVED: [&str; 7] = [
    "latest-version",
    "namespace",
    "publishing-mechanism",
    "registry-name",
    "status",
    "vcs-repo",
    "version-statuses",
];

pub(super) async fn copy_modules(pass: &Pass<'_>) -> Result<()> {
    let title = |module: &Resource| format!("{}/{}", module.text("name"), module.text("provider"));
    let (public, originals): (Vec<_>, Vec<_>) = (pass.list_if_offered("registry-modules").await?)
        .into_iter()
        .partition(|module| module.text("registry-name") == "public");
    for module in public {
        pass.leave_behind(
            "the list of public modules; runs fetch those as before",
            &title(&module),
        );
    }
    if originals.is_empty() {
        return Ok(());
    }
    let discovery = pass.source.url.join("/.well-known/terraform.json")?;
    let services = pass.source.json(&discovery).await?.unwrap_or_default();
    let base = services["modules.v1"].as_str();
    let base =
        discovery.join(base.ok_or_else(|| Problem::new("the source offers no `modules.v1`"))?)?;
    let here = pass.here(&pass.api.all("registry-modules"), &[]).await?;
    for original in &originals {
        let subject = format!("module {}", title(original));
        let is_namesake = |other: &Resource| title(other).eq_ignore_ascii_case(&title(original));
        pass.attempt(&subject, copy_module(pass, &base, original, &subject, &here, is_namesake))
            .await;
    }
    add_aliases(pass).await
}

/// The versions that can be downloaded.
fn versions_of(module: &Resource) -> Vec<&str> {
    let all = module.attributes["version-statuses"].as_array().into_iter().flatten();
    all.filter(|it| it["status"] == "ok").filter_map(|it| it["version"].as_str()).collect()
}

async fn copy_module(
    pass: &Pass<'_>,
    base: &Url,
    original: &Resource,
    subject: &str,
    here: &[Resource],
    is_namesake: impl Fn(&Resource) -> bool,
) -> Result<()> {
    pass.leave_unknown("module", subject, &original.attributes, &[&COPIED, &DERIVED]);
    if original.attributes["vcs-repo"].is_object() {
        pass.leave_behind("publishing from a repository; see `outrider module`", subject);
    }
    let thing = Thing {
        key: pass.key("module", &original.id),
        subject: subject.to_owned(),
        kind: "registry-modules",
        collection: &pass.api.all("registry-modules"),
        item: None,
        fields: Fields::new(),
        required: &[],
        initial: fields_of(original, &COPIED),
        may_share: false,
    };
    let Some(copy) = pass.copy(&thing, here, is_namesake).await? else { return Ok(()) };
    for version in versions_of(original) {
        let (key, subject) =
            (format!("{}:version:{version}", copy.id), format!("{subject} {version}"));
        if pass.ledger.get(&key).is_some() {
            continue;
        }
        if !versions_of(&copy).contains(&version) {
            let published = publish(pass, base, original, version).await.explain(version)?;
            if let Err(refusal) = published {
                pass.leave_behind(
                    format!("versions of modules, since {}", refusal.message()),
                    &subject,
                );
                continue;
            }
            pass.tell(format!("publish {subject}"));
        }
        pass.ledger.put(&key, Record::default()).await?;
    }
    Ok(())
}

/// The inner error says why the version can never be copied.
async fn publish(
    pass: &Pass<'_>,
    base: &Url,
    module: &Resource,
    version: &str,
) -> Result<Result<()>> {
    if pass.is_dry {
        return Ok(Ok(()));
    }
    let Some(archive) = download(pass, base, module, version).await? else {
        return Ok(Err(Problem::new("the source has no archive for them")));
    };
    let own = [&pass.api.organization, module.text("name"), module.text("provider"), "versions"];
    let route = [&pass.api.all("registry-modules")[..], &["private"], &own].concat();
    let data = json!({"type": "registry-module-versions", "attributes": {"version": version}});
    let uploaded = match pass.api.offer(Method::POST, &route, data).await? {
        Ok(answer) => {
            let url = answer["data"]["links"]["upload"].as_str().unwrap_or_default();
            upload(pass.api, url, archive).await?
        }
        Err(refusal) => Err(refusal),
    };
    Ok(uploaded.explain("this server refuses them"))
}

async fn download(
    pass: &Pass<'_>,
    base: &Url,
    module: &Resource,
    version: &str,
) -> Result<Option<File>> {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        let address = [module.text("namespace"), module.text("name"), module.text("provider")];
        path.pop_if_empty().extend(address).extend([version, "download"]);
    }
    let locate = async |response: Response| {
        let header = response.headers().get("x-terraform-get").and_then(|it| it.to_str().ok());
        Ok(header.and_then(|location| response.url().join(location).ok()))
    };
    let location = pass.source.get(&url, locate).await?.flatten();
    let Some(mut location) = location.filter(|url| ["http", "https"].contains(&url.scheme()))
    else {
        return Ok(None);
    };
    // `archive` is a word to the engine, and no part of what the URL's signature covers.
    let query =
        location.query().unwrap_or_default().split('&').filter(|it| !it.starts_with("archive="));
    let query = Vec::from_iter(query).join("&");
    location.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
    pass.source.download(&location).await
}

/// Lets sources that name the old host and organization resolve here.
async fn add_aliases(pass: &Pass<'_>) -> Result<()> {
    let collection = pass.api.all("registry-aliases");
    let here = pass.here(&collection, &[]).await?;
    for name in [pass.source.host(), &pass.source.organization] {
        let thing = Thing {
            key: pass.key("alias", name),
            subject: format!("the registry's alias {name}"),
            kind: "registry-aliases",
            collection: &collection,
            item: None,
            fields: Fields::new(),
            required: &[],
            initial: [("name", Value::from(name))].into(),
            may_share: true,
        };
        pass.copy(&thing, &here, |other| other.text("name").eq_ignore_ascii_case(name)).await?;
    }
    Ok(())
}
