//! The administration commands; one file for each noun.

mod approval;
mod audit;
mod common;
mod dependency;
mod discover;
mod drift;
mod git;
mod grants;
mod identity_key;
mod matching;
mod module;
mod network;
mod organization;
mod output;
mod outputs;
mod policy;
mod pool;
mod project;
mod repository;
mod runs;
mod ssh_key;
mod sso;
mod state;
mod team;
mod token;
mod trust;
mod user;
mod values;
mod variable;
mod varset;
mod webhook;
mod workspace;

use tracing::level_filters::LevelFilter;

use self::common::Common;
pub(super) use self::output::unless_reader_left;
use super::error::CommandError;

#[derive(Debug, clap::Subcommand)]
pub enum Noun {
    /// Create, change, lock and delete workspaces
    #[command(alias = "workspaces")]
    Workspace(Args<workspace::Verb>),
    /// List, read, confirm and stop runs
    Runs(Args<runs::Verb>),
    /// Hold plans to policies in Rego, and override a failure
    #[command(alias = "policies")]
    Policy(Args<policy::Verb>),
    /// Demand approvals before plans are applied
    #[command(alias = "approvals")]
    Approval(Args<approval::Verb>),
    /// Print a workspace's outputs
    #[command(alias = "outputs")]
    Output(outputs::Args),
    /// Set variables and backend settings, of a workspace or a variable set
    #[command(aliases = ["var", "variables"])]
    Variable(Args<variable::Verb>),
    /// Share variables between workspaces
    #[command(alias = "varsets")]
    Varset(Args<varset::Verb>),
    /// Publish private modules, and see who uses them
    #[command(alias = "modules")]
    Module(Args<module::Verb>),
    /// Store keys for fetching modules over SSH
    SshKey(Args<ssh_key::Verb>),
    /// Connect to Git hosts, and link their accounts to users
    Git(Args<git::Verb>),
    /// List, download, upload and roll back a workspace's states
    State(Args<state::Verb>),
    /// Plan workspaces after those that they depend on
    #[command(alias = "dependencies")]
    Dependency(Args<dependency::Verb>),
    /// See which workspaces have drifted, or check one now
    Drift(Args<drift::Verb>),
    /// Tell other services of drift, failed runs and plans that wait
    #[command(alias = "webhooks")]
    Webhook(Args<webhook::Verb>),
    /// Manage users and their rights
    #[command(alias = "users")]
    User(Args<user::Verb>),
    /// Manage teams, with their members, rights and tokens
    #[command(alias = "teams")]
    Team(Args<team::Verb>),
    /// Group workspaces into projects
    #[command(alias = "projects")]
    Project(Args<project::Verb>),
    /// Show or change the organization's name
    Organization(Args<organization::Verb>),
    /// Make and revoke users' tokens
    #[command(alias = "tokens")]
    Token(Args<token::Verb>),
    /// Let people sign in at an OpenID Connect provider
    Sso(Args<sso::Verb>),
    /// Let pipelines trade their CI system's identity for a token
    #[command(alias = "trusts")]
    Trust(Args<trust::Verb>),
    /// Manage agent pools and their tokens
    #[command(alias = "pools")]
    Pool(Args<pool::Verb>),
    /// Limit the hosts that the runs of a pool, a project or a workspace may reach
    Network(Args<network::Verb>),
    /// Rotate the keys that sign the jobs' identities
    IdentityKey(Args<identity_key::Verb>),
    /// Show who did what
    Audit(audit::Args),
}

#[derive(Debug, clap::Args)]
pub struct Args<V: clap::Subcommand> {
    #[command(subcommand)]
    verb: V,
    #[command(flatten)]
    common: Common,
}

pub async fn main(noun: Noun) -> Result<(), CommandError> {
    crate::telemetry::start_log(LevelFilter::WARN, false);
    match noun {
        Noun::Workspace(args) => args.common.run(args.verb, workspace::run).await,
        Noun::Runs(args) => args.common.run(args.verb, runs::run).await,
        Noun::Policy(args) => {
            let as_json = args.common.json;
            args.common
                .run(args.verb, async |api, verb| policy::run(api, verb, as_json).await)
                .await
        }
        Noun::Approval(args) => args.common.run(args.verb, approval::run).await,
        Noun::Output(args) => args.common.run(args.which, outputs::run).await,
        Noun::Variable(args) => args.common.run(args.verb, variable::run).await,
        Noun::Varset(args) => args.common.run(args.verb, varset::run).await,
        Noun::Module(args) => args.common.run(args.verb, module::run).await,
        Noun::SshKey(args) => args.common.run(args.verb, ssh_key::run).await,
        Noun::Git(args) => args.common.run(args.verb, git::run).await,
        Noun::State(args) => args.common.run(args.verb, state::run).await,
        Noun::Dependency(args) => args.common.run(args.verb, dependency::run).await,
        Noun::Drift(args) => args.common.run(args.verb, drift::run).await,
        Noun::Webhook(args) => args.common.run(args.verb, webhook::run).await,
        Noun::User(args) => {
            let as_json = args.common.json;
            args.common.run(args.verb, async |api, verb| user::run(api, verb, as_json).await).await
        }
        Noun::Team(args) => {
            let as_json = args.common.json;
            args.common.run(args.verb, async |api, verb| team::run(api, verb, as_json).await).await
        }
        Noun::Project(args) => args.common.run(args.verb, project::run).await,
        Noun::Organization(args) => args.common.run(args.verb, organization::run).await,
        Noun::Token(args) => args.common.run(args.verb, token::run).await,
        Noun::Sso(args) => args.common.run(args.verb, sso::run).await,
        Noun::Trust(args) => args.common.run(args.verb, trust::run).await,
        Noun::Pool(args) => args.common.run(args.verb, pool::run).await,
        Noun::Network(args) => args.common.run(args.verb, network::run).await,
        Noun::IdentityKey(args) => args.common.run(args.verb, identity_key::run).await,
        Noun::Audit(args) => args.common.run(args.filter, audit::run).await,
    }
}
