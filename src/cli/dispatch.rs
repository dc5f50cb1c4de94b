//! `outrider dispatch`

use crate::problem::Result;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    log: super::logging::LogArgs,
}

pub async fn main(args: Args) -> Result<()> {
    args.log.start();
    Ok(())
}
