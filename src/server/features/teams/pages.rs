//! The teams, with their members and rights.

use axum::response::Response;
use maud::html;

use super::service::{self, Member, MemberSource};
use crate::server::authz::{Action, Resource, authorize};
use crate::server::base::Result;
use crate::server::http::Route;
use crate::server::http::page::frames::site_page;
use crate::server::http::page::parts::{badge, pager, right_row, table, tone};
use crate::server::http::page::request::PageRequest;
use crate::server::model::Team;

const PATH: &str = "app/settings/teams";

pub fn routes() -> Vec<Route> {
    vec![
        Route::page("/app/settings/teams", list),
        Route::form("/app/settings/teams", create),
        Route::page("/app/settings/teams/{team}", show),
        Route::form("/app/settings/teams/{team}/add", add_member),
        Route::form("/app/settings/teams/{team}/remove", remove_member),
    ]
}

fn require_operator(request: &PageRequest) -> Result<()> {
    authorize(request.principal()?, Action::ManageTeams, Resource::Site)
}

async fn named_team(request: &PageRequest) -> Result<(Team, String)> {
    require_operator(request)?;
    let team = service::get_team(&request.context, &request.parameter("team")?).await?;
    let path = format!("{PATH}/{}", team.id);
    Ok((team, path))
}

async fn list(request: PageRequest) -> Result<Response> {
    require_operator(&request)?;
    let teams = service::list_teams(&request.context).await?;
    let rows = Vec::from_iter(request.page_of(&teams).iter().map(|team| {
        html! {
            tr {
                td.lead {
                    a href={ (PATH) "/" (team.id) } { strong { (team.name) } }
                    @if team.operator { " " (badge(tone::BUSY, "Operators")) }
                }
                td.end { @if let Some(group) = &team.sso_team_id { code { (group) } } }
            }
        }
    }));
    let fields = html! {
        label.grow { "A new team's name" input #team-name name="name" required maxlength="90" autocomplete="off"; }
        label.grow { "Its group in single sign-on (optional)" input name="group" maxlength="255" autocomplete="off"; }
        button.primary #create { "Add team" }
    };
    let content = html! {
        (table(&["Team", "Group"], &rows, "There is no team yet."))
        (pager(&request, PATH, teams.len()))
        section.card.fields { (request.form(PATH, fields)) }
    };
    Ok(site_page(&request, "Teams", content))
}

async fn create(request: PageRequest) -> Result<Response> {
    let edit = |team: &mut Team| {
        team.name = request.field("name").to_owned();
        team.sso_team_id = Some(request.field("group").to_owned()).filter(|it| !it.is_empty());
        Ok(())
    };
    let team = service::save_team(&request.context, request.principal()?, None, edit).await?;
    Ok(request.redirect(&format!("{PATH}/{}", team.id)))
}

async fn show(request: PageRequest) -> Result<Response> {
    let (team, path) = named_team(&request).await?;
    let members = service::members_of(&request.context, &team.id).await?;
    let access = service::access_of_team(&request.context, &team).await?;
    let rights = Vec::from_iter(
        access.iter().map(|it| right_row(&it.right, it.scope, it.name.as_deref(), None)),
    );
    let member = |Member { user, source }: &Member| {
        html! {
            tr {
                td.lead { a href={ "app/settings/people/" (user.id) } { strong { (user.name) } } }
                td.end {
                    @if *source == MemberSource::Group {
                        span.muted { "through the group" }
                    } @else {
                        (request.form(&format!("{path}/remove"), html! {
                            button.danger name="user" value=(user.id) aria-label={ "Remove " (user.name) } { "Remove" }
                        }))
                    }
                }
            }
        }
    };
    let fields = html! {
        label.grow { "A user's name" input #member name="user" required autocomplete="off"; }
        button.primary #add { "Add member" }
    };
    let content = html! {
        p.subheading {
            strong { (team.name) }
            @if let Some(group) = &team.sso_team_id { " · stands for the group " code { (group) } }
        }
        (table(&["On", "Right", ""], &rights, "It has no right yet. “outrider team grant” gives one."))
        (table(&["Member", ""], &Vec::from_iter(request.page_of(&members).iter().map(member)), "It has no member."))
        (pager(&request, &path, members.len()))
        section.card.fields { (request.form(&format!("{path}/add"), fields)) }
    };
    Ok(site_page(&request, "Teams", content))
}

async fn add_member(request: PageRequest) -> Result<Response> {
    let ((team, path), user) = (named_team(&request).await?, [request.field("user").to_owned()]);
    service::add_members(
        &request.context,
        request.principal()?,
        &team.id,
        &user,
        MemberSource::Person,
    )
    .await?;
    Ok(request.redirect(&path))
}

async fn remove_member(request: PageRequest) -> Result<Response> {
    let ((team, path), user) = (named_team(&request).await?, [request.field("user").to_owned()]);
    service::remove_members(&request.context, request.principal()?, &team.id, &user).await?;
    Ok(request.redirect(&path))
}
