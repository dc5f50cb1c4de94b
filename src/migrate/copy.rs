//! The steps of a pass, in their order.

use futures_util::{StreamExt, stream};

use super::cut_over::{check_original, cut_over, is_live};
use super::modules::copy_modules;
use super::neighbours::copy_ties;
use super::organization::{self, copy_pools, copy_projects};
use super::pass::{Migration, Pass, show_progress};
use super::policies::copy_policy_sets;
use super::report::{Report, Section};
use super::scope::Places;
use super::secrets::{SET, Slot};
use super::teams::{copy_grants, copy_teams};
use super::trusts::list_trusts;
use super::variable_sets::copy_variable_sets;
use super::variables::report_unused_secrets;
use super::workspaces::{self, copy_workspace, earlier_copy};
use crate::client::Resource;
use crate::problem::{Explain, Problem, Result};

/// With this many workspaces at a time, a pass stays near the source's 30 requests a second.
const AT_ONCE: usize = 4;

/// An original with its copy.
type Pair<'a> = (&'a Resource, Resource);

impl Migration {
    /// A dry pass changes nothing on either server. Only what stops the whole pass is an error;
    /// any other failure is in the report.
    pub async fn pass(&self, is_dry: bool) -> Result<Report> {
        let pass = &Pass::begin(self, is_dry).await?;
        let source = pass.source;
        let organization = source.read(&["organizations", &source.organization]).await;
        let organization = organization.explain(format_args!("cannot read {}", source.host()))?;
        let all = source.list(&source.all("workspaces"), &[]).await?;
        let chosen = self.choose(&all)?;
        let (verb, host) = (if is_dry { "Reading" } else { "Copying" }, source.host());
        show_progress(&format!(
            "{verb} {} of the {} workspaces at {host}",
            chosen.len(),
            all.len()
        ));

        let projects = copy_projects(pass).await.explain("cannot copy the projects")?;
        copy_pools(pass).await.explain("cannot copy the pools")?;
        let has_tasks = organization::list_leftovers(pass, &organization).await?;
        let (live, held): (Vec<_>, Vec<_>) = (copy_workspaces(pass, &all, &chosen, has_tasks)
            .await?)
            .into_iter()
            .partition(|(_, copy)| is_live(pass, copy));

        let failures = pass.failures();
        let places = Places { workspaces: &all, projects: &projects };
        let sets = copy_shared(pass, &places, &held).await;
        let is_whole = pass.failures() == failures;
        pass.attempt("the cloud trusts", list_trusts(pass, &places, &sets, &chosen)).await;
        report_unused_secrets(pass, |slot: &Slot| {
            let is_owner = |it: &Resource| it.text("name") == slot.owner;
            if slot.kind == SET {
                sets.iter().any(is_owner)
            } else {
                chosen.iter().copied().any(is_owner)
            }
        });

        each(pass, &live, async |(original, copy)| check_original(pass, original, copy).await)
            .await;
        if self.cuts_over && is_whole {
            each(pass, &held, async |(original, copy)| cut_over(pass, original, copy).await).await;
        } else if self.cuts_over && !held.is_empty() {
            pass.note(
                Section::Failed,
                "nothing is cut over until all that workspaces share is copied",
                "",
            );
        }
        let next = if self.cuts_over {
            "`outrider migrate edit` points your `cloud` blocks here"
        } else {
            "`outrider migrate prove` plans in each copy, and none can apply before `outrider migrate cut-over`"
        };
        if !held.is_empty() {
            pass.note(Section::Next, next, "");
        }
        Ok(pass.take_report())
    }

    /// A pattern that matches none is an error, since it is more likely mistyped than meant.
    fn choose<'a>(&self, all: &'a [Resource]) -> Result<Vec<&'a Resource>> {
        for pattern in &self.workspaces {
            if !all.iter().any(|workspace| pattern.is_match(workspace.text("name"))) {
                let cause = format!("no workspace at the source matches `{}`", pattern.glob());
                return Err(Problem::new(cause).hint("check --workspace"));
            }
        }
        let is_chosen = |it: &&Resource| {
            self.workspaces.is_empty()
                || self.workspaces.iter().any(|glob| glob.is_match(it.text("name")))
        };
        Ok(all.iter().filter(is_chosen).collect())
    }
}

fn subject_of(workspace: &Resource) -> String {
    format!("workspace {}", workspace.text("name"))
}

async fn each<'a>(
    pass: &Pass<'_>,
    pairs: &[Pair<'a>],
    step: impl AsyncFn(&Pair<'a>) -> Result<()>,
) {
    let attempt = async |pair: &Pair<'a>| _ = pass.attempt(&subject_of(pair.0), step(pair)).await;
    stream::iter(pairs).for_each_concurrent(AT_ONCE, attempt).await;
}

/// Returns those of the `chosen` whose copy is whole.
async fn copy_workspaces<'a>(
    pass: &Pass<'_>,
    all: &[Resource],
    chosen: &[&'a Resource],
    has_tasks: bool,
) -> Result<Vec<Pair<'a>>> {
    let here = pass.here(&pass.api.all("workspaces"), &[]).await?;
    let copy_one = async |&original: &&'a Resource| {
        let steps = async {
            workspaces::list_leftovers(pass, original, has_tasks).await?;
            copy_workspace(pass, original, &here).await
        };
        Some((original, pass.attempt(&subject_of(original), steps).await??))
    };
    let copied: Vec<_> = stream::iter(chosen).map(copy_one).buffered(AT_ONCE).collect().await;
    let copied = Vec::from_iter(copied.into_iter().flatten());
    // Sets and triggers also name the copies of earlier passes, and those that are not whole yet.
    for original in all {
        let copy = earlier_copy(pass, original, &here).map(|copy| copy.id.clone());
        let mut notes = pass.notes();
        notes.seen.insert(pass.key("workspace", &original.id));
        notes.copies.extend(copy.map(|id| (original.id.clone(), id)));
    }
    let ids = copied.iter().map(|(original, copy)| (original.id.clone(), copy.id.clone()));
    pass.notes().copies.extend(ids);
    let (strangers, mut copies): (Vec<_>, Vec<_>) =
        here.into_iter().partition(|workspace| pass.ledger.milestone(&workspace.id).is_none());
    pass.notes().strangers = strangers;
    copies.retain(|copy| !is_live(pass, copy));
    pass.note_gone(&pass.key("workspace", ""), &copies);
    Ok(copied)
}

/// Copies what belongs to no single workspace, and returns the variable sets' originals.
async fn copy_shared(pass: &Pass<'_>, places: &Places<'_>, held: &[Pair<'_>]) -> Vec<Resource> {
    let teams = pass.attempt("the teams", copy_teams(pass)).await.unwrap_or_default();
    for project in places.projects {
        let subject = format!("project {}", project.text("name"));
        pass.attempt(&subject, copy_grants(pass, &teams, "project", project)).await;
    }
    each(pass, held, async |(original, _)| copy_grants(pass, &teams, "workspace", original).await)
        .await;
    let tie =
        async |original| _ = pass.attempt(&subject_of(original), copy_ties(pass, original)).await;
    stream::iter(places.workspaces).for_each_concurrent(AT_ONCE, tie).await;
    let sets = pass.attempt("the variable sets", copy_variable_sets(pass, places)).await;
    pass.attempt("the policy sets", copy_policy_sets(pass, places)).await;
    pass.attempt("the modules", copy_modules(pass)).await;
    sets.unwrap_or_default()
}
