//! Flags for the process's own log, which goes to standard error.

use clap::builder::BoolishValueParser;
use tracing::level_filters::LevelFilter;

#[derive(Debug, clap::Args)]
pub struct LogArgs {
    /// How much the process says about itself: trace, debug, info, warn or error
    #[arg(long, env = "OUTRIDER_LOG_LEVEL", default_value = "info", value_name = "LEVEL")]
    pub log_level: LevelFilter,

    /// Write that log as JSON, one object on each line
    #[arg(long, env = "OUTRIDER_LOG_JSON", value_parser = BoolishValueParser::new())]
    pub log_json: bool,
}

impl LogArgs {
    pub fn start(&self) {
        crate::telemetry::start_log(self.log_level, self.log_json);
    }
}
