use super::output::Output;
use crate::client::Api;
use crate::problem::Result;
#[derive(Debug, clap::Subcommand)]
pub enum Verb { List }
pub async fn run(_: &Api, _: Verb) -> Result<Output> { Ok(Output::Nothing) }
