//! What a run's policies found, and the form that overrides a failure.

use axum::response::Response;
use maud::{Markup, html};

use super::find::find_run;
use crate::policy::{Finding, FindingStatus, Level};
use crate::server::authz::{Action, may};
use crate::server::base::Result;
use crate::server::features::policies;
use crate::server::http::page::parts::{badge, tone};
use crate::server::http::page::request::PageRequest;
use crate::server::model::{Run, Workspace, run_path};

pub async fn card(request: &PageRequest, run: &Run, workspace: &Workspace) -> Result<Markup> {
    let Some(check) = run.policy_check() else { return Ok(html! {}) };
    let findings = policies::service::findings(&request.context, run).await?.unwrap_or_default();
    let may_override = run.awaits_override()
        && !run.is_stale(workspace)
        && may(request.principal()?, Action::OverridePolicies, workspace);
    let controls = html! {
        textarea name="reason" rows="2" required maxlength="1000" placeholder="Why this plan may be applied all the same" aria-label="Reason for the override" {}
        button.danger #override { "Override" }
    };
    Ok(html! {
        section.card #policies {
            h2 { "Policies" small { (check.counts.unwrap_or_default()) } }
            div.findings {
                @for set in &findings.sets {
                    p.muted { "Set " (set.title()) }
                    @for finding in set.policies.iter().filter(|it| it.status != FindingStatus::Passed) {
                        (entry(finding))
                    }
                    @let passed = Vec::from_iter(set.policies.iter().filter(|it| it.status == FindingStatus::Passed).map(|it| it.name.as_str()));
                    @if !passed.is_empty() { p { (badge(tone::GOOD, "passed")) " " (passed.join(", ")) } }
                }
                @if let Some(it) = &check.overridden {
                    p { strong { "Overridden by " (it.by) ": " } q { (it.reason) } }
                }
            }
            @if may_override {
                footer.stacked { (request.form(&format!("{}/override", run_path(workspace, &run.id)), controls)) }
            }
        }
    })
}

fn entry(finding: &Finding) -> Markup {
    let blocks =
        finding.status == FindingStatus::Errored || finding.enforcement_level == Level::Mandatory;
    html! {
        p {
            (badge(if blocks { tone::BAD } else { tone::WARN }, finding.word())) " "
            strong { (finding.name) } " " span.muted { (finding.description) }
        }
        ul {
            @for message in &finding.messages { li { code { (message) } } }
            @if finding.left_out > 0 { li.muted { "and " (finding.left_out) " more" } }
        }
    }
}

pub async fn override_failure(request: PageRequest) -> Result<Response> {
    let (run, workspace) = find_run(&request).await?;
    let (principal, reason) = (request.principal()?, request.field("reason"));
    policies::service::override_failure(&request.context, principal, &run.id, reason).await?;
    Ok(request.redirect(&run_path(&workspace, &run.id)))
}
