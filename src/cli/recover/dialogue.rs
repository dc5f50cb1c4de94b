//! Shows a proposal, asks whether to accept it, and says what came of it.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use serde_json::json;

use super::imports_file;
use crate::cli::admin::unless_reader_left;
use crate::cli::input::is_agreed;
use crate::problem::{Problem, Result};
use crate::recovery::{Report, printable};

#[derive(Debug, clap::Args)]
pub struct Dialogue {
    /// Show what would be stored, and change nothing
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,
    /// Accept without asking
    #[arg(long, short)]
    yes: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Where to write the import blocks [default: imports-RUN_ID.tf]
    #[arg(long, value_name = "FILE")]
    imports: Option<PathBuf>,
}

impl Dialogue {
    /// Whether this call can end in an acceptance.
    pub fn may_accept(&self) -> bool {
        !self.dry_run && (self.yes || std::io::stdin().is_terminal())
    }

    /// Shows `proposal` for `subject`, and calls `accept` if the person agrees to it.
    pub async fn conduct(
        &self,
        subject: &str,
        proposal: &Report,
        keep_runs: bool,
        accept: impl AsyncFnOnce() -> Result<Report>,
    ) -> Result<()> {
        let nothing = format!("There is nothing to recover in {subject}.\n");
        let Some(run) = &proposal.run else {
            self.tell(&format!("{proposal}{nothing}"))?;
            return self.print_json(proposal, None);
        };
        self.tell(&format!("The apply of {} in {subject} was lost.\n{proposal}", printable(run)))?;
        if !proposal.import_blocks.is_empty() {
            self.tell(&format!("\n{}", proposal.import_blocks))?;
        }
        if !self.yes {
            self.tell(&format!("\n{}\n", proposal.outcome(keep_runs)))?;
        }
        if self.dry_run {
            self.tell("Nothing was changed, since this is a dry run.\n")?;
            return self.print_json(proposal, None);
        }
        if !self.yes
            && let Err(refusal) = ask()
        {
            self.print_json(proposal, None)?;
            return Err(refusal);
        }
        // No proposal lists these ids after the acceptance, so they are saved first.
        let file = imports_file::write(proposal, self.imports.as_deref())?;
        let result = accept().await?;
        if result.accepted {
            self.tell(&format!("\n{}\n", result.outcome(keep_runs)))?;
        } else {
            self.tell(&nothing)?;
        }
        if let Some(file) = &file {
            let next = "Review it, and add it to the configuration before the next run.";
            self.tell(&format!("Wrote the import blocks to {}. {next}\n", file.display()))?;
        }
        self.print_json(&result, file)
    }

    /// With `--json` there is text only for someone who will be asked, on standard error.
    fn tell(&self, text: &str) -> Result<()> {
        unless_reader_left(if !self.json {
            std::io::stdout().write_all(text.as_bytes())
        } else if self.may_accept() && !self.yes {
            std::io::stderr().write_all(text.as_bytes())
        } else {
            Ok(())
        })
    }

    fn print_json(&self, report: &Report, imports_file: Option<PathBuf>) -> Result<()> {
        if !self.json {
            return Ok(());
        }
        let mut shown = json!(report);
        shown["imports-file"] = json!(imports_file.map(|file| file.display().to_string()));
        unless_reader_left(writeln!(std::io::stdout(), "{shown:#}"))
    }
}

/// Fails unless a person at a terminal agrees.
fn ask() -> Result<()> {
    is_agreed("Accept?")?.then_some(()).ok_or_else(|| Problem::new("nothing was changed"))
}
