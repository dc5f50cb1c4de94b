//! `outrider git discover`: a workspace for each root module and Terragrunt unit of a repository.

mod checkout;
mod roots;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use self::checkout::Checkout;
use self::roots::{Notes, Root, Source, shown};
use super::output::{Columns, Output};
use super::values::resource;
use super::{dependency, project};
use crate::client::{Api, Resource, link};
use crate::problem::{Explain, Problem, Result};
use crate::recovery::printable;

const COLUMNS: Columns = &[
    ("WORKSPACE", "/name"),
    ("DIRECTORY", "/working-directory"),
    ("WRAPPER", "/wrapper"),
    ("OWN BACKEND", "/own-backend"),
    ("DEPENDS ON", "/depends-on"),
    ("STATUS", "/status"),
];

#[derive(Debug, clap::Args)]
pub struct Discover {
    /// A clone of the repository, or the folder in it to search
    #[arg(default_value = ".")]
    directory: PathBuf,
    /// The repository that the new workspaces follow [default: none, so runs come from uploads]
    #[arg(long, value_name = "CONNECTION:OWNER/REPO")]
    repo: Option<String>,
    /// Its branch [default: its default branch]
    #[arg(long, requires = "repo")]
    branch: Option<String>,
    /// What each name begins with, before the directory's path
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    prefix: String,
    /// The project of the new workspaces [default: the default project]
    #[arg(long, value_name = "NAME")]
    project: Option<String>,
    /// Create what is missing: workspaces, run triggers, and the sharing of states that they read
    #[arg(long)]
    create: bool,
}

struct Proposal {
    root: Root,
    name: String,
    existing: Option<Resource>,
    status: &'static str,
    /// The names of the workspaces that it depends on.
    sources: BTreeSet<String>,
}

/// `repository` turns `--repo` and `--branch` into the attribute `vcs-repo`.
pub async fn run(
    api: &Api,
    args: Discover,
    repository: impl AsyncFnOnce(&str, Option<&str>) -> Result<Value>,
) -> Result<Output> {
    let searched = fs_err::canonicalize(&args.directory)?;
    let top = searched.ancestors().find(|it| it.join(".git").exists()).unwrap_or(&searched);
    let mut notes = Notes::new();
    let roots = roots::find(&Checkout::read(top, &mut notes)?, &mut notes);
    let repository = match &args.repo {
        Some(name) => repository(name, args.branch.as_deref()).await?,
        None => Value::Null,
    };
    let workspaces = api.list(&api.all("workspaces"), &[]).await?;
    let mut proposals = propose(roots, &args.prefix, top, (&workspaces, &repository), &mut notes);
    // The rest of the repository still counts, for the dependencies on it.
    let within = searched.strip_prefix(top)?;
    proposals.retain(|proposal| Path::new(&proposal.root.directory).starts_with(within));
    notes.iter().for_each(|note| tracing::warn!("{}", printable(note)));
    if proposals.is_empty() {
        return Err(Problem::new(format!(
            "no root module or unit was found in `{}`",
            searched.display()
        ))
        .hint("run this in a clone of the repository, or name that"));
    }
    if args.create {
        create_workspaces(api, &mut proposals, &repository, args.project.as_deref()).await?;
        connect(api, &proposals, &workspaces).await?;
    }
    let row = |Proposal { root, name, status, sources, .. }: &Proposal| {
        json!({
            "name": name,
            "working-directory": shown(&root.directory),
            "wrapper": root.is_unit.then_some("terragrunt"),
            "own-backend": root.own_backend(),
            "depends-on": sources,
            "status": status,
        })
    };
    Ok(Output::List(proposals.iter().map(row).collect(), COLUMNS))
}

fn propose(
    roots: Vec<Root>,
    prefix: &str,
    top: &Path,
    (workspaces, repository): (&[Resource], &Value),
    notes: &mut Notes,
) -> Vec<Proposal> {
    let follows = |workspace: &Resource| {
        let text =
            |link: &Value, name| link[name].as_str().unwrap_or_default().to_ascii_lowercase();
        let own = &workspace.attributes["vcs-repo"];
        ["oauth-token-id", "identifier", "branch"]
            .into_iter()
            .all(|name| text(own, name) == text(repository, name))
    };
    let (mut proposals, mut taken) = (Vec::new(), BTreeSet::new());
    for root in roots {
        let place = shown(&root.directory);
        let name = root
            .named_workspace()
            .cloned()
            .unwrap_or_else(|| name_for(prefix, top, &root.directory));
        let is_here = |it: &&Resource| {
            Path::new(".").join(it.text("working-directory"))
                == Path::new(".").join(&root.directory)
                && (repository.is_null() || follows(it))
        };
        let by_name = workspaces.iter().find(|it| it.text("name").eq_ignore_ascii_case(&name));
        // A workspace that was renamed is known by its repository and directory.
        let renamed = workspaces.iter().filter(|_| !repository.is_null()).find(is_here);
        let existing = by_name.filter(is_here).or(renamed).or(by_name);
        if existing.is_some_and(|it| !is_here(&it)) {
            if root.named_workspace().is_none() {
                notes.insert(format!("{place} is left out, since {name} has another directory or repository; choose a --prefix"));
                continue;
            }
            notes.insert(format!("{name} has another directory or repository than {place}, and keeps it; `outrider workspace update` changes that"));
        }
        let name = existing.map_or(name, |it| it.text("name").to_owned());
        if !taken.insert(name.to_ascii_lowercase()) {
            notes.insert(format!(
                "{place} is left out, since another directory has the name {name}"
            ));
            continue;
        }
        let status = if existing.is_some() { "exists" } else { "proposed" };
        proposals.push(Proposal {
            root,
            name,
            existing: existing.cloned(),
            status,
            sources: BTreeSet::new(),
        });
    }
    name_sources(&mut proposals, workspaces, notes);
    proposals
}

