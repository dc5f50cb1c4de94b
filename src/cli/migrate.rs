//! `outrider migrate`

use std::fmt::Display;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use globset::{GlobBuilder, GlobMatcher};
use tracing::level_filters::LevelFilter;

use super::admin::unless_reader_left;
use super::connect::ServerArgs;
use super::error::CommandError::{self, BadUsage};
use super::input::{is_agreed, read_value};
use super::settings::text;
use crate::checks;
use crate::cli_config::syntax::quote;
use crate::client::{Api, DEFAULT_HOST, Server, locate};
use crate::migrate::{
    Address, Adoption, Migration, Report, Secrets, Source, find_edits, prove, release,
};
use crate::net::Network;
use crate::problem::{Explain, Problem, Result};
use crate::recovery::printable;

const SOURCE_TOKEN: &str = "OUTRIDER_FROM_TOKEN";

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(Debug, clap::Subcommand)]
enum Verb {
    /// Copy an organization, or what has changed in it; the copies can only plan, and the source stays as it is
    Copy(Copying),
    /// Plan in each copy, and fail unless every plan is empty
    Prove {
        /// Only these workspaces; * stands for any text [default: every copy]
        #[arg(long, short, value_name = "NAME", value_parser = pattern)]
        workspace: Vec<GlobMatcher>,
        /// How long each plan may take, with its wait for an agent
        #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = humantime::parse_duration)]
        timeout: Duration,
    },
    /// Copy once more, lock each workspace at the source for good, and let its copy apply
    CutOver(Copying),
    /// Point the `cloud` and `backend "remote"` blocks beneath some folders at this server
    Edit {
        /// Where to look
        #[arg(value_name = "DIR", default_value = ".")]
        folders: Vec<PathBuf>,
        #[command(flatten)]
        from: Origin,
        /// The name by which the CLIs know this server [default: that of its HTTPS address, or outrider.internal]
        #[arg(long, value_name = "HOST")]
        hostname: Option<String>,
        #[command(flatten)]
        consent: Consent,
    },
    /// Adopt a state file, or the state of a folder with a local, `s3` or `http` backend
    State {
        /// The workspace, which is created if need be
        #[arg(long, short, value_name = "NAME")]
        workspace: String,
        /// A state file, - for standard input, or a root module's folder
        #[arg(value_name = "PATH")]
        path: PathBuf,
        /// A setting of the backend, as for `init`; give credentials in the environment
        #[arg(long, value_name = "KEY=VALUE", value_parser = setting)]
        backend_config: Vec<(String, String)>,
        /// Lock the backend for good, and let the copy apply; a file needs no cut-over
        #[arg(long)]
        cut_over: bool,
        #[command(flatten)]
        consent: Consent,
    },
    /// Let a copy apply although its original is not locked, because that is gone or has no lock
    Release {
        /// The workspace
        name: String,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(Debug, clap::Args)]
struct Origin {
    /// The source's URL or host name
    #[arg(long = "from", env = "OUTRIDER_FROM", value_name = "URL")]
    url: String,
    /// The organization at the source
    #[arg(long, env = "OUTRIDER_FROM_ORGANIZATION", value_name = "NAME")]
    from_organization: String,
}

#[derive(Debug, clap::Args)]
struct Copying {
    #[command(flatten)]
    from: Origin,
    /// A file that holds an owner's token for the source [default: OUTRIDER_FROM_TOKEN, then the CLI configuration]
    #[arg(long, value_name = "FILE")]
    from_token_file: Option<PathBuf>,
    /// Only these workspaces; * stands for any text [default: all]
    #[arg(long, short, value_name = "NAME", value_parser = pattern)]
    workspace: Vec<GlobMatcher>,
    /// The values of sensitive variables, in HCL or JSON; - is standard input
    #[arg(long, value_name = "FILE")]
    secrets: Option<PathBuf>,
    /// The connection here through which workspaces follow their repositories after the cut-over
    #[arg(long, value_name = "NAME")]
    git_connection: Option<String>,
    /// Leave this earlier state version behind, since the source cannot deliver it
    #[arg(long, value_name = "ID")]
    skip_state: Vec<String>,
    /// Let copied sets and rights apply to workspaces that were here before
    #[arg(long)]
    share: bool,
    /// For how long a request is repeated while a server is busy or out of reach
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = humantime::parse_duration)]
    retry_for: Duration,
    #[command(flatten)]
    consent: Consent,
}

