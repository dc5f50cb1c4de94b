//! Copies OPA policy sets. The source gives out single policies, but not the files of a set that
//! came from a repository or an archive.

use std::fs::File;

use reqwest::Method;
use serde_json::{Value, json};

use super::files::upload;
use super::ledger::Record;
use super::pass::Pass;
use super::report::Section;
use super::scope::Places;
use super::source::not_shown;
use super::thing::{Fields, Thing, digest, fields_of, has_name};
use crate::archive::pack;
use crate::client::Resource;
use crate::net::read_body;
use crate::problem::{Problem, Result};

const COPIED: [&str; 4] = ["name", "description", "global", "overridable"];
const DERIVED: [&str; 7] = [
    "agent-enabled",
    "kind",
    "policies-path",
    "policy-count",
    "project-count",
    "versioned",
    "workspace-count",
];
/// Exclusions come first, so that the set never applies where it should not.
const SCOPE: [&str; 4] = ["workspace-exclusions", "project-exclusions", "workspaces", "projects"];
const MAX_POLICY_BYTES: usize = 10 << 20;

pub(super) async fn copy_policy_sets(pass: &Pass<'_>, places: &Places<'_>) -> Result<()> {
    let originals = pass.list_if_offered("policy-sets").await?;
    let here = pass.here(&pass.api.all("policy-sets"), &[]).await?;
    pass.notes().seen.extend(originals.iter().map(|set| pass.key("policy-set", &set.id)));
    for original in originals.iter().filter(|set| places.need(pass, set)) {
        let name = original.text("name");
        if original.text("kind") == "opa" {
            let subject = format!("policy set {name}");
            pass.attempt(&subject, copy_set(pass, places, original, &subject, &here)).await;
        } else {
            pass.leave_behind(
                "Sentinel and other policy sets that are not OPA's; rewrite them in Rego",
                name,
            );
        }
    }
    pass.note_gone(&pass.key("policy-set", ""), &here);
    Ok(())
}

async fn copy_set(
    pass: &Pass<'_>,
    places: &Places<'_>,
    original: &Resource,
    subject: &str,
    here: &[Resource],
) -> Result<()> {
    pass.leave_unknown(
        "policy set",
        original.text("name"),
        &original.attributes,
        &[&COPIED, &DERIVED],
    );
    let thing = Thing {
        key: pass.key("policy-set", &original.id),
        subject: subject.to_owned(),
        kind: "policy-sets",
        collection: &pass.api.all("policy-sets"),
        item: None,
        fields: fields_of(original, &COPIED),
        required: &["name"],
        initial: Fields::new(),
        may_share: false,
    };
    let Some(copy) = pass.copy(&thing, here, has_name(original)).await? else { return Ok(()) };
    let gap = if !original.all_related("policies").is_empty() {
        copy_policies(pass, original, &copy, subject).await?
    } else if original.related("current-version").is_empty() {
        None
    } else {
        Some("the source does not give out the files of a repository or an archive".to_owned())
    };
    places.copy_scope(pass, ("policy-sets", subject), original, &copy, &SCOPE).await?;
    let Some(gap) = gap.filter(|_| copy.related("current-version").is_empty()) else {
        return Ok(());
    };
    let remedy = "upload them with `outrider policy push`, or delete the set here";
    if pass.asked.cuts_over {
        return Err(Problem::new(format!("it has no policies, and so fails every plan: {gap}"))
            .hint(remedy));
    }
    pass.leave_behind(
        format!("the policies of a set, since {gap}; plans fail until you {remedy}"),
        subject,
    );
    Ok(())
}

/// Makes a version of the set from its single policies. Returns why it could not, if it could not.
async fn copy_policies(
    pass: &Pass<'_>,
    original: &Resource,
    copy: &Resource,
    subject: &str,
) -> Result<Option<String>> {
    let files = read_policies(pass, original).await?;
    let (key, there) = (format!("{}:policies", copy.id), digest(&json!(files)));
    let record = pass.ledger.get(&key).unwrap_or_default();
    if record.there.get("files") == Some(&there) {
        return Ok(None);
    }
    if record.copy != copy.related("current-version") {
        pass.note(
            Section::Kept,
            "policies that were uploaded here, and differ at the source",
            subject,
        );
        return Ok(None);
    }
    let mut id = Value::Null;
    if !pass.is_dry {
        let route = ["policy-sets", &copy.id, "versions"];
        let version = pass.api.change(Method::POST, &route, json!({})).await?["data"].take();
        let url = version["links"]["upload"].as_str().unwrap_or_default();
        if let Err(refusal) = upload(pass.api, url, archive(&files)?).await? {
            let gap = format!("this server refuses them with {}", refusal.message());
            pass.leave_behind(format!("policies, since {gap}"), subject);
            return Ok(Some(gap));
        }
        id = version["id"].clone();
    }
    pass.tell(format!("copy the policies of {subject}"));
    let copy = id.as_str().unwrap_or_default().to_owned();
    let record = Record { copy, there: [("files".to_owned(), there)].into(), ..record };
    pass.ledger.put(&key, record).await.map(|()| None)
}

/// The names and the texts of a set's files.
async fn read_policies(pass: &Pass<'_>, set: &Resource) -> Result<Vec<(String, String)>> {
    let (mut files, mut definitions) = (Vec::new(), serde_json::Map::new());
    for id in set.all_related("policies") {
        let (policy, route) =
            (pass.source.read(&["policies", id]).await?, ["policies", id, "download"]);
        let read = async |response| read_body(response, MAX_POLICY_BYTES).await;
        let text = pass.source.get(&pass.source.api(&route)?, read).await?;
        let text = String::from_utf8(text.ok_or_else(|| not_shown(&route))?)?;
        // Older releases have only `enforce`.
        let levels =
            [&policy.attributes["enforcement-level"], &policy.attributes["enforce"][0]["mode"]];
        let definition = json!({
            "query": policy.text("query"),
            "description": policy.text("description"),
            "enforcement_level": levels.into_iter().find(|level| level.is_string()),
        });
        let name = policy.text("name");
        files.push((format!("{}.rego", name.replace('/', "_")), text));
        definitions.insert(name.to_owned(), definition);
    }
    files.push(("policies.json".to_owned(), json!({"policy": definitions}).to_string()));
    Ok(files)
}

fn archive(files: &[(String, String)]) -> Result<File> {
    let (folder, mut archive) = (tempfile::tempdir()?, tempfile::tempfile()?);
    for (name, text) in files {
        fs_err::write(folder.path().join(name), text)?;
    }
    pack(folder.path(), &mut archive, &|_| false).map(|()| archive)
}
