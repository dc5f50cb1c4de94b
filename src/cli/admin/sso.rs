//! `outrider sso`

use std::path::PathBuf;

use serde_json::json;

use super::output::Output;
use super::values::{items, resource};
use crate::cli::input::read_value;
use crate::client::Api;
use crate::problem::{Explain, Result};

const ROUTE: [&str; 2] = ["admin", "sso"];

#[derive(Debug, clap::Subcommand)]
pub enum Verb {
    /// Show the settings, and the redirect URI that the provider has to know
    Show,
    /// Turn single sign-on on, or change the settings that are given
    Set(Settings),
    /// Turn it off; its users' tokens lapse with their last sign-in
    Off,
}

#[derive(Debug, clap::Args)]
pub struct Settings {
    /// The provider's URL, without /.well-known/openid-configuration
    #[arg(long, value_name = "URL")]
    issuer: Option<String>,
    /// The id that the provider has given this server
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// Holds the client's secret
    #[arg(long, value_name = "FILE")]
    secret_file: Option<PathBuf>,
    /// The groups whose members may sign in, or * for everybody whom the provider knows
    #[arg(long, value_name = "GROUP,…")]
    admit: Option<String>,
    /// What to ask for besides openid [default: profile,email,groups]
    #[arg(long, value_name = "SCOPE,…")]
    scopes: Option<String>,
    /// The claim of the ID token that has the groups [default: groups]
    #[arg(long, value_name = "NAME")]
    groups_claim: Option<String>,
    /// For how long after a sign-in a person's tokens work [default: 24h]
    #[arg(long, value_name = "DURATION")]
    lifetime: Option<String>,
    /// Whether `terraform login` goes through the browser, and does not ask for a token [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    cli_login: Option<bool>,
}

pub async fn run(api: &Api, verb: Verb) -> Result<Output> {
    match verb {
        Verb::Show => {
            Ok(Output::One(api.read(&ROUTE).await.hint("`outrider sso set` turns it on")?.flat()))
        }
        Verb::Off => api
            .delete(&ROUTE)
            .await
            .map(|()| Output::Done("Single sign-on is off.".to_owned(), json!({}))),
        Verb::Set(settings) => {
            let secret =
                settings.secret_file.as_deref().map(|file| read_value(Some(file))).transpose()?;
            let attributes = json!({
                "issuer": settings.issuer,
                "client-id": settings.client_id,
                "client-secret": secret.as_ref().map(|secret| secret.expose().trim()),
                "admitted-groups": settings.admit.as_deref().map(items),
                "scopes": settings.scopes.as_deref().map(items),
                "groups-claim": settings.groups_claim,
                "lifetime": settings.lifetime,
                "cli-login": settings.cli_login,
            });
            let saved = api.update(&ROUTE, resource("sso-settings", attributes)).await?;
            let done = format!(
                "Single sign-on is on. The provider has to allow the redirect URI {}",
                saved.text("redirect-uri")
            );
            Ok(Output::done(done, &saved))
        }
    }
}
