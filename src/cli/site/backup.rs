//! `outrider backup` and `outrider restore`

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use jiff::Timestamp;
use serde_json::Value;

use super::common::{Place, installed_api, print};
use crate::cli::connect::ServerArgs;
use crate::client::{Api, Query};
use crate::net::{read_body, save_body};
use crate::problem::{Explain, Problem, Result};
use crate::server::BackupHeader;
use crate::site::{self, Site};

const MAX_ANSWER_BYTES: usize = 1 << 20;
const PAUSE: Duration = Duration::from_millis(500);

#[derive(Debug, clap::Args)]
pub struct BackupArgs {
    /// The file to write
    file: PathBuf,
    /// Replace the file if it exists
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(Debug, clap::Args)]
pub struct RestoreArgs {
    /// A file that `outrider backup` wrote
    file: PathBuf,
    /// Where to back up what is replaced [default: replaced-TIME.tar, beside the file]
    #[arg(long, value_name = "FILE")]
    keep: Option<PathBuf>,
    /// Restore without asking
    #[arg(long, short)]
    yes: bool,
    /// Go on although newer locks would be lost, or the backup lacks a workspace's state
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(Debug, clap::Args)]
struct Target {
    #[command(flatten)]
    server: ServerArgs,
    #[command(flatten)]
    place: Place,
}

impl Target {
    /// The server that is named, else the site on Nomad, else the server in the CLI configuration.
    async fn connect(self) -> Result<(Option<Site>, Api)> {
        if !self.server.names_a_server()
            && let Some((site, api)) =
                installed_api(&self.place.namespace, &self.place.connection).await?
        {
            return Ok((Some(site), api));
        }
        Ok((None, self.server.connect()?))
    }
}

pub async fn back_up(args: BackupArgs) -> Result<()> {
    if args.file.exists() && !args.overwrite {
        return Err(Problem::new(format!("`{}` exists", args.file.display()))
            .hint("name a new file, or pass --overwrite"));
    }
    let lacking = download(&args.target.connect().await?.1, &args.file).await?.lacks_states_of;
    if lacking.is_empty() {
        return Ok(());
    }
    Err(Problem::new(format!(
        "the server cannot read the state of {}, so the backup lacks it",
        lacking.join(", ")
    ))
    .hint("keep the earlier backups; the server's log names the blobs"))
}

pub async fn restore(args: RestoreArgs) -> Result<()> {
    let (backup, (site, api)) = (BackupHeader::of_file(&args.file)?, args.target.connect().await?);
    print(&format!(
        "This replaces all data of {} with that of {:.0}.\n",
        api.address, backup.made_at
    ))?;
    if !args.yes {
        ask()?;
    }
    outwait_applies(&api).await?;
    let name = format!("replaced-{}.tar", Timestamp::now().strftime("%Y%m%dT%H%M%SZ"));
    let keep = args.keep.unwrap_or_else(|| args.file.with_file_name(name));
    if keep.exists() {
        return Err(Problem::new(format!("`{}` exists", keep.display()))
            .hint("name a new file with --keep"));
    }
    let replaced = download(&api, &keep).await?;
    upload(
        &api,
        &args.file,
        &[("replacing", &replaced.origin.states), ("force", &args.force.to_string())],
    )
    .await?;
    print(&format!("To undo this, restore {}.\n", keep.display()))?;
    let Some(site) = site else { return Ok(()) };
    site::store_pools(&site, &api, &mut Vec::new())
        .await
        .explain("cannot add the site's pools again")
}

/// The file appears only once it is whole, and only its owner can read it.
async fn download(api: &Api, file: &Path) -> Result<BackupHeader> {
    let saving = async {
        let file = std::path::absolute(file)?;
        let folder = file.parent().unwrap_or(&file);
        let partial = tempfile::NamedTempFile::new_in(fs_err::canonicalize(folder)?)?;
        let archive = api.post_and_open(&["admin", "backup"], &[], None).await?;
        let bar = ProgressBar::no_length()
            .with_style(ProgressStyle::with_template("{bytes} at {bytes_per_sec}")?);
        let saved =
            save_body(archive, partial.path(), u64::MAX, |bytes| bar.set_position(bytes)).await;
        bar.finish_and_clear();
        saved.hint("if the server broke off, its log says why")?;
        let header = BackupHeader::of_file(partial.path())?;
        partial.as_file().sync_all()?;
        let size = partial.persist(&file)?.metadata()?.len();
        fs_err::File::open(folder)?.sync_all()?;
        Ok::<_, Problem>((header, size))
    };
    let (header, size) = saving.await.explain(format_args!(
        "cannot back up {} to `{}`",
        api.address,
        file.display()
    ))?;
    print(&format!("Backed up {} to {} ({}).\n", api.address, file.display(), HumanBytes(size)))
        .map(|()| header)
}

pub(super) async fn upload(api: &Api, file: &Path, terms: Query<'_>) -> Result<()> {
    let answer = api
        .post_and_open(&["admin", "restore"], terms, Some(fs_err::File::open(file)?.into()))
        .await?;
    let outcome = read_body(answer, MAX_ANSWER_BYTES)
        .await
        .hint("`outrider audit` shows `site.restore` if it went through")?;
    let outcome: Value = serde_json::from_slice(&outcome)?;
    if outcome["restored"] != true {
        return Err(Problem::new(outcome["error"].as_str().unwrap_or_default())
            .within("nothing was restored"));
    }
    print(&format!(
        "Restored {}. Runs that were open in it have ended. Read each workspace's next plan for resources that exist already.\n",
        file.display()
    ))
}

/// The state of an apply that is under way would have no run to go to.
async fn outwait_applies(api: &Api) -> Result<()> {
    let (route, mut has_told) = (api.all("runs"), false);
    while !api.items(&route, &[("filter[status]", "applying,apply_queued")], 1).await?.is_empty() {
        if !std::mem::replace(&mut has_told, true) {
            print("Waiting for the applies that are under way.\n")?;
        }
        tokio::time::sleep(PAUSE).await;
    }
    Ok(())
}

fn ask() -> Result<()> {
    if !std::io::stdin().is_terminal() {
        return Err(Problem::new("nothing was changed, since there is no terminal to ask at")
            .hint("pass --yes"));
    }
    let _ = write!(std::io::stderr(), "Restore? Only `yes` does: ");
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer).explain("cannot read the answer")?;
    (answer.trim() == "yes").then_some(()).ok_or_else(|| Problem::new("nothing was changed"))
}
