//! A variable's key and value, as two cells of a table.

use maud::{Markup, html};

use crate::server::base::{Context, Result};
use crate::server::features::variables::records::StoredVariable;
use crate::server::features::variables::service;
use crate::server::http::page::parts::{badge, excerpt, tone};
use crate::server::model::Category;

/// A sensitive value is never shown, and an apply-only value only to one who `may_apply`.
pub fn key_and_value(
    context: &Context,
    variable: &StoredVariable,
    may_apply: bool,
) -> Result<Markup> {
    let marks = [
        (variable.category == Category::Env, "env"),
        (variable.category == Category::Backend, "backend"),
        (variable.hcl, "HCL"),
        (variable.apply_only, "apply only"),
    ];
    Ok(html! {
        td.lead {
            code { strong { (variable.key) } }
            @for (_, mark) in marks.iter().filter(|(is, _)| *is) { " " span.tag { (mark) } }
            @if !variable.description.is_empty() { small { (variable.description) } }
        }
        td.reason {
            @if variable.is_missing { (badge(tone::WARN, "Missing")) }
            @else if variable.sensitive { span.muted { "sensitive" } }
            @else if variable.apply_only && !may_apply { span.muted { "needs the right to apply" } }
            @else { (excerpt(service::value_of(context, variable)?.expose())) }
        }
    })
}
