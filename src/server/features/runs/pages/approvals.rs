//! The approvals that a run's plan needs and has, and the button that gives one.

use axum::response::Response;
use maud::{Markup, html};

use super::find::find_run;
use crate::server::base::Result;
use crate::server::features::approvals;
use crate::server::http::page::parts::{badge, sentence, tone};
use crate::server::http::page::request::PageRequest;
use crate::server::model::{Run, Workspace, run_path};

pub async fn card(request: &PageRequest, run: &Run, workspace: &Workspace) -> Result<Markup> {
    if run.progress.demands.is_empty() {
        return Ok(html! {});
    }
    let refusal = approvals::service::why_not_approver(
        &request.context,
        request.principal()?,
        run,
        workspace,
    )
    .await?;
    let is_open = run.life.is_at_gate() && run.missing_approvals().is_some();
    let controls = html! {
        textarea name="comment" rows="1" maxlength="1000" placeholder="Comment (optional)" aria-label="Comment on the approval" {}
        button.primary #approve { "Approve this plan" }
    };
    Ok(html! {
        section.card #approvals {
            h2 { "Approvals" }
            dl {
                @for demand in &run.progress.demands {
                    @let tone = if demand.missing() == 0 { tone::GOOD } else { tone::WARN };
                    dt { (demand.team_names.join(" or ")) }
                    dd {
                        (badge(tone, &format!("{} of {}", demand.approvers.len(), demand.count)))
                        small { (demand.approvers.join(", ")) }
                    }
                }
            }
            @match refusal {
                None => footer.stacked {
                    (request.form(&format!("{}/approve", run_path(workspace, &run.id)), controls))
                },
                Some(refusal) if is_open => footer.muted { (sentence(&refusal.detail)) },
                Some(_) => {},
            }
        }
    })
}

pub async fn approve(request: PageRequest) -> Result<Response> {
    let (run, workspace) = find_run(&request).await?;
    let comment = Some(request.field("comment")).filter(|comment| !comment.is_empty());
    approvals::service::approve(&request.context, request.principal()?, &run.id, comment).await?;
    Ok(request.redirect(&run_path(&workspace, &run.id)))
}
