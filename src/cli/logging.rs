//! Flags for the process's own log, which goes to standard error.

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(Debug, clap::Args)]
pub struct LogArgs {
    /// How much the process says about itself: trace, debug, info, warn or error
    #[arg(long, env = "OUTRIDER_LOG_LEVEL", default_value = "info", value_name = "LEVEL")]
    pub log_level: LevelFilter,
}

impl LogArgs {
    pub fn start(&self) {
        tracing_subscriber::registry()
            .with(tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false))
            .with(Targets::new().with_target("outrider", self.log_level))
            .init();
    }
}
