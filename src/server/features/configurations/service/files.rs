//! Reads the files of an upload for a person, without its secrets.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io::Read;
use std::path::{Component, Path};

use crate::archive::for_each_entry;
use crate::cache::sha256_of;
use crate::hcl::Expression;
use crate::logs::Secrets;
use crate::problem::Problem;
use crate::server::authz::{Action, Principal, authorize};
use crate::server::base::{BlobId, ConfigurationId, Context, Failure, FailureKind, Result};
use crate::server::features::variables;
use crate::server::model::Workspace;

const MAX_FILES: usize = 50_000;
const MAX_PATH_BYTES: usize = 1024;
const MAX_UNPACKED_BYTES: u64 = 256 << 20;
const MAX_TEXT_BYTES: u64 = 128 << 10;
const MAX_CODE_BYTES: u64 = 1 << 20;
/// A file with one of these extensions is made to hold secrets.
const SECRET_EXTENSIONS: [&str; 10] = [
    "tfvars",
    "tfbackend",
    "tfstate",
    "tfrc",
    "terraformrc",
    "tofurc",
    "env",
    "pem",
    "key",
    "netrc",
];

/// The files of one upload.
pub struct Files {
    archive: BlobId,
    /// The digest of each file's content, by its path.
    pub digests: BTreeMap<String, String>,
}

pub enum Text {
    Shown(String),
    /// With the reason, as a sentence.
    Withheld(&'static str),
}

impl Files {
    /// `None` if the upload is past its retention.
    pub async fn of(
        context: &Context,
        principal: &Principal,
        workspace: &Workspace,
        id: &ConfigurationId,
    ) -> Result<Option<Self>> {
        authorize(principal, Action::ReadConfiguration, workspace)?;
        let configuration = match context.store.read().configuration(id).await {
            Err(failure) if failure.kind == FailureKind::NotFound => return Ok(None),
            found => found?,
        };
        let Some(archive) =
            configuration.archive.filter(|_| configuration.workspace == workspace.id)
        else {
            return Ok(None);
        };
        let digests =
            read_each(context, &archive, |_, content| sha256_of(content).map(Some)).await?;
        Ok(Some(Self { archive, digests }))
    }

    /// The content of those of `paths` that exist, with the workspace's secrets masked.
    pub async fn texts(
        &self,
        context: &Context,
        workspace: &Workspace,
        paths: BTreeSet<String>,
    ) -> Result<BTreeMap<String, Text>> {
        let secrets = secrets_of(context, workspace).await?;
        let read = move |path: &str, content: &mut dyn Read| {
            paths.contains(path).then(|| text(path, content, &secrets)).transpose()
        };
        read_each(context, &self.archive, read).await
    }
}

/// The inputs that the workspace has or had as secrets, and its other sensitive variables.
async fn secrets_of(context: &Context, workspace: &Workspace) -> Result<Secrets> {
    let inputs =
        variables::service::past_and_present_secrets(&mut context.store.read(), &workspace.id)
            .await?;
    let mut all = Vec::from_iter(inputs.into_iter().map(|it| (it.value, it.hcl)));
    for stored in variables::service::list_effective_variables(context, &workspace.id).await? {
        if stored.sensitive {
            all.push((variables::service::value_of(context, &stored)?, stored.hcl));
        }
    }
    let secrets = Secrets::default();
    for (value, is_hcl) in &all {
        if *is_hcl {
            secrets.add_expression(Expression::native(value.expose()));
        } else {
            secrets.add_value(value.expose());
        }
    }
    Ok(secrets)
}

/// Collects what `read` makes of each file that a run would get.
async fn read_each<T: Send + 'static>(
    context: &Context,
    archive: &BlobId,
    read: impl Fn(&str, &mut dyn Read) -> std::io::Result<Option<T>> + Send + 'static,
) -> Result<BTreeMap<String, T>> {
    let walk = move |file| {
        let (mut all, mut seen, mut count, mut bytes) = (BTreeMap::new(), HashSet::new(), 0, 0u64);
        let walked = for_each_entry(file, |name, entry| {
            let path = plain_path(name);
            (count, bytes) = (count + 1, bytes.saturating_add(entry.size()));
            if count > MAX_FILES || bytes > MAX_UNPACKED_BYTES || path.len() > MAX_PATH_BYTES {
                return Err(Problem::new(format!(
                    "a page shows up to {MAX_FILES} files of {} MiB together, with paths of {MAX_PATH_BYTES} bytes",
                    MAX_UNPACKED_BYTES >> 20
                )));
            }
            let kind = entry.header().entry_type();
            // With two entries of one name, an upload could show one and run the other.
            if !kind.is_dir() && !seen.insert(path.clone()) {
                return Err(Problem::new(format!("it has {path:?} twice, so do not approve it")));
            }
            let made = if kind.is_symlink() || kind.is_hard_link() {
                let target = entry.link_name()?.unwrap_or_default().display().to_string();
                read(&path, &mut format!("(a link to {target})").as_bytes())?
            } else if kind.is_file() || kind.is_contiguous() || kind.is_gnu_sparse() {
                read(&path, entry)?
            } else {
                None
            };
            all.extend(made.map(|made| (path, made)));
            Ok(())
        });
        walked.map(|()| all)
    };
    let all = context.store.blobs().get(archive).await?.parse(walk).await?;
    all.map_err(|problem| {
        Failure::invalid(format!("the upload cannot be shown: {}", problem.message()))
    })
}

/// Two names that are not UTF-8 stay apart, so that neither file can hide the other.
fn plain_path(name: &Path) -> String {
    let parts =
        name.components().filter(|part| !matches!(part, Component::CurDir | Component::RootDir));
    let shown = |part: Component| match part.as_os_str().to_str() {
        Some(text) if !text.starts_with('"') => text.to_owned(),
        _ => format!("{:?}", part.as_os_str()),
    };
    Vec::from_iter(parts.map(shown)).join("/")
}

fn text(path: &str, content: &mut dyn Read, secrets: &Secrets) -> std::io::Result<Text> {
    let name = path.rsplit('/').next().unwrap_or(path).to_lowercase();
    let is_code = [".tf", ".tf.json", ".tofu", ".tofu.json"].iter().any(|end| name.ends_with(end));
    let extension = name.trim_end_matches(".json").trim_end_matches(".backup").rsplit_once('.');
    let is_secret = extension.is_some_and(|(_, it)| SECRET_EXTENSIONS.contains(&it))
        || name.starts_with(".env.");
    if is_secret && !is_code {
        return Ok(Text::Withheld("This kind of file holds secrets, so it is masked."));
    }
    let (mut bytes, limit) = (Vec::new(), if is_code { MAX_CODE_BYTES } else { MAX_TEXT_BYTES });
    Ok(if content.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        Text::Withheld("It is too large to show, so read it in its repository.")
    } else if !is_code && bytes.contains(&0) {
        Text::Withheld("It is not text.")
    } else {
        Text::Shown(secrets.mask(&String::from_utf8_lossy(&bytes)))
    })
}
