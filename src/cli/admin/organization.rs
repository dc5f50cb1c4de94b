//! `outrider organization`

use serde_json::json;

use super::output::Output;
use super::values::resource;
use crate::client::Api;
use crate::problem::Result;

#[derive(Debug, clap::Subcommand)]
pub enum Verb {
    /// Show the organization's name
    Show,
    /// Give it a name; `default` keeps working
    Rename {
        new_name: String,
        /// Go ahead even though the `sub` of cloud identities changes
        #[arg(long)]
        accept_new_subject: bool,
    },
}

pub async fn run(api: &Api, verb: Verb) -> Result<Output> {
    match verb {
        Verb::Show => Ok(Output::One(api.own_organization().await?.flat())),
        Verb::Rename { new_name, accept_new_subject } => {
            let attributes = json!({"name": new_name, "accept-new-subject": accept_new_subject});
            let data = resource("organizations", attributes);
            let renamed = api.update(&["organizations", &api.organization], data).await?;
            Ok(Output::done(format!("The organization is now named {new_name}."), &renamed))
        }
    }
}