#[derive(Clone, Copy, Debug, clap::Args)]
struct Consent {
    /// Show what would be done, and change nothing
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,
    /// Go on without asking
    #[arg(long, short)]
    yes: bool,
}

impl Consent {
    fn is_given(self, question: &str) -> Result<bool> {
        Ok(!self.dry_run && (self.yes || is_agreed(question)?))
    }

    /// Whether to go on. It is an error if a person declines.
    fn require(self) -> Result<bool> {
        if self.dry_run {
            return print("\nNothing was changed, since this is a dry run.").map(|()| false);
        }
        self.is_given("Go on?")?.then_some(true).ok_or_else(|| Problem::new("nothing was changed"))
    }
}

fn pattern(text: &str) -> Result<GlobMatcher, globset::Error> {
    Ok(GlobBuilder::new(text).case_insensitive(true).build()?.compile_matcher())
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

fn print(text: impl Display) -> Result<()> {
    unless_reader_left(writeln!(std::io::stdout(), "{text}"))
}

pub async fn main(Args { verb, server }: Args) -> Result<(), CommandError> {
    crate::telemetry::start_log(LevelFilter::WARN, false);
    let (network, mut api) = (server.network(), server.connect().map_err(BadUsage)?);
    api.patience = Duration::from_secs(60);
    let outcome = match verb {
        Verb::Copy(flags) => copy(api, &network, flags, false).await,
        Verb::CutOver(flags) => copy(api, &network, flags, true).await,
        Verb::Prove { workspace, timeout } => {
            checks::report(&prove(&api, &workspace, timeout).await?)
        }
        Verb::Edit { folders, from, hostname, consent } => {
            edit(&api, &folders, from, hostname, consent).await
        }
        Verb::State { workspace, path, backend_config, cut_over, consent } => {
            let adoption = Adoption::read(&path, &backend_config, &network).await?;
            adopt(&api, &workspace, adoption, cut_over, consent).await
        }
        Verb::Release { name, consent } => {
            print(format_args!(
                "{name} would apply its copy of the state. Make sure that nothing else applies the original."
            ))?;
            if !consent.require()? {
                return Ok(());
            }
            release(&api, &name).await.and_then(|()| print(format_args!("{name} can apply now.")))
        }
    };
    Ok(outcome?)
}

/// Neither server's token may go to the other, and `TFE_TOKEN` may still be the source's.
fn locate_source(api: &Api, flags: &Copying) -> Result<Server> {
    let token = match &flags.from_token_file {
        Some(file) => Some((read_value(Some(file))?, format!("`{}`", file.display()))),
        None => text(SOURCE_TOKEN).map(|token| (token.into(), SOURCE_TOKEN.to_owned())),
    };
    let server = locate(Some(&flags.from.url), token).map_err(|problem| {
        Problem::new(problem.message()).within("cannot reach the source").hint(format!(
            "give its URL with --from, and its token in {SOURCE_TOKEN} or with `terraform login HOST`"
        ))
    })?;
    if server.address == api.address || api.has_token(&server.token) {
        return Err(Problem::new("the source and this server have the same address or token")
            .hint("TFE_ADDRESS and TFE_TOKEN are for the Outrider to move to; unset those of the source"));
    }
    Ok(server)
}

async fn copy(mut api: Api, network: &Network, flags: Copying, cuts_over: bool) -> Result<()> {
    api.patience = flags.retry_for;
    let server = locate_source(&api, &flags)?;
    let secrets = match &flags.secrets {
        Some(file) => Secrets::parse(read_value(Some(file))?.expose())
            .explain(format_args!("cannot read `{}`", file.display()))?,
        None => Secrets::default(),
    };
    let git_token = match &flags.git_connection {
        Some(name) => {
            let connection = api.named("oauth-clients", "git", name).await?;
            connection.all_related("oauth-tokens").pop().map(str::to_owned)
        }
        None => None,
    };
    let migration = Migration {
        source: Source::new(network, server, flags.from.from_organization, flags.retry_for)?,
        api,
        workspaces: flags.workspace,
        secrets,
        git_token,
        skipped_states: flags.skip_state,
        cuts_over,
    };
    let preview = migration.pass(true).await?;
    print(format_args!("{} changes would be made:", preview.changes().len()))?;
    preview.changes().try_for_each(|change| print(format_args!("  {change}")))?;
    let lacks_share = preview.reaches_others() && !flags.share && !flags.consent.dry_run;
    if !flags.consent.yes || lacks_share {
        print(&preview)?;
    }
    if lacks_share {
        return Err(Problem::new(
            "nothing was changed, since copies would apply to workspaces that were here before",
        )
        .hint("pass --share if they are to, or narrow those sets and rights at the source"));
    }
    if !flags.consent.require()? {
        return verdict(&preview);
    }
    let report = migration.pass(false).await?;
    print(format_args!("{} changes were made.\n{report}", report.changes().len()))?;
    verdict(&report)
}

fn verdict(report: &Report) -> Result<()> {
    if report.has_failures() {
        return Err(Problem::new("some steps have failed, which the report lists")
            .hint("mend them, and repeat the command; it goes on from where it is"));
    }
    Ok(())
}

/// This server, as a `cloud` block names it.
async fn own_address(api: &Api, hostname: Option<String>) -> Result<Address> {
    let organization = api.own_organization().await?;
    // The CLIs reach a host by HTTPS alone, unless their configuration gives it another name.
    let host = api.address.strip_prefix("https://").unwrap_or(DEFAULT_HOST);
    let host = hostname.unwrap_or_else(|| host.to_owned());
    Ok(Address { host, organization: organization.text("name").to_owned() })
}

async fn edit(
    api: &Api,
    folders: &[PathBuf],
    from: Origin,
    hostname: Option<String>,
    consent: Consent,
) -> Result<()> {
    let host = from.url.rsplit("://").next().and_then(|rest| rest.split('/').next());
    let old =
        Address { host: host.unwrap_or_default().to_owned(), organization: from.from_organization };
    let (new, here) =
        (own_address(api, hostname).await?, api.list(&api.all("workspaces"), &[]).await?);
    let is_here = |name: &&String| here.iter().any(|it| it.text("name").eq_ignore_ascii_case(name));
    let mut edited = 0;
    for folder in folders {
        for edit in find_edits(folder, &old, &new)? {
            print(printable(&edit.path.display().to_string()))?;
            for line in edit.changes.iter().chain(&edit.remarks) {
                print(format_args!("  {}", printable(line)))?;
            }
            if let Some(name) = edit.workspaces.iter().find(|name| !is_here(name)) {
                let cause = format!("there is no workspace {} here", printable(name));
                print(format_args!("  left alone: {cause}, so `init` would make an empty one"))?;
            } else if !edit.changes.is_empty() && consent.is_given("Edit this file?")? {
                edit.write()?;
                edited += 1;
            }
        }
    }
    print(match edited {
        0 => "No file was edited.".to_owned(),
        _ => format!(
            "Files edited: {edited}. Run `terraform init` in each folder, with -reconfigure for `backend \"remote\"`."
        ),
    })
}

async fn adopt(
    api: &Api,
    name: &str,
    adoption: Adoption,
    cuts_over: bool,
    consent: Consent,
) -> Result<()> {
    let (found, is_done) = adoption.examine(api, name).await?;
    if is_done {
        return print(format_args!("{name} has this state already."));
    }
    if cuts_over {
        adoption.require_lock(name)?;
    }
    let (place, goes_live) = (printable(&adoption.place), adoption.goes_live(cuts_over));
    let workspace = if found.is_some() { "the workspace" } else { "the new workspace" };
    print(format_args!(
        "Serial {} would be copied from {place} to {workspace} {name}.",
        adoption.state.stamp.serial
    ))?;
    if cuts_over {
        print("A backend would stay locked for good.")?;
    }
    if !consent.require()? {
        return Ok(());
    }
    let md5 = adoption.carry_out(api, name, found, cuts_over).await?.stamp.md5;
    print(format_args!("The state has the checksum {md5} on both sides."))?;
    if !goes_live {
        return print(format_args!("{name} can only plan until you repeat this with --cut-over."));
    }
    let Address { host, organization } = own_address(api, None).await?;
    print(format_args!(
        "Put this in place of any `backend` block, move `.terraform` and any state file out of the folder, and run `terraform init`:\n\n  \
         cloud {{\n    hostname     = {}\n    organization = {}\n    workspaces {{ name = {} }}\n  }}",
        quote(&host),
        quote(&organization),
        quote(name)
    ))
}