fn name_for(prefix: &str, top: &Path, directory: &str) -> String {
    let folder = top.file_name().unwrap_or_default().to_string_lossy();
    let path = if directory.is_empty() { &folder } else { directory };
    prefix.to_owned() + &path.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-")
}

fn name_sources(proposals: &mut [Proposal], workspaces: &[Resource], notes: &mut Notes) {
    let by_directory = BTreeMap::from_iter(
        proposals.iter().map(|it| (it.root.directory.clone(), it.name.clone())),
    );
    let known = by_directory
        .values()
        .map(String::as_str)
        .chain(workspaces.iter().map(|it| it.text("name")));
    let known = BTreeMap::from_iter(known.map(|name| (name.to_ascii_lowercase(), name)));
    for Proposal { root, name, sources, .. } in proposals {
        for source in &root.sources {
            let (found, written) = match source {
                Source::Directory(path) => {
                    (by_directory.get(path).map(String::as_str), shown(path))
                }
                Source::Workspace(other) => {
                    (known.get(&other.to_ascii_lowercase()).copied(), other.as_str())
                }
            };
            match found {
                Some(source) => sources.extend((source != name).then(|| source.to_owned())),
                None => {
                    _ = notes.insert(format!(
                        "{} depends on {written}, for which no workspace was found",
                        shown(&root.directory)
                    ))
                }
            }
        }
    }
}

async fn create_workspaces(
    api: &Api,
    proposals: &mut [Proposal],
    repository: &Value,
    project: Option<&str>,
) -> Result<()> {
    let project = match project {
        Some(name) => Some(project::find(api, name).await?.id),
        None => None,
    };
    for proposal in proposals.iter_mut().filter(|it| it.existing.is_none()) {
        let Proposal { root, name, .. } = &*proposal;
        let attributes = json!({
            "name": name,
            "working-directory": root.directory,
            "wrapper": root.is_unit.then_some("terragrunt"),
            "own-backend": root.own_backend().is_some(),
            "share-only-outputs": true,
            "vcs-repo": repository,
        });
        let mut data = resource("workspaces", attributes);
        if let Some(id) = &project {
            data["relationships"] = json!({"project": link("projects", id)});
        }
        let created = api.create(&api.all("workspaces"), data).await;
        let created = created
            .explain(format_args!("cannot create {name}; those before it in the list are there"))?;
        (proposal.existing, proposal.status) = (Some(created), "created");
    }
    Ok(())
}

/// Adds the run triggers that are missing, and shares each state with those that depend on it. One
/// that is refused, as for a cycle, does not hold up the others.
async fn connect(api: &Api, proposals: &[Proposal], older: &[Resource]) -> Result<()> {
    let all = older.iter().chain(proposals.iter().filter_map(|it| it.existing.as_ref()));
    let by_name = BTreeMap::from_iter(all.map(|workspace| (workspace.text("name"), workspace)));
    let known = api.list(&api.all("dependencies"), &[]).await?;
    let triggers = known.iter().filter(|it| it.is("has-run-trigger"));
    let triggers =
        BTreeSet::from_iter(triggers.map(|it| (it.text("workspace-name"), it.text("source-name"))));
    let mut failures = Vec::new();
    for Proposal { name, existing, sources, .. } in proposals {
        for other in
            sources.iter().filter(|other| !triggers.contains(&(name.as_str(), other.as_str())))
        {
            let connected = async {
                let outside = || {
                    Problem::new(
                        "it is outside the folder that was searched, and does not exist yet",
                    )
                };
                let (workspace, source) =
                    existing.as_ref().zip(by_name.get(other.as_str())).ok_or_else(outside)?;
                if !source.is("own-backend") && !source.is("global-remote-state") {
                    let route =
                        ["workspaces", &source.id, "relationships", "remote-state-consumers"];
                    api.change(
                        reqwest::Method::POST,
                        &route,
                        json!([{"type": "workspaces", "id": workspace.id}]),
                    )
                    .await?;
                }
                dependency::add_trigger(api, &workspace.id, &source.id).await
            };
            failures.extend(
                connected
                    .await
                    .err()
                    .map(|problem| format!("\n  {name} on {other}: {}", problem.message())),
            );
        }
    }
    if failures.is_empty() {
        return Ok(());
    }
    Err(Problem::new(format!(
        "the workspaces are there, but not these dependencies:{}",
        failures.concat()
    ))
    .hint("mend that, and run this again"))
}
